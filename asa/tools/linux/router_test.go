package linux_test

import (
	"net/netip"
	"path/filepath"
	"slices"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/store"
	"github.com/tendril/tendril/testnet/memkernel"
)

var (
	ip     = netip.MustParseAddr
	prefix = netip.MustParsePrefix
)

func via(destination, next string) linux.Route {
	return linux.Route{Destination: prefix(destination), Via: ip(next)}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A router is a kernel, real or simulated, and its tool once that is opened.
type router struct {
	*linux.Tool
	t      testing.TB
	kernel linux.Kernel
	db     *store.DB
	events *eventlog.Log
}

// A line is three routers in a row, a - b - c, which reach each other's
// loopbacks in both families. On each, eth1 leads right and eth2 left.
type line struct{ a, b, c *router }

func simulatedLine(t testing.TB) line {
	network := memkernel.New()
	a, b, c := network.Add("a"), network.Add("b"), network.Add("c")
	network.Wire(a.Port("eth1"), b.Port("eth2"))
	network.Wire(b.Port("eth1"), c.Port("eth2"))
	return configure(t, a, b, c)
}

func configure(t testing.TB, a, b, c linux.Kernel) line {
	t.Helper()
	l := line{&router{t: t, kernel: a}, &router{t: t, kernel: b}, &router{t: t, kernel: c}}
	l.a.addresses("lo", "10.0.0.1/32", "fd00::1/128")
	l.a.addresses("eth1", "10.1.2.1/24", "fd12::1/64")
	l.b.addresses("eth2", "10.1.2.2/24", "fd12::2/64")
	l.b.addresses("eth1", "10.2.3.2/24", "fd23::2/64")
	l.c.addresses("eth2", "10.2.3.3/24", "fd23::3/64")
	l.c.addresses("lo", "10.0.0.3/32", "fd00::3/128")
	l.a.do(linux.AddRoute(via("0.0.0.0/0", "10.1.2.2")), linux.AddRoute(via("::/0", "fd12::2")))
	l.c.do(linux.AddRoute(via("0.0.0.0/0", "10.2.3.2")), linux.AddRoute(via("::/0", "fd23::2")))
	l.b.do(linux.SetSysctl(linux.Forwarding4, 1), linux.SetSysctl(linux.Forwarding6, 1),
		linux.AddRoute(via("10.0.0.1/32", "10.1.2.1")), linux.AddRoute(via("fd00::1/128", "fd12::1")),
		linux.AddRoute(via("10.0.0.3/32", "10.2.3.3")), linux.AddRoute(via("fd00::3/128", "fd23::3")))
	return l
}

func (r *router) addresses(link string, prefixes ...string) {
	r.t.Helper()
	for _, p := range prefixes {
		r.do(linux.AddAddress(link, prefix(p)))
	}
}

// do changes the router behind the tool's back.
func (r *router) do(actions ...icon.Action) {
	r.t.Helper()
	for _, a := range actions {
		if err := linux.Do(r.t.Context(), r.kernel, a); err != nil {
			r.t.Fatalf("%s %s: %v", a.Op, a.Params, err)
		}
	}
}

// open starts the tool, or starts it again on the same database.
func (r *router) open() *router {
	r.t.Helper()
	if r.db == nil {
		r.db = must.Get(store.Open(filepath.Join(r.t.TempDir(), "tendril.db")))
		r.t.Cleanup(func() { check(r.t, r.db.Close()) })
		r.events = must.Get(eventlog.Open(r.db, "test"))
	}
	r.Tool = must.Get(linux.Open(r.t.Context(), r.kernel, r.db, r.events))
	return r
}

func (r *router) snapshot() linux.Snapshot {
	r.t.Helper()
	return must.Get(r.kernel.Snapshot(r.t.Context(), linux.Kinds()...))
}

func ask[T any](r *router, q linux.Query[T]) T {
	r.t.Helper()
	return must.Get(q.Decode(r.Read(r.t.Context(), q.Action)))
}

// apply takes an action through the tool as the gate does, journal included.
func (r *router) apply(a icon.Action) (d icon.Diff) {
	r.t.Helper()
	journalled := must.Get(json.Marshal(must.Get(r.Diff(r.t.Context(), a))))
	check(r.t, json.Unmarshal(journalled, &d))
	check(r.t, r.Apply(r.t.Context(), d))
	r.expect(d, icon.AsAfter)
	return d
}

func (r *router) undo(d icon.Diff) {
	r.t.Helper()
	check(r.t, r.Undo(r.t.Context(), d))
	r.expect(d, icon.AsBefore)
}

func (r *router) expect(d icon.Diff, want icon.Standing) {
	r.t.Helper()
	for i, got := range must.Get(r.Verify(r.t.Context(), d)) {
		if got != want {
			r.t.Fatalf("%s stands as %d, want %d; it is %v", d.Changes[i].Object, got, want, r.snapshot().Find(d.Changes[i].Object))
		}
	}
}

func objects(d icon.Diff) (keys []string) {
	for _, c := range d.Changes {
		keys = append(keys, c.Object)
	}
	return keys
}

func texts(changes []linux.Change) (all []string) {
	for _, c := range changes {
		all = append(all, c.String())
	}
	return all
}

func equal(t testing.TB, what string, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s:\n got %q\nwant %q", what, got, want)
	}
}
