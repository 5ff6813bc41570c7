package acp_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tendril/tendril/acp"
	"github.com/tendril/tendril/acp/media"
	"github.com/tendril/tendril/acp/media/memnet"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/internal/must"
)

// A lab is a domain of nodes, each of which echoes the streams dialled to it.
type lab struct {
	t         testing.TB
	authority *pki.Authority
	net       *memnet.Network
	nodes     []*node
	wires     int
}

type node struct {
	*acp.Node
	name    string
	keyring *pki.Keyring
	host    *memnet.Host
	stop    func()
}

func newLab(t testing.TB) *lab {
	return &lab{t: t, authority: must.Get(pki.NewAuthority("example.net")), net: memnet.New(1)}
}

// inMemory runs a test on fake time.
func inMemory(t *testing.T, test func(*testing.T, *lab)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, newLab(t)) })
}

// enrol returns a node that is not yet running. The first is the supervisor.
func (l *lab) enrol() *node {
	name := fmt.Sprint("r", len(l.nodes)+1)
	n := &node{name: name, keyring: must.Get(l.authority.IssueNode(name, len(l.nodes) == 0)), host: l.net.NewHost()}
	l.nodes = append(l.nodes, n)
	return n
}

func (l *lab) add() *node { return l.start(l.enrol()) }

func (l *lab) start(n *node) *node { return l.startOn(n, n.host, "eth*") }

func (l *lab) startOn(n *node, m media.Media, interfaces ...string) *node {
	running := must.Get(acp.New(acp.Config{Keyring: n.keyring, Media: m, Interfaces: interfaces}))
	ctx, cancel := context.WithCancel(context.Background())
	var tasks sync.WaitGroup
	n.Node, n.stop = running, func() {
		cancel()
		tasks.Wait()
	}
	l.t.Cleanup(n.stop)
	tasks.Go(func() {
		if err := running.Run(ctx); err != nil {
			l.t.Error(err)
		}
	})
	tasks.Go(func() {
		for {
			s, err := running.Accept(ctx)
			if err != nil {
				return
			}
			tasks.Go(func() {
				defer s.Close()
				_, _ = io.Copy(s, s)
			})
		}
	})
	return n
}

func (l *lab) connect(nodes ...*node) *memnet.Wire {
	l.wires++
	wire := l.net.NewWire()
	for _, n := range nodes {
		n.host.Plug(fmt.Sprint("eth", l.wires), wire)
	}
	return wire
}

// line adds nodes, each wired to the next.
func (l *lab) line(count int) (wires []*memnet.Wire) {
	l.add()
	for i := 1; i < count; i++ {
		wires = append(wires, l.connect(l.nodes[i-1], l.add()))
	}
	return wires
}

func (l *lab) ring(count int) []*memnet.Wire {
	return append(l.line(count), l.connect(l.nodes[count-1], l.nodes[0]))
}

// reach waits until the nodes, or all if none is given, answer each other's
// pings, and returns how long that took.
func (l *lab) reach(nodes ...*node) time.Duration {
	l.t.Helper()
	if nodes == nil {
		nodes = l.nodes
	}
	began := time.Now()
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	for _, from := range nodes {
		for _, to := range nodes {
			if _, err := from.Ping(ctx, to.Addr().Addr()); err != nil {
				l.t.Fatalf("%s to %s: %v\n%+v\n%+v", from.name, to.name, err, from.Status(), to.Status())
			}
		}
	}
	return time.Since(began)
}

func (l *lab) eventually(what string, holds func() bool) {
	l.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			l.t.Fatalf("it never came true that %s", what)
		}
	}
}

func (l *lab) dial(from, to *node, class grasp.Class) grasp.Stream {
	l.t.Helper()
	s, err := from.Dial(l.t.Context(), to.Addr(), class)
	if err != nil {
		l.t.Fatal(err)
	}
	l.t.Cleanup(func() { s.Close() })
	return s
}

// echo sends size random bytes, and checks that exactly they come back.
func (l *lab) echo(s io.ReadWriter, size int) {
	l.t.Helper()
	sent, got := make([]byte, size), make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(sent)
	var writing sync.WaitGroup
	writing.Go(func() { _, _ = s.Write(sent) })
	if _, err := io.ReadFull(s, got); err != nil || !bytes.Equal(got, sent) {
		l.t.Fatalf("an echo of %d bytes came back wrong (error: %v)", size, err)
	}
	writing.Wait()
}

// neighbours returns the neighbours in one state.
func (n *node) neighbours(state acp.NeighbourState) (list []acp.Neighbour) {
	for _, nb := range n.Status().Neighbours {
		if nb.State == state {
			list = append(list, nb)
		}
	}
	return list
}

// wantFirstTrouble checks that the first finding that is not ok has all the
// words. With no words, there must be none.
func (n *node) wantFirstTrouble(t *testing.T, words ...string) {
	t.Helper()
	checks := n.Diagnose()
	i := slices.IndexFunc(checks, func(c acp.Check) bool { return c.Verdict != acp.Pass })
	if i < 0 != (len(words) == 0) {
		t.Fatalf("%s: want trouble with %q, got %+v", n.name, words, checks)
	}
	for _, word := range words {
		if !strings.Contains(fmt.Sprint(checks[i]), word) {
			t.Errorf("%s: %q is not in %+v", n.name, word, checks[i])
		}
	}
}
