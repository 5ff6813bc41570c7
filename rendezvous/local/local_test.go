package local_test

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/grasp/grasptest"
	"github.com/tendril/tendril/grasp/wire"
	"github.com/tendril/tendril/internal/unixsocket"
	"github.com/tendril/tendril/rendezvous"
	"github.com/tendril/tendril/rendezvous/local"
)

// An agent outside the node fetches a value that another node serves.
func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	nodes, motd := grasptest.Chain(ctx, 2), grasp.Objective{Name: "example.org:motd"}
	_, _ = nodes[1].Register(grasp.Service{Objective: motd, Synchronize: grasp.Constant("hello")})

	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "grasp.sock")
	listener, _ := local.Listen(path)
	go local.NewServer(nodes[0], nil).Serve(ctx, listener) //nolint:errcheck // the client would say

	agent := local.NewClient(path)
	defer agent.Close()
	fmt.Println(agent.Synchronize(ctx, motd, grasp.Locator{}))
	// Output: "hello" <nil>
}

var (
	ex1      = grasp.Objective{Name: "EX1", DiscoveryTimeout: 20 * time.Second}
	briefly  = grasp.Objective{Name: ex1.Name, DiscoveryTimeout: 50 * time.Millisecond} // for when nothing is to be found
	chat     = rendezvous.Objective{Name: "example.org:chat", DiscoveryTimeout: 20 * time.Second}
	anywhere grasp.Locator
)

// A rig is a node with a socket, and a neighbour on each of its two networks.
type rig struct {
	*testing.T
	path       string
	agent      *local.Client
	acp, plain *grasp.Engine // the neighbours
	stop       func()
}

func newRig(t *testing.T) *rig {
	authority, err := pki.NewAuthority("example.org")
	if err != nil {
		t.Fatal(err)
	}
	neighbour, err := authority.IssueNode("r2", false)
	if err != nil {
		t.Fatal(err)
	}
	pair := func(certificate *x509.Certificate) (own, other *grasp.Engine) {
		d := new(grasptest.Domain)
		a, b := d.Add(nil), d.Add(certificate)
		d.Link(a, b)
		return a.Start(t, grasp.Options{}), b.Start(t, grasp.Options{})
	}
	r := &rig{T: t, path: socketPath(t)}
	var inACP, onPlain *grasp.Engine
	inACP, r.acp = pair(neighbour.Node().Certificate)
	onPlain, r.plain = pair(nil)

	listener, err := local.Listen(r.path)
	r.want(err, nil)
	ctx, cancel := context.WithCancel(t.Context())
	var serving sync.WaitGroup
	serving.Go(func() { _ = local.NewServer(inACP, onPlain).Serve(ctx, listener) })
	r.stop = func() { cancel(); serving.Wait() }
	r.agent = local.NewClient(r.path)
	t.Cleanup(func() { r.agent.Close(); r.stop() })
	return r
}

// socketPath is far longer than a sockaddr_un holds.
func socketPath(t *testing.T) string {
	long := strings.Repeat("long", 40)
	return local.PathFor(filepath.Join(t.TempDir(), long, long))
}

func (r *rig) want(err, want error) {
	r.Helper()
	if !errors.Is(err, want) {
		r.Fatalf("got error %v, want %v", err, want)
	}
}

func (r *rig) wantValue(want string) func(grasp.Value, error) {
	return func(got grasp.Value, err error) {
		r.Helper()
		if err != nil || got.String() != want {
			r.Fatalf("got %v, %v; want %s", got, err, want)
		}
	}
}

func (r *rig) eventually(what string, ok func() bool) {
	r.Helper()
	for start := time.Now(); !ok(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > 30*time.Second {
			r.Fatalf("%s did not happen", what)
		}
	}
}

func TestServiceIsOnBothNetworksUntilTheAgentGoes(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	service, err := r.agent.Serve(ctx, local.Service{Objective: ex1, Value: 1})
	r.want(err, nil)
	r.wantValue("1")(r.acp.Synchronize(ctx, ex1, anywhere))
	r.want(service.Set(ctx, make([]byte, 3000)), grasp.ErrTooLarge)
	r.want(service.Set(ctx, 2), nil)
	r.wantValue("2")(r.plain.Synchronize(ctx, ex1, anywhere))
	r.wantValue("2")(r.agent.Synchronize(ctx, ex1, anywhere))

	_, err = r.agent.Serve(ctx, local.Service{Objective: ex1, Value: 3})
	r.want(err, grasp.ErrRegistered)
	service.Close()
	r.want(service.Wait(ctx), net.ErrClosed)
	r.eventually("withdrawal", func() bool {
		service, err = r.agent.On(local.ACP).Serve(ctx, local.Service{Objective: ex1, Value: 4})
		return err == nil
	})
	r.wantValue("4")(r.acp.Synchronize(ctx, ex1, anywhere))
	if v, err := r.plain.Synchronize(ctx, briefly, anywhere); err == nil {
		t.Errorf("an objective of the ACP alone gave %v on the plain network", v)
	}

	r.stop()
	r.want(service.Wait(ctx), grasp.ErrStopped)
}

