// Package asa wires a whole Tendril node from one [Config]: the ACP, GRASP, the
// gate and its tools, the agent and the APIs. The daemon is little more than a
// call of [Start], and any Go program may hold as many nodes as it likes.
//
// Each part of the node is wired in the file of its name.
package asa

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"

	"github.com/hashicorp/go-multierror"
	"golang.org/x/sync/errgroup"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/internal/statedir"
	"github.com/tendril/tendril/internal/store"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// A Node is one running member of a domain. It is safe for concurrent use.
type Node struct {
	cfg     Config
	logger  *slog.Logger
	dir     *statedir.Dir
	keyring *pki.Keyring
	db      *store.DB
	log     *eventlog.Log
	mux     *rpc.Mux
	server  *rpc.Server

	clusterPart
	acpPart
	graspPart
	membershipPart
	toolsPart
	gatePart
	agentPart
	tasksPart
	auditPart
	trustPart
	telemetryPart
	apiPart

	loops   []func(context.Context) error
	closers []func() error
	stop    context.CancelFunc
	wait    func() error
}

// Start starts the node whose state directory cfg names, and returns once it
// serves. The context bounds the start, not the node: end that with Close.
func Start(ctx context.Context, cfg Config) (*Node, error) {
	n := &Node{cfg: cfg, logger: cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)), mux: rpc.NewMux()}
	// Each part may use those before it. Nothing runs until all are wired.
	for _, wire := range []func(context.Context) error{
		n.wireState, n.wireLog, n.wireCluster, n.wireACP, n.wireGRASP, n.wireMembership, n.wireTools,
		n.wireDevices, n.wireGate, n.wireAudit, n.wireAgent, n.wireSkills, n.wireOutside, n.wireIncidents, n.wireTasks,
		n.wireTrust, n.wireTelemetry, n.wireConsole, n.wireAPI, n.wireControl,
	} {
		if err := wire(ctx); err != nil {
			_ = n.release() // err is the cause
			return nil, err
		}
	}
	ctx, n.stop = context.WithCancel(context.WithoutCancel(ctx))
	running, ctx := errgroup.WithContext(ctx)
	for _, loop := range n.loops {
		running.Go(func() error { return loop(ctx) })
	}
	n.wait = sync.OnceValue(func() error {
		if err := running.Wait(); err != nil {
			_ = n.release() // err is the cause
			return err
		}
		return n.release()
	})
	return n, nil
}

func (n *Node) wireState(context.Context) (err error) {
	if n.dir, err = statedir.Open(n.cfg.StateDir); err != nil {
		return err
	}
	unlock, err := n.dir.Lock()
	if err != nil {
		return err
	}
	n.onClose(unlock)
	if n.keyring, err = n.dir.Keyring(); err != nil {
		return err
	}
	if n.db, err = n.dir.OpenDatabase(); err != nil {
		return err
	}
	n.onClose(n.db.Close)
	n.server = rpc.NewServer(n.mux, n.keyring, n.logger)
	n.onClose(n.server.Close)
	return nil
}

func (n *Node) wireControl(context.Context) error {
	if n.cfg.NoSockets {
		return nil
	}
	control, err := n.dir.ListenControl()
	if err != nil {
		return err
	}
	n.onClose(func() error {
		control.Close() // Serve has done so, unless the node never ran
		return nil
	})
	n.run("control socket", func(ctx context.Context) error { return n.server.Serve(ctx, control) })
	return nil
}

// run has loop run from the end of Start until its context ends. If it fails, the node stops.
func (n *Node) run(name string, loop func(context.Context) error) {
	n.loops = append(n.loops, func(ctx context.Context) error {
		if err := loop(ctx); err != nil && (ctx.Err() == nil || !errors.Is(err, ctx.Err())) {
			return fmt.Errorf("%s: %w", name, err)
		}
		return nil
	})
}

// onClose has release called once every loop has ended, or when Start fails. The last goes first.
func (n *Node) onClose(release func() error) { n.closers = append(n.closers, release) }

func (n *Node) release() error {
	var errs *multierror.Error
	for _, release := range slices.Backward(n.closers) {
		errs = multierror.Append(errs, release())
	}
	return errs.ErrorOrNil()
}

// Name returns the node's name in its domain.
func (n *Node) Name() string { return n.keyring.Node().Name }

// Client returns a client of this node that signs with the credential, and that
// the node treats as it would any other. The caller closes it.
func (n *Node) Client(credential pki.Credential) *rpc.Client {
	return rpc.NewClient(credential, n.Dial)
}

// Dial connects to the node as its control socket would. It suits [rpc.NewClient].
func (n *Node) Dial(ctx context.Context) (net.Conn, error) { return n.server.Dial(ctx) }

// Wait returns when the node has stopped: after Close, or with the error that stopped it.
func (n *Node) Wait() error { return n.wait() }

// Close stops the node and returns when it has let go of everything.
// Unfinished tasks go on at the next start.
func (n *Node) Close() error {
	n.stop()
	return n.wait()
}
