package linux_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/rendezvous/rpc"
)

var (
	_ icon.Tool      = (*linux.Tool)(nil)
	_ icon.Previewer = (*linux.Tool)(nil)
	_ icon.Committer = (*linux.Tool)(nil)
)

const lostRoute = "route removed: 10.0.0.3/32 via 10.2.3.3 dev eth1"

func (r *router) drift() []string { return texts(ask(r, linux.ReadState()).Drift) }

func TestDiffListsSideEffectsAndImpact(t *testing.T) {
	r := simulatedLine(t).b.open()
	d := must.Get(r.Diff(t.Context(), linux.SetLinkUp("eth1", false)))
	equal(t, "objects", objects(d), "link eth1", "address fd23::2/64 dev eth1",
		"route 10.0.0.3/32", "route 10.2.3.0/24 dev eth1", "route fd00::3/128", "route fd23::/64 metric 256 dev eth1")
	lost := []netip.Prefix{prefix("10.0.0.3/32"), prefix("10.2.3.0/24"), prefix("fd00::3/128"), prefix("fd23::/64")}
	if want := (icon.Impact{Disruptive: true, Links: []string{"eth1"}, Downed: []string{"eth1"}, Prefixes: lost, Stranded: lost}); !reflect.DeepEqual(d.Impact, want) {
		t.Errorf("the impact is %+v, want %+v", d.Impact, want)
	}
	if d := must.Get(r.Diff(t.Context(), linux.AddRoute(via("10.9.0.0/16", "10.2.3.3")))); d.Impact.Disruptive {
		t.Error("a route to where there was none counts as disruptive")
	}
	equal(t, "an action in effect", objects(must.Get(r.Diff(t.Context(), linux.AddRoute(via("10.0.0.3/32", "10.2.3.3"))))))
	equal(t, "drift", r.drift())
}

func TestPreviewIsWhatEachStepWillFind(t *testing.T) {
	r := simulatedLine(t).b.open()
	r.do(linux.SetLinkUp("eth1", false))
	plan := []icon.Action{linux.SetLinkUp("eth1", true), linux.AddAddress("eth1", prefix("fd23::2/64")),
		linux.AddRoute(via("10.0.0.3/32", "10.2.3.4")), linux.Put(via("10.0.0.3/32", "10.2.3.3")), linux.AddRoute(via("fd00::3/128", "fd23::3"))}
	if _, err := r.Preview(t.Context(), plan[2:]); err == nil || !strings.Contains(err.Error(), "10.2.3.4 is not on a subnet") {
		t.Errorf("a route over a link that stays down: %v", err)
	}
	for i, previewed := range must.Get(r.Preview(t.Context(), plan)) {
		if applied := r.apply(plan[i]); !reflect.DeepEqual(previewed.Changes, applied.Changes) {
			t.Errorf("step %d was shown as %+v and applied as %+v", i, previewed, applied)
		}
	}
	equal(t, "drift", r.drift())
}

func TestUndoLeavesLaterChangesAlone(t *testing.T) {
	r := simulatedLine(t).b.open()
	route := r.apply(linux.AddRoute(via("10.9.0.0/16", "10.2.3.3")))
	r.do(linux.Put(via("10.9.0.0/16", "10.1.2.1")))
	r.expect(route, icon.Other)

	r.do(linux.SetLinkUp("eth1", false))
	up := r.apply(linux.SetLinkUp("eth1", true))
	r.do(linux.AddRoute(via("10.8.0.0/16", "10.2.3.3")))
	if err := r.Undo(t.Context(), up); err == nil || !strings.Contains(err.Error(), "route 10.8.0.0/16 via 10.2.3.3 dev eth1, which came later") {
		t.Fatalf("undoing the link under a later route: %v", err)
	}
	r.expect(up, icon.AsAfter)

	first := r.apply(linux.Put(linux.Block(linux.Forward, netip.Prefix{}, netip.Prefix{}, linux.TCP, 22)))
	second := r.apply(linux.Put(linux.Block(linux.Forward, netip.Prefix{}, netip.Prefix{}, linux.TCP, 23)))
	r.undo(first)
	r.expect(second, icon.AsAfter)
}

