package membership_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tendril/tendril/acp"
	"github.com/tendril/tendril/acp/media/memnet"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/asa/membership"
	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/shared"
	"github.com/tendril/tendril/internal/statedir"
	"github.com/tendril/tendril/internal/store"
	"github.com/tendril/tendril/rendezvous/rpc"
)

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %q", err, text)
	}
}

// A domain is real ACP nodes on wires in memory, with state directories on disk.
type domain struct {
	t        *testing.T
	network  *memnet.Network
	nodes    []*node
	wires    int
	operator pki.Credential
}

type node struct {
	membership.Config
	path   string
	host   *memnet.Host
	uplink *memnet.Wire // to the node before
	server *rpc.Server
	stop   func()
}

const ping = rpc.Op[struct{}, string]("test:ping")

// inLine runs a test, in fake time, on nodes r1, r2... that have joined one after another.
func inLine(t *testing.T, length int, lifetime time.Duration, test func(*testing.T, *domain)) {
	synctest.Test(t, func(t *testing.T) {
		d := &domain{t: t, network: memnet.New(1)}
		authority := must.Get(pki.NewAuthority("example.net"))
		must.Do(authority.SetNodeLifetime(lifetime))
		r1 := d.plugIn()
		d.operator = must.Get(must.Get(statedir.Init(r1.path, authority, "r1")).Operator())
		d.start(r1)
		for i := 2; i <= length; i++ {
			n := d.plugIn()
			must.Do(d.join(n, d.invite(fmt.Sprint("r", i))))
			d.start(n)
		}
		d.await(5*time.Second, "the last node answers", func() bool { return d.reaches(r1, fmt.Sprint("r", length)) })
		test(t, d)
	})
}

// plugIn adds a machine to the end of the line.
func (d *domain) plugIn() *node {
	n := &node{path: d.t.TempDir(), host: d.network.NewHost()}
	if len(d.nodes) > 0 {
		n.uplink = d.wire(d.nodes[len(d.nodes)-1], n)
	}
	d.nodes = append(d.nodes, n)
	return n
}

func (d *domain) wire(a, b *node) *memnet.Wire {
	d.wires++
	wire, name := d.network.NewWire(), fmt.Sprint("eth", d.wires)
	a.host.Plug(name, wire)
	b.host.Plug(name, wire)
	return wire
}

func (d *domain) start(n *node) {
	n.Dir, n.Mux, n.Logger = must.Get(statedir.Open(n.path)), rpc.NewMux(), slog.New(slog.DiscardHandler)
	keyring, db := must.Get(n.Dir.Keyring()), must.Get(store.Open(n.Dir.Database()))
	n.Events = must.Get(eventlog.Open(db, keyring.Node().Name))
	n.ACP = must.Get(acp.New(acp.Config{Keyring: keyring, Interfaces: []string{"eth*"}, Media: n.host}))
	n.Engine, n.server = grasp.New(n.ACP, grasp.Options{}), rpc.NewServer(n.Mux, keyring, nil)
	n.Peers = must.Get(rpc.NewPeers(n.Engine, n.server))
	if keyring.Node().Has(pki.Supervisor) {
		n.Election = shared.Alone(must.Get(shared.OpenSQLite(db)), n.Logger)
	}
	ping.Handle(n.Mux, func(_ context.Context, c rpc.Caller, _ struct{}) (string, error) { return c.Name, nil })

	ctx, cancel := context.WithCancel(context.Background())
	var loops sync.WaitGroup
	for _, run := range []func(context.Context) error{n.ACP.Run, n.Engine.Run, n.Peers.Run, must.Get(membership.New(n.Config)).Run} {
		loops.Go(func() {
			if err := run(ctx); err != nil && ctx.Err() == nil {
				d.t.Error(err)
			}
		})
	}
	server, events := n.server, n.Events
	n.stop = sync.OnceFunc(func() {
		cancel()
		loops.Wait()
		server.Close()
		events.Close()
		db.Close()
	})
	d.t.Cleanup(n.stop)
}

func (d *domain) client(n *node, credential pki.Credential) *rpc.Client {
	client := rpc.NewClient(credential, n.server.Dial)
	d.t.Cleanup(func() { client.Close() })
	return client
}

// admin is the operator's client of the supervisor.
func (d *domain) admin() *rpc.Client { return d.client(d.nodes[0], d.operator) }

func (d *domain) invite(name string) string {
	return must.Get(membership.OpInvite.Call(d.t.Context(), d.admin(), membership.InviteInput{Node: name, Seconds: 600})).Token
}

func (d *domain) revoke(name string) {
	must.Get(membership.OpRevoke.Call(d.t.Context(), d.admin(), membership.RevokeInput{Name: name}))
}

func (d *domain) reaches(from *node, to string) bool {
	ctx, cancel := context.WithTimeout(d.t.Context(), time.Second)
	defer cancel()
	_, err := ping.Call(ctx, from.Peers.Client(to), struct{}{})
	return err == nil
}

func (d *domain) await(limit time.Duration, what string, happened func() bool) {
	d.t.Helper()
	for start := time.Now(); !happened(); time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > limit {
			d.t.Fatalf("not within %v: %s", limit, what)
		}
	}
}

func (n *node) refuses(credential pki.Credential) bool {
	return n.Peers.Keyring().Trust().IsRevoked(pki.Serial(credential.Certificate))
}