func TestRequestGoesToTheNetworkThatHasTheObjective(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	_, err := r.agent.Synchronize(ctx, briefly, anywhere)
	r.want(err, grasp.ErrNotFound)

	_, _ = r.plain.Register(grasp.Service{Objective: ex1, Synchronize: grasp.Constant(wire.Embed([]byte{1}))})
	r.wantValue("1")(r.agent.Synchronize(ctx, ex1, anywhere))
	_, err = r.agent.On(local.ACP).Synchronize(ctx, briefly, anywhere)
	r.want(err, grasp.ErrNotFound)

	_, _ = r.acp.Register(grasp.Service{Objective: ex1, Synchronize: grasp.Constant(2)})
	networks := map[string]bool{}
	for f, err := range r.agent.Discover(ctx, ex1) {
		r.want(err, nil)
		if networks[f.Network] = true; len(networks) == 2 {
			break
		}
	}
	if !networks[local.ACP] || !networks[local.Plain] {
		t.Errorf("discovered on %v", networks)
	}
	r.wantValue("2")(r.agent.Synchronize(ctx, ex1, anywhere)) // the ACP comes first
}

func TestNodesOwnObjectivesAreOutOfReach(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	for _, name := range []string{rendezvous.Own + "rpc", "SRV.est"} {
		o := grasp.Objective{Name: name}
		_, err := r.agent.Serve(ctx, local.Service{Objective: o, Value: 1, Overlap: true})
		r.want(err, local.ErrReserved)
		_, err = r.agent.Dial(ctx, rendezvous.Objective{Name: name})
		r.want(err, local.ErrReserved)
		r.want(r.agent.Flood(ctx, 0, grasp.Announcement{Objective: o}), local.ErrReserved)
		r.want(r.agent.Forget(ctx, name, anywhere), local.ErrReserved)
	}
}

func TestNegotiationBetweenTwoAgents(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	service, err := r.agent.Serve(ctx, local.Service{Objective: ex1, Negotiate: true})
	r.want(err, nil)
	go func() {
		for n, err := service.Accept(ctx); err == nil; n, err = service.Accept(ctx) {
			switch n.Value().String() {
			case `"greedy"`:
				_ = n.Decline(ctx, "too much")
			case `"senseless"`:
				_ = n.Invalid(ctx, 42)
			default:
				_ = errors.Join(n.Wait(ctx, time.Minute), n.Propose(ctx, "less"), n.Accept(ctx))
			}
		}
	}()

	_, err = r.agent.Negotiate(ctx, ex1, anywhere, "greedy")
	if declined, ok := errors.AsType[*grasp.DeclinedError](err); !ok || declined.Reason != "too much" {
		t.Errorf("got %v", err)
	}
	_, err = r.agent.Negotiate(ctx, ex1, anywhere, "senseless")
	if invalid, ok := errors.AsType[*grasp.InvalidError](err); !ok || invalid.Info.String() != "42" {
		t.Errorf("got %v", err)
	}
	n, err := r.agent.Negotiate(ctx, ex1, anywhere, "much")
	r.want(err, nil)
	r.wantValue(`"less"`)(n.Value(), nil)
	if r.want(n.Propose(ctx, "some"), nil); !n.Agreed() || n.Value().String() != `"some"` {
		t.Errorf("ended at %v", n.Value())
	}
	r.want(n.Accept(ctx), grasp.ErrEnded)
}