func TestAFaultNeverBecomesNormal(t *testing.T) {
	r := simulatedLine(t).b.open()
	r.do(linux.Delete(via("10.0.0.3/32", "10.2.3.3")))
	equal(t, "after a restart", r.open().drift(), lostRoute)
	state := ask(r, linux.ReadState())
	if d := state.Baseline().Lookup(linux.Packet{To: ip("10.0.0.3")}); d.Link != "eth1" {
		t.Errorf("in the baseline the packet is %s", d)
	}
	repair := r.apply(state.Drift[0].Revert())
	check(t, r.Commit(t.Context(), repair))
	equal(t, "after the repair", r.open().drift())
	r.undo(repair)
	check(t, r.Retract(t.Context(), repair))
	equal(t, "after its undo", r.drift(), lostRoute)
	equal(t, "after another restart", r.open().drift(), lostRoute)
}

func TestBaselineMovesWithCommittedTasks(t *testing.T) {
	r := simulatedLine(t).b.open()
	d := r.apply(linux.AddRoute(via("10.9.0.0/16", "10.2.3.3")))
	equal(t, "before the commit", r.drift(), "route added: 10.9.0.0/16 via 10.2.3.3 dev eth1")
	for range 2 { // a crash may repeat each call
		check(t, r.Commit(t.Context(), d))
		equal(t, "after the commit", r.drift())
	}
	r.open().undo(d)
	for range 2 {
		check(t, r.Retract(t.Context(), d))
		equal(t, "after the undo", r.drift())
	}
	equal(t, "after a restart", r.open().drift())
}

func TestOnlyAPersonAcceptsDrift(t *testing.T) {
	r := simulatedLine(t).b.open()
	r.do(linux.Delete(via("10.0.0.3/32", "10.2.3.3")), linux.SetMTU("eth1", 9000))
	mux := rpc.NewMux()
	var told []string
	r.Register(mux, alone{}, func(_ context.Context, keys ...string) error {
		told = append(told, keys...)
		return nil
	})
	accept := func(kind pki.Kind, role pki.Role, input string) error {
		caller := rpc.Caller{Identity: pki.Identity{Name: "alice", Kind: kind, Roles: []pki.Role{role}}}
		_, err := mux.InvokeJSON(t.Context(), caller, string(linux.OpAccept), []byte(input))
		return err
	}
	for want, errs := range map[rpc.Type][]error{
		rpc.Forbidden:      {accept(pki.Agent, pki.Approve, `{"all":true}`), accept(pki.Person, pki.ReadOnly, `{"all":true}`)},
		rpc.InvalidRequest: {accept(pki.Person, pki.Approve, `{}`)},
		rpc.NotFound:       {accept(pki.Person, pki.Approve, `{"object":["route 10.0.0.3/32","link eth2"]}`)},
	} {
		for _, err := range errs {
			if !rpc.Is(err, want) {
				t.Errorf("got %v, want %s", err, want)
			}
		}
	}
	check(t, accept(pki.Person, pki.Approve, `{"object":["link eth1"]}`))
	equal(t, "accepted", told, "link eth1")
	equal(t, "drift", r.drift(), lostRoute)
	equal(t, "after a restart", r.open().drift(), lostRoute)
}

func TestChangesAreRecordedWithTheirTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := simulatedLine(t)
		r, start := l.b.open(), time.Now()
		ctx, stop := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() { r.Run(ctx, slog.Default()) })
		for _, change := range []func(){
			func() { r.do(linux.Delete(via("10.0.0.3/32", "10.2.3.3"))) },
			func() { l.a.do(linux.SetLinkUp("eth1", false)) },
			func() { r.apply(linux.SetMTU("eth1", 9000)) },
		} {
			time.Sleep(time.Minute)
			change()
		}
		stop()
		running.Wait()
		time.Sleep(time.Hour)

		state := ask(r.open(), linux.ReadState())
		var history, logged []string
		for _, c := range append(state.History, state.Drift[0]) {
			history = append(history, fmt.Sprintf("%s %s, by task %t", c.Time.Sub(start).Round(time.Second), c, c.ByTask))
		}
		equal(t, "history, then the oldest drift", history, "1m0s "+lostRoute+", by task false", "2m0s link eth2 lost carrier, by task false",
			"3m0s link changed: eth1 up mtu 9000 (was eth1 up mtu 1500), by task true", "1m0s "+lostRoute+", by task false")
		for e, err := range r.events.Read(t.Context(), eventlog.Filter{}) {
			check(t, err)
			logged = append(logged, string(e.Kind)+" "+e.Object)
		}
		equal(t, "the log", logged, "linux.changed route 10.0.0.3/32", "linux.changed link eth2")
	})
}

func TestCheckWaitsForThePathAndThenGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := simulatedLine(t)
		ping := linux.Probe{To: ip("10.0.0.3")}
		l.b.do(linux.SetSysctl(linux.Forwarding4, 0))
		if err := l.a.open().Check(t.Context(), linux.ReadProbe(ping).Action); err == nil || err.Error() != "probe of 10.0.0.3: 0 of 1 answered" {
			t.Errorf("a broken path: %v", err)
		}
		check(t, l.a.Check(t.Context(), linux.ReadProbe(linux.Probe{To: ping.To, Blocked: true}).Action))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := l.a.Check(ctx, linux.ReadProbe(ping).Action); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a cancelled check: %v", err)
		}
		time.AfterFunc(3*time.Second, func() { l.b.do(linux.SetSysctl(linux.Forwarding4, 1)) })
		check(t, l.a.Check(t.Context(), linux.ReadProbe(ping).Action))
	})
}

var badActions = []struct{ op, params, says string }{
	{"reboot", `{}`, `no change called "reboot"`},
	{"add-route", ``, "no parameters"},
	{"delete-route", `{"destination":"10.0.0.3/32","tabel":7}`, `unknown object member name "tabel"`},
	{"add-route", `{"destination":"10.9.0.1/16","via":"10.2.3.3"}`, "did you mean 10.9.0.0/16?"},
	{"add-route", `{"destination":"10.9.0.0/16"}`, "needs either a next hop or link"},
	{"add-route", `{"destination":"10.0.0.3/32","via":"10.1.2.1"}`, "is in the way"},
	{"add-route", `{"destination":"fd09::/64","via":"fe80::1"}`, "needs its link"},
	{"add-route", `{"destination":"10.9.0.0/16","via":"10.2.3.3","proto":"carrier-pigeon"}`, "not a known protocol"},
	{"add-route", `{"destination":"10.9.0.0/16","via":"10.2.3.3","source":"10.5.5.5"}`, "not an address of this node"},
	{"set-link", `{"name":"eth9","up":true}`, "this node has: lo eth2 eth1"},
	{"set-link", `{"name":"eth1","mtu":12}`, "between 68 and 65536"},
	{"add-address", `{"link":"eth1","prefix":"224.0.0.1/24"}`, "not an address for a link"},
	{"delete-address", `{"link":"lo","prefix":"127.0.0.1/8"}`, "the kernel's own"},
	{"set-sysctl", `{"name":"kernel.core_pattern","value":1}`, "is not a forwarding"},
	{"set-sysctl", `{"name":"net.ipv4.ip_forward","value":2}`, "from 0 to 1"},
	{"add-rule", `{"from":"10.0.0.0/8","to":"fd00::/8"}`, "cannot mix"},
	{"set-neighbour", `{"link":"eth1","address":"10.2.3.3","mac":"zz"}`, "invalid MAC"},
	{"add-filter", `{"family":"inet","table":"t","chain":"c","verdict":"drop"}`, "there is no chain inet t c"},
	{"add-filter", `{"family":"inet","table":"tendril","chain":"input","match":[{"field":"th dport","value":["http"]}],"verdict":"drop"}`, "not a value for th dport"},
	{"set-qdisc", `{"link":"eth1","type":"cake"}`, "must be a tbf"},
}

