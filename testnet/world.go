package testnet

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/testnet/topology"
)

// A request is one operation on a lab. It crosses a socket if the lab has a holder.
type request struct {
	Op        op
	Node      string
	Peer      string
	Condition Condition
	Action    icon.Action
	To        netip.Addr
	Port      uint16
	Program   program
	Signal    int
}

type op string

const (
	opState   op = "state"
	opImpair  op = "impair"
	opDo      op = "do"
	opPing    op = "ping"
	opKill    op = "kill"
	opRestart op = "restart"
	// Only a holder has these.
	opExec   op = "exec"
	opSignal op = "signal"
	opDial   op = "dial"
)

type reply struct {
	Error    string
	State    State
	Probe    linux.ProbeResult
	ExitCode int
}

// hardware is what a lab is made of: namespaces and processes, or memory. Its
// methods are given only routers and links that exist and, but for
// withKernel, are called one at a time.
type hardware interface {
	withKernel(node string, f func(linux.Kernel) error) error
	impair(link int, c Condition) error
	noCarrier(link int) bool
	start(ctx context.Context, node string) error
	kill(node string) error
	// stopped says why a node is not running, and is empty if it is.
	stopped(node string) string
}

// world answers the requests that mean the same on any hardware.
type world struct {
	plan     *topology.Topology
	hardware hardware

	mu         sync.Mutex
	conditions map[int]Condition // by index of link
}

func newWorld(plan *topology.Topology, h hardware) *world {
	return &world{plan: plan, hardware: h, conditions: map[int]Condition{}}
}

const pingTimeout = linux.Duration(time.Second)

func (w *world) do(ctx context.Context, req request) (r reply, err error) {
	if req.Op != opState && req.Op != opImpair {
		if err := checkRouter(w.plan, req.Node); err != nil {
			return r, err
		}
	}
	switch req.Op {
	case opPing:
		err = w.hardware.withKernel(req.Node, func(k linux.Kernel) error {
			r.Probe, err = k.Probe(ctx, linux.Probe{To: req.To, Count: 1, Timeout: pingTimeout})
			return err
		})
		return r, err
	case opDo:
		return r, w.hardware.withKernel(req.Node, func(k linux.Kernel) error { return linux.Do(ctx, k, req.Action) })
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	switch req.Op {
	case opState:
		r.State = w.state()
	case opImpair:
		err = w.impair(req.Node, req.Peer, req.Condition)
	case opKill:
		err = w.hardware.kill(req.Node)
	case opRestart:
		if err = w.hardware.kill(req.Node); err == nil {
			err = w.hardware.start(ctx, req.Node)
		}
	default:
		err = errors.New("this lab was started by another version of Tendril; take it down and up again")
	}
	return r, err
}

func checkRouter(plan *topology.Topology, name string) error {
	i := slices.IndexFunc(plan.Nodes, func(n topology.Node) bool { return n.Name == name })
	switch {
	case i < 0:
		return fmt.Errorf("the lab has no node %q; it has %s", name, brief(plan.Routers()))
	case plan.Nodes[i].Bridge:
		return fmt.Errorf("%s is a bridge, which runs nothing", name)
	}
	return nil
}

func (w *world) state() State {
	s := State{Name: w.plan.Name}
	supervisor := w.plan.Routers()[0]
	for _, n := range w.plan.Nodes {
		state := NodeState{Name: n.Name, Bridge: n.Bridge, Supervisor: n.Name == supervisor, Address: n.Address()}
		if !n.Bridge {
			state.Stopped = w.hardware.stopped(n.Name)
		}
		s.Nodes = append(s.Nodes, state)
	}
	for i, l := range w.plan.Links {
		s.Links = append(s.Links, LinkState{l, w.conditions[i], !w.conditions[i].Cut && w.hardware.noCarrier(i)})
	}
	return s
}

func (w *world) impair(a, b string, c Condition) error {
	if err := c.check(); err != nil {
		return err
	}
	found := false
	for i, l := range w.plan.Links {
		if l.Joins(a, b) {
			if err := w.hardware.impair(i, c); err != nil {
				return fmt.Errorf("the link %s to %s: %w", l.A, l.B, err)
			}
			w.conditions[i], found = c, true
		}
	}
	if !found {
		return fmt.Errorf("no link joins %q and %q; `tendril lab show` draws the links", a, b)
	}
	return nil
}

// brief lists the first few names.
func brief(names []string) string {
	const shown = 8
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}
