package grasp_test

import (
	"context"
	"errors"
	"io"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/grasp/grasptest"
	"github.com/tendril/tendril/grasp/wire"
	"github.com/tendril/tendril/internal/cborseq"
)

var (
	ex1      = grasp.Objective{Name: "EX1"}
	anywhere grasp.Locator
)

// A lab is a domain on fake time.
type lab struct {
	*testing.T
	grasptest.Domain
}

func inLab(t *testing.T, test func(*lab)) {
	synctest.Test(t, func(t *testing.T) { test(&lab{T: t}) })
}

type node struct {
	*grasp.Engine
	net *grasptest.Node
}

func (l *lab) node(opts grasp.Options) node {
	n := l.Add(nil)
	return node{n.Start(l, opts), n}
}

func (l *lab) chain(size int) (nodes []node) {
	for i := range size {
		if nodes = append(nodes, l.node(grasp.Options{})); i > 0 {
			l.Link(nodes[i-1].net, nodes[i].net)
		}
	}
	return nodes
}

func (l *lab) must(err error) {
	l.Helper()
	if err != nil {
		l.Fatal(err)
	}
}

func (l *lab) wantError(err, want error) {
	l.Helper()
	if !errors.Is(err, want) {
		l.Fatalf("got error %v, want %v", err, want)
	}
}

func (l *lab) serve(n node, s grasp.Service) *grasp.Registration {
	l.Helper()
	r, err := n.Register(s)
	l.must(err)
	return r
}

func (l *lab) serveValue(n node, v any) *grasp.Registration {
	return l.serve(n, grasp.Service{Objective: ex1, Synchronize: grasp.Constant(v)})
}

func (l *lab) wantValue(n node, o grasp.Objective, want string) {
	l.Helper()
	if got, err := n.Synchronize(l.Context(), o, anywhere); err != nil || got.String() != want {
		l.Fatalf("synchronization gave %v, %v; want %s", got, err, want)
	}
}

// wantFound runs a whole discovery, which must find exactly these nodes, once each.
func (l *lab) wantFound(n node, o grasp.Objective, want ...node) {
	l.Helper()
	var got, wanted []string
	for f, err := range n.Discover(l.Context(), o) {
		l.must(err)
		got = append(got, f.Locator.String())
	}
	for _, n := range want {
		wanted = append(wanted, n.net.Locator().String())
	}
	slices.Sort(got)
	if slices.Sort(wanted); !slices.Equal(got, wanted) {
		l.Fatalf("found %v, want %v", got, wanted)
	}
}

// took returns the fake time that f takes.
func took(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

// A puppet is a neighbour with no engine, whose messages the test writes.
type puppet struct {
	*lab
	net  *grasptest.Node
	link grasp.Link
	of   *grasptest.Node
}

func (l *lab) puppet(of node) puppet {
	n := l.Add(nil)
	return puppet{l, n, l.Link(n, of.net), of.net}
}

func (p puppet) addr() netip.Addr { return p.net.Addr().Addr() }

func (p puppet) say(m wire.Message) {
	p.Helper()
	p.must(p.net.Multicast(p.link, m.Append(nil)))
	synctest.Wait()
}

func (p puppet) discovery(session uint32, hops uint8) wire.Message {
	return wire.Message{Type: wire.Discovery, Session: session, Initiator: p.addr(), Objective: wire.Objective{Name: ex1.Name, Flags: 1, LoopCount: hops}}
}

func (p puppet) flood(session uint32, hops uint8, ttl time.Duration) wire.Message {
	return wire.Message{Type: wire.Flood, Session: session, Initiator: p.addr(), TTL: ttl, Flooded: []wire.Tagged{
		{Objective: wire.Objective{Name: ex1.Name, Flags: 5, LoopCount: hops, Value: grasp.Value{1}}},
	}}
}

// heard returns the datagrams that have come so far. It takes a nanosecond.
func (p puppet) heard() (all []wire.Message) {
	ctx, cancel := context.WithTimeout(p.Context(), time.Nanosecond)
	defer cancel()
	for {
		d, err := p.net.Receive(ctx)
		if err != nil {
			return all
		}
		m, err := wire.Parse(d.Data)
		p.must(err)
		all = append(all, m)
	}
}

// A line is a puppet's stream.
type line struct {
	*lab
	grasp.Stream
	reader *cborseq.Reader
}

func (p puppet) dial() line {
	s, err := p.net.Dial(p.Context(), p.of.Addr(), grasp.Normal)
	p.must(err)
	return line{p.lab, s, cborseq.NewReader(s)}
}

func (p puppet) accept() line {
	s, err := p.net.Accept(p.Context())
	p.must(err)
	return line{p.lab, s, cborseq.NewReader(s)}
}

func (c line) sendBytes(b []byte) {
	c.Helper()
	_, err := c.Write(b)
	c.must(err)
}

func (c line) send(m wire.Message) { c.sendBytes(m.Append(nil)) }

func (c line) expect(want wire.Type) wire.Message {
	c.Helper()
	item, err := c.reader.Next(1 << 16)
	c.must(err)
	m, err := wire.Parse(slices.Clone(item))
	if err != nil || m.Type != want {
		c.Fatalf("got %v, %v; want %v", m, err, want)
	}
	return m
}

func (c line) expectClosed() {
	c.Helper()
	if item, err := c.reader.Next(1 << 16); !errors.Is(err, io.EOF) {
		c.Fatalf("got %x, %v; want the stream closed", item, err)
	}
}

func request(kind wire.Type, session uint32) wire.Message {
	return wire.Message{Type: kind, Session: session, Objective: wire.Objective{Name: ex1.Name, Flags: 7, LoopCount: 6, Value: grasp.Value{1}}}
}
