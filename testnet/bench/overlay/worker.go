package overlay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/errgroup"

	"github.com/tendril/tendril/grasp"
)

// A member is one node of an overlay, as the programs on that node see it.
type member interface {
	address() netip.Addr
	// start starts the node's daemon, which serves streams with [serve].
	start(ctx context.Context) error
	// ping returns when the other node has answered, however long that takes.
	ping(ctx context.Context, to netip.Addr) error
	dial(ctx context.Context, to netip.Addr, c grasp.Class) (net.Conn, error)
}

type verb string

const (
	start     verb = "start"
	reach     verb = "reach"
	roundTrip verb = "round trip"
	bulk      verb = "bulk"
	both      verb = "round trip beside bulk"
)

type order struct {
	Verb   verb
	To     []netip.Addr
	Millis int // how long to keep at it
}

type answer struct {
	Address netip.Addr
	Traffic Traffic
}

// Work is the body of a worker: it runs in a lab's node, and carries out the
// orders on its input until that ends.
func Work(ctx context.Context, args []string, in io.Reader, out io.Writer) error {
	if len(args) != 3 {
		return errors.New("a worker needs an overlay, a node number and a scratch directory")
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	m, err := newMember(Kind(args[0]), args[1], args[2])
	if err != nil {
		return err
	}
	orders, answers := jsontext.NewDecoder(in), jsontext.NewEncoder(out)
	for a := (answer{Address: m.address()}); ; {
		if err := json.MarshalEncode(answers, a); err != nil {
			return err
		}
		var o order
		if err := json.UnmarshalDecode(orders, &o); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if a.Traffic, err = obey(ctx, m, o); err != nil {
			return fmt.Errorf("%s: %w", o.Verb, err)
		}
	}
}

func obey(ctx context.Context, m member, o order) (t Traffic, err error) {
	if o.Verb == start {
		if err := m.start(ctx); err != nil {
			return t, err
		}
	}
	var jobs errgroup.Group
	until := time.Now().Add(time.Duration(o.Millis) * time.Millisecond)
	for _, to := range o.To {
		if o.Verb == start || o.Verb == reach {
			// One at a time, since a storm of look-ups keeps yggdrasil from settling.
			if err := m.ping(ctx, to); err != nil {
				return t, err
			}
		}
		if o.Verb == bulk || o.Verb == both {
			jobs.Go(func() error { return t.pour(ctx, m, to, until) })
		}
		if o.Verb == roundTrip || o.Verb == both {
			jobs.Go(func() error { return t.echo(ctx, m, to, until) })
		}
	}
	err = jobs.Wait()
	return t, err
}

// The first byte of a stream says what the far end does with the rest.
const (
	echoes = 'e'
	sinks  = 's' // until the end, which it confirms by closing
)

func serve(l net.Listener) {
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			buf := make([]byte, 64<<10)
			_, err := io.ReadFull(conn, buf[:1])
			for echo := buf[0] == echoes; err == nil; {
				var n int
				if n, err = conn.Read(buf); err == nil && echo {
					_, err = conn.Write(buf[:n])
				}
			}
		}()
	}
}

// echo times requests of 64 bytes, one after another.
func (t *Traffic) echo(ctx context.Context, m member, to netip.Addr, until time.Time) error {
	conn, err := m.dial(ctx, to, grasp.Urgent)
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := conn.Write([]byte{echoes}); err != nil {
		return err
	}
	var times []float64
	for buf := make([]byte, 64); len(times) == 0 || time.Now().Before(until); {
		began := time.Now()
		if _, err := conn.Write(buf); err != nil {
			return err
		}
		if _, err := io.ReadFull(conn, buf); err != nil {
			return err
		}
		times = append(times, time.Since(began).Seconds())
	}
	slices.Sort(times)
	t.Median, t.P99 = times[len(times)/2], times[len(times)*99/100]
	return nil
}

// pour times a transfer up to when the far end has read all of it.
func (t *Traffic) pour(ctx context.Context, m member, to netip.Addr, until time.Time) error {
	conn, err := m.dial(ctx, to, grasp.Bulk)
	if err != nil {
		return err
	}
	defer conn.Close()
	began, sent := time.Now(), 0
	for buf := slices.Repeat([]byte{sinks}, 64<<10); time.Now().Before(until); sent += len(buf) {
		if _, err := conn.Write(buf); err != nil {
			return err
		}
	}
	if err := conn.(interface{ CloseWrite() error }).CloseWrite(); err != nil {
		return err
	}
	_, err = io.ReadAll(conn)
	t.BytesPerSecond = float64(sent) / time.Since(began).Seconds()
	return err
}