func TestBadInputIsRefusedWithItsCause(t *testing.T) {
	r := simulatedLine(t).b.open()
	for _, c := range badActions {
		if _, err := r.Preview(t.Context(), []icon.Action{{Op: c.op, Params: []byte(c.params)}}); err == nil || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s %s: got %v, want %q", c.op, c.params, err, c.says)
		}
	}
	for says, a := range map[string]icon.Action{
		"no read called":      linux.SetLinkUp("eth1", false),
		"address of one host": linux.ReadProbe(linux.Probe{To: ip("224.0.0.1")}).Action,
		"not of one family":   linux.ReadProbe(linux.Probe{From: ip("fd12::2"), To: ip("10.0.0.3")}).Action,
		"between 1 and 100":   linux.ReadProbe(linux.Probe{To: ip("10.0.0.3"), Count: 101}).Action,
		"between 0 and 10s":   linux.ReadProbe(linux.Probe{To: ip("10.0.0.3"), Timeout: linux.Duration(11 * time.Second)}).Action,
		"to 65535":            linux.ReadProbe(linux.Probe{To: ip("10.0.0.3"), Size: 65536}).Action,
		"need a port":         linux.ReadProbe(linux.Probe{To: ip("10.0.0.3"), Protocol: linux.TCP}).Action,
		"needs a source":      linux.ReadLookup(linux.Packet{To: ip("10.0.0.3"), In: "eth1"}).Action,
	} {
		if _, err := r.Read(t.Context(), a); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s %s: got %v, want %q", a.Op, a.Params, err, says)
		}
	}
	equal(t, "drift", r.drift())
}

// Whatever an agent sends, an action that is taken is then in effect.
func FuzzAction(f *testing.F) {
	for _, c := range badActions {
		f.Add(c.op, []byte(c.params))
	}
	now := must.Get(simulatedLine(f).b.kernel.Snapshot(f.Context(), linux.Kinds()...))
	for _, o := range now.Objects(linux.KindLink, linux.KindAddress, linux.KindRoute, linux.KindRule) {
		f.Add(linux.Put(o).Op, []byte(linux.Put(o).Params))
	}
	f.Fuzz(func(t *testing.T, op string, params []byte) {
		a := icon.Action{Op: op, Params: params}
		once, err := now.After(a)
		if err != nil {
			return
		}
		once.Lookup(linux.Packet{To: ip("10.0.0.3")})
		if twice, err := once.After(a); err == nil {
			equal(t, "the second time", texts(once.Compare(twice)))
		}
	})
}

// alone is the companion of a router that has no other tool.
type alone struct{}

func (alone) Differences(context.Context) ([]linux.Difference, error) { return nil, nil }
func (alone) Accept(context.Context, ...string) error                 { return nil }

func TestARouteHasSoManyPaths(t *testing.T) {
	r := simulatedLine(t).b.open()
	for paths, fits := range map[int]bool{256: true, 257: false} {
		route := linux.Route{Destination: prefix("fd09::/64")}
		for i := range paths {
			route.Multipath = append(route.Multipath, linux.NextHop{Via: ip(fmt.Sprintf("fd23::1:%x", i))})
		}
		if _, err := r.Diff(t.Context(), linux.AddRoute(route)); (err == nil) != fits {
			t.Errorf("%d paths: %v", paths, err)
		}
	}
}

func TestABurstOfChangesIsCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := simulatedLine(t).b.open()
		for i := range 300 {
			r.do(linux.AddRoute(via(fmt.Sprintf("fd09:%x::/64", i), "fd23::3")))
		}
		if s := ask(r, linux.ReadState()); len(s.History) != 256 || len(s.Drift) != 300 {
			t.Errorf("the history has %d changes, and the drift %d", len(s.History), len(s.Drift))
		}
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		r.Run(ended, slog.Default()) // which stores what it has seen
		var logged []string
		for e, err := range r.events.Read(t.Context(), eventlog.Filter{Kind: "linux."}) {
			check(t, err)
			logged = append(logged, string(e.Body))
		}
		equal(t, "what follows 32 events", logged[32:], `{"more":268}`)
	})
}
