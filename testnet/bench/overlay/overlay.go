// Package overlay measures the ACP and its peers in the same way on the same
// labs. A worker process in each node runs one node of the overlay under test,
// and sends the traffic that the measurement asks for.
package overlay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/errgroup"

	"github.com/tendril/tendril/testnet"
	"github.com/tendril/tendril/testnet/topology"
)

// Kind is an overlay. Those of the peers are the names of their programs.
type Kind string

// The overlays.
const (
	Tendril   Kind = "tendril"
	Yggdrasil Kind = "yggdrasil"
	Babel     Kind = "babeld" // with hellos every second
)

// Traffic is the outcome of a measurement between two nodes.
type Traffic struct {
	Median, P99    float64 // round trips, in seconds
	BytesPerSecond float64
}

// Setup says how to make a [Network].
type Setup struct {
	Kind     Kind
	Topology string   // for [topology.Load]
	MTU      int      // of every link; zero keeps the topology's
	Binary   string   // the tendril program
	Dir      string   // for files, which the caller removes
	Worker   []string // a command that calls [Work] with the arguments that follow
}

// Network is a lab whose own daemons have made way for workers.
type Network struct {
	*testnet.Namespaces
	workers   []*worker
	addresses []netip.Addr
	running   sync.WaitGroup
}

type worker struct {
	node        string
	input, from *os.File
	answers     *jsontext.Decoder
	ended       chan error
}

// patience is how long any one step may take. Past it, the error is os.ErrDeadlineExceeded.
const patience = 20 * time.Second

// New builds a network whose overlay has not started.
func New(ctx context.Context, s Setup) (*Network, error) {
	plan, err := topology.Load(s.Topology)
	if err != nil {
		return nil, err
	}
	for i := range plan.Links {
		plan.Links[i].MTU = cmp.Or(s.MTU, plan.Links[i].MTU)
	}
	scratch, err := os.MkdirTemp(s.Dir, "overlay")
	if err != nil {
		return nil, err
	}
	lab, err := testnet.Up(ctx, plan, testnet.Options{Binary: s.Binary})
	if err != nil {
		return nil, err
	}
	n := &Network{Namespaces: lab}
	for i, node := range plan.Nodes {
		if err := n.replace(ctx, node.Name, slices.Concat(s.Worker, []string{string(s.Kind), strconv.Itoa(i + 1), scratch})); err != nil {
			n.Close()
			return nil, err
		}
	}
	return n, nil
}

// replace stops a node's daemon and starts a worker.
func (n *Network) replace(ctx context.Context, node string, command []string) error {
	if err := n.Kill(ctx, node); err != nil {
		return err
	}
	stdin, input, err := os.Pipe()
	if err != nil {
		return err
	}
	from, stdout, err := os.Pipe()
	if err != nil {
		return errors.Join(err, stdin.Close(), input.Close())
	}
	w := &worker{node: node, input: input, from: from, answers: jsontext.NewDecoder(from), ended: make(chan error, 1)}
	n.workers = append(n.workers, w)
	n.running.Go(func() {
		defer stdin.Close()
		defer stdout.Close()
		code, err := n.Exec(ctx, node, testnet.Process{Args: command, Stdin: stdin, Stdout: stdout, Stderr: os.Stderr})
		w.ended <- errors.Join(fmt.Errorf("it ended with code %d", code), err)
	})
	hello, err := w.answer()
	n.addresses = append(n.addresses, hello.Address)
	return err
}

func (w *worker) answer() (a answer, err error) {
	_ = w.from.SetReadDeadline(time.Now().Add(patience))
	if err := json.UnmarshalDecode(w.answers, &a); err != nil {
		if errors.Is(err, io.EOF) {
			err = <-w.ended
		}
		return a, fmt.Errorf("the worker in %s gave no answer: %w", w.node, err)
	}
	return a, nil
}

func (w *worker) ask(o order) (Traffic, error) {
	if err := json.MarshalWrite(w.input, o); err != nil {
		return Traffic{}, err
	}
	a, err := w.answer()
	return a.Traffic, err
}

// Start starts every node at once, and times until each has reached every other.
func (n *Network) Start() (time.Duration, error) { return n.timeAll(time.Now(), start) }

// Reroute impairs a link, and times until each node has again reached every other.
func (n *Network) Reroute(ctx context.Context, a, b string, c testnet.Condition) (time.Duration, error) {
	began := time.Now()
	if err := n.Impair(ctx, a, b, c); err != nil {
		return 0, err
	}
	return n.timeAll(began, reach)
}

// timeAll has one node of each pair ask, since an answer proves both directions.
func (n *Network) timeAll(began time.Time, v verb) (time.Duration, error) {
	var all errgroup.Group
	for i, w := range n.workers {
		all.Go(func() error {
			_, err := w.ask(order{Verb: v, To: n.addresses[i+1:]})
			return err
		})
	}
	err := all.Wait()
	return time.Since(began), err
}

// RoundTrip sends small requests from the first node to the last, for d.
func (n *Network) RoundTrip(d time.Duration) (Traffic, error) { return n.endToEnd(roundTrip, d) }

// Bulk sends one stream from the first node to the last, for d.
func (n *Network) Bulk(d time.Duration) (Traffic, error) { return n.endToEnd(bulk, d) }

// Both does RoundTrip and Bulk together.
func (n *Network) Both(d time.Duration) (Traffic, error) { return n.endToEnd(both, d) }

func (n *Network) endToEnd(v verb, d time.Duration) (Traffic, error) {
	return n.workers[0].ask(order{v, n.addresses[len(n.addresses)-1:], int(d.Milliseconds())})
}

// Close takes the lab down, with everything in it.
func (n *Network) Close() error {
	err := n.Namespaces.Close()
	n.running.Wait()
	for _, w := range n.workers {
		w.input.Close()
		w.from.Close()
	}
	return err
}