func TestFloods(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	at := grasp.Locator{URI: "https://example.org/"}
	r.want(r.plain.Flood(time.Hour, grasp.Announcement{Objective: ex1, Value: "heard", Locator: at}), nil)
	for f, err := range r.agent.Watch(ctx, ex1.Name) {
		if r.wantValue(`"heard"`)(f.Value, err); f.Network != local.Plain || f.Locator != at || time.Until(f.Expires).Round(time.Hour) != time.Hour {
			t.Errorf("watched %+v", f)
		}
		break
	}
	r.want(r.agent.ExpireFlood(ctx, ex1.Name, at), nil)
	for f, err := range r.agent.Floods(ctx, ex1.Name) {
		t.Errorf("still holds %+v, %v", f, err)
	}

	r.want(r.agent.Flood(ctx, 0, grasp.Announcement{Objective: ex1, Value: "said"}), nil)
	for f, err := range r.acp.Watch(ctx, ex1.Name) { // what was heard on the plain network would come first
		r.wantValue(`"said"`)(f.Value, err)
		break
	}
}

func TestChannel(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	listener, err := r.agent.Listen(ctx, chat)
	r.want(err, nil)
	item, heard := bytes.Repeat([]byte("x"), 3<<20), make(chan string)
	go func() {
		var reply string
		if far, err := rendezvous.Dial(ctx, r.acp, chat); err == nil {
			_ = errors.Join(far.Send(ctx, item), far.CloseWrite(), far.Receive(ctx, &reply))
		}
		heard <- reply
	}()
	near, err := listener.Accept(ctx)
	r.want(err, nil)
	defer near.Close()
	var got []byte
	if r.want(near.Receive(ctx, &got), nil); !bytes.Equal(got, item) || near.Peer().Subject.CommonName != "r2" {
		t.Errorf("received %d bytes from %v", len(got), near.Peer().Subject)
	}
	r.want(near.Receive(ctx, &got), io.EOF)
	if r.want(near.Send(ctx, "thanks"), nil); <-heard != "thanks" {
		t.Error("the reply was lost")
	}
}

func TestChannelOfAnAgentThatExitsIsClosed(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	listener, err := rendezvous.Listen(r.acp, chat)
	r.want(err, nil)
	near, err := r.agent.Dial(ctx, chat)
	r.want(err, nil)
	far, err := listener.Accept(ctx)
	r.want(err, nil)
	r.want(near.Send(ctx, "last words"), nil)
	near.Close()
	r.want(far.Receive(ctx, new(string)), nil)
	stream := far.Conn()
	r.eventually("the close", func() bool {
		_, err := stream.Write(nil)
		return err != nil
	})
}

func TestBadRequests(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	conn, err := unixsocket.Dial(t.Context(), r.path)
	r.want(err, nil)
	channel := rendezvous.NewChannel(conn, 0)
	defer channel.Close()
	expect := func(hint string) {
		t.Helper()
		var e struct{ Event, Code, Message string }
		if r.want(channel.Receive(ctx, &e), nil); e.Event != "error" || !strings.Contains(e.Code+e.Message, hint) {
			t.Errorf("got %+v, want %q in it", e, hint)
		}
	}
	type m = map[string]any
	for hint, request := range map[string]any{
		"bad-request":   7,
		`no op "dance"`: m{"op": "dance", "name": "EX1"},
		`"name"`:        m{"op": "sync"},
		"unknown field": m{"op": "sync", "name": "EX1", "loopcount": 1},
		"HOST:PORT":     m{"op": "sync", "name": "EX1", "locator": "nowhere"},
		"no network":    m{"op": "sync", "name": "EX1", "network": "other"},
		"ended":         m{"op": "take", "id": "guess"},
	} {
		r.want(channel.Send(ctx, request), nil)
		expect(hint)
	}
	_, _ = io.WriteString(conn, `{"op": "sync", "name": "EX1"}`)
	expect("takes CBOR")
}

func TestListenReplacesOnlyADeadSocket(t *testing.T) {
	path := socketPath(t)
	live, err := local.Listen(path)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := local.Listen(path); err == nil {
		t.Error("took the place of a live socket")
	}
	// A crash leaves the file behind.
	if err := errors.Join(os.Link(path, path+"~"), live.Close(), os.Rename(path+"~", path)); err != nil {
		t.Fatal(err)
	}
	if live, err = local.Listen(path); err != nil {
		t.Fatal(err)
	}
	live.Close()
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := local.Listen(path); err == nil {
		t.Error("took the place of a file")
	}
}

func TestAWatchThatEndsBeforeItConnectsHasNotFailed(t *testing.T) {
	r := newRig(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for f, err := range r.agent.Watch(ctx, ex1.Name) {
		t.Errorf("got %v, %v", f, err)
	}
}
