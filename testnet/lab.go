package testnet

import (
	"context"
	"net/netip"

	"github.com/tendril/tendril/acp"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/rendezvous/rpc"
	"github.com/tendril/tendril/testnet/topology"
)

// Lab is what labs in namespaces and labs in memory have in common.
//
// Where a method takes the two ends of a link, each is a node's name, for all
// the links between the two nodes, or NODE:INTERFACE.
type Lab struct {
	do     func(context.Context, request) (reply, error)
	client func(node string) (*rpc.Client, error)
	status func(ctx context.Context, node string) (acp.Status, error)
}

// Client returns a client that talks to a node as the lab's operator. Pass it
// to a2u.NewClient, or to any [rpc.Op]. The caller closes it.
func (l *Lab) Client(node string) (*rpc.Client, error) { return l.client(node) }

// State returns the lab's nodes and links as they are now.
func (l *Lab) State(ctx context.Context) (State, error) {
	r, err := l.do(ctx, request{Op: opState})
	return r.State, err
}

// Impair replaces the condition of a link, in both directions.
func (l *Lab) Impair(ctx context.Context, a, b string, c Condition) error {
	_, err := l.do(ctx, request{Op: opImpair, Node: a, Peer: b, Condition: c})
	return err
}

// Cut pulls a link's cable: both ends lose carrier, and keep their addresses
// and routes.
func (l *Lab) Cut(ctx context.Context, a, b string) error {
	return l.Impair(ctx, a, b, Condition{Cut: true})
}

// Heal makes a link perfect again.
func (l *Lab) Heal(ctx context.Context, a, b string) error {
	return l.Impair(ctx, a, b, Condition{})
}

// Configure changes a node behind Tendril's back, as a person at its console
// would, with no need for the ip program. It understands these lines:
//
//	ip address add|del PREFIX dev IF
//	ip route add|replace|del [blackhole|unreachable|prohibit] PREFIX|default [via ADDRESS] [dev IF] [src ADDRESS] [metric N]
//	ip link set [dev] IF up|down|mtu N
//	sysctl KEY=VALUE
func (l *Lab) Configure(ctx context.Context, node, line string) error {
	command, err := topology.ParseCommand(line)
	if err != nil {
		return err
	}
	return configure(command, func(a icon.Action) error { return l.Do(ctx, node, a) })
}

// Do is [Lab.Configure] for any change that package linux can describe.
func (l *Lab) Do(ctx context.Context, node string, a icon.Action) error {
	_, err := l.do(ctx, request{Op: opDo, Node: node, Action: a})
	return err
}

// Ping sends one echo request over the data plane, not the ACP. A lost one is
// a result, not an error.
func (l *Lab) Ping(ctx context.Context, from string, to netip.Addr) (linux.ProbeResult, error) {
	r, err := l.do(ctx, request{Op: opPing, Node: from, To: to})
	return r.Probe, err
}

// Kill stops a node's Tendril and leaves its router and its stored state. In
// namespaces this is SIGKILL.
func (l *Lab) Kill(ctx context.Context, node string) error {
	_, err := l.do(ctx, request{Op: opKill, Node: node})
	return err
}

// Restart kills a node's Tendril if it is running and starts it again. It
// returns once the node serves; [Lab.Converge] waits for its routes.
func (l *Lab) Restart(ctx context.Context, node string) error {
	if _, err := l.do(ctx, request{Op: opRestart, Node: node}); err != nil {
		return err
	}
	return l.awaitServing(ctx, node)
}
