package frr_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/tools/frr"
	"github.com/tendril/tendril/internal/e2e"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/need"
	"github.com/tendril/tendril/internal/store"
	"github.com/tendril/tendril/testnet"
	"github.com/tendril/tendril/testnet/topology"
)

func TestMain(m *testing.M) { e2e.Main(m) }

const password = "hunter2"

// router is the tool for r1 of a pair that has BGP, with a password, and OSPF.
type router struct {
	*frr.Tool
	lab *testnet.Namespaces
}

func newRouter(t *testing.T) router {
	need.Program(t, "vtysh")
	plan := must.Get(topology.Generate("line:2+bgp"))
	for i := range plan.Nodes {
		plan.Nodes[i].FRR += fmt.Sprintf(` neighbor 10.1.1.%d password %s
 neighbor 10.1.1.9 remote-as 9
exit
ip prefix-list P seq 5 permit any
interface eth1
 ip ospf authentication-key %[2]s
 ipv6 ospf6 area 0
exit
router ospf
 network 10.1.1.0/30 area 0
exit
router ospf6
`, 2-i, password)
	}
	lab, err := testnet.Up(t.Context(), plan, testnet.Options{Binary: e2e.Binary(t)})
	if errors.Is(err, testnet.ErrUnsupported) {
		need.Missing(t, "namespaces")
	}
	must.Do(err)
	t.Cleanup(func() { lab.Close() })
	db := must.Get(store.Open(filepath.Join(t.TempDir(), "db")))
	t.Cleanup(func() { db.Close() })
	return router{must.Get(frr.Open(t.Context(), filepath.Join(lab.StateDir("r1"), asa.FRRDir), db)), lab}
}

// config is what FRR's own vtysh shows.
func (r router) config(t *testing.T) string {
	return must.Get(r.lab.Output(t.Context(), "r1", "vtysh", "-c", "show running-config"))
}

func (r router) state(t *testing.T) (s frr.State) {
	data := must.Get(r.Read(t.Context(), frr.ReadState()))
	if err := json.Unmarshal(data, &s); err != nil || strings.Contains(string(data), password) {
		t.Fatalf("%s: %v", data, err)
	}
	return s
}

func bgp(line string) frr.Statement { return frr.Statement{Under: frr.UnderBGP, Line: line} }
func family(line string) frr.Statement {
	return frr.Statement{Under: frr.UnderFamily(false), Line: line}
}
func link(line string) frr.Statement {
	return frr.Statement{Under: frr.UnderInterface("eth1"), Line: line}
}

func TestRealDaemons(t *testing.T) {
	r := newRouter(t)
	t.Run("risk follows what is up", r.riskFollowsWhatIsUp)
	t.Run("each change is undone exactly", r.changesAreUndoneExactly)
	t.Run("what cannot be undone is not done", r.irreversibleChangesAreRefused)
	t.Run("undoing a repair brings the drift back", r.undoBringsDriftBack)
	t.Run("a daemon that awaits its configuration is not judged", r.emptyDaemonIsNotJudged)
}

func (r router) riskFollowsWhatIsUp(t *testing.T) {
	ctx := t.Context()
	must.Do(r.Check(ctx, frr.CheckUp(frr.Session{Protocol: frr.BGP, Peer: "10.1.1.2"})))
	for _, c := range []struct {
		action icon.Action
		least  icon.Risk
		most   icon.Risk
	}{
		{frr.Set(bgp("neighbor 10.1.1.9 remote-as 10")), icon.Low, icon.Low},
		{frr.Set(family("network 192.0.2.0/24")), icon.Medium, icon.Medium},
		{frr.Set(bgp("neighbor 10.1.1.2 shutdown")), icon.Medium, icon.High}, // High until OSPF is up
		{frr.Delete(family("network 10.0.0.1/32")), icon.High, icon.High},
		{frr.Set(frr.Statement{Line: "ip route 10.0.0.2/32 blackhole"}), icon.High, icon.High},
	} {
		risk := icon.ReviewedStep{Impact: must.Get(r.Diff(ctx, c.action)).Impact}.InherentRisk()
		if risk.Level() < c.least.Level() || risk.Level() > c.most.Level() {
			t.Errorf("%s %s is rated %s", c.action.Op, c.action.Params, risk)
		}
	}
}

func (r router) changesAreUndoneExactly(t *testing.T) {
	ctx, original := t.Context(), r.config(t)
	for _, a := range []icon.Action{
		frr.Set(frr.Statement{Line: "router bgp 64999"}),
		frr.Set(frr.Statement{Line: "ip route 192.0.2.0/24 10.1.1.2"}),
		frr.Set(frr.Statement{Line: "ip prefix-list P seq 5 deny 10.0.0.0/8 le 32"}),
		frr.Set(frr.Statement{Under: "router ospf", Line: "network 10.1.1.0/30 area 0.0.0.7"}),
		frr.Set(frr.Statement{Under: "router ospf6", Line: "redistribute connected"}),
		frr.Set(frr.Statement{Under: frr.UnderFamily(true), Line: "network 2001:db8::/32"}),
		frr.Set(bgp("neighbor 10.1.1.2 remote-as 7")), frr.Set(bgp("neighbor 10.1.1.2 shutdown")), frr.Set(bgp("bgp shutdown")),
		frr.Set(bgp("bgp ebgp-requires-policy")), frr.Set(bgp("neighbor 10.1.1.2 update-source lo")), frr.Delete(bgp("neighbor 10.1.1.9 remote-as 9")),
		frr.Delete(family("network 10.0.0.1/32")), frr.Delete(family("neighbor 10.1.1.2 activate")), frr.Set(family("neighbor 10.1.1.2 prefix-list P out")),
		frr.Set(link("ip ospf passive")), frr.Set(link("ip ospf cost 65535")), frr.Set(link("ip ospf hello-interval 2")), frr.Set(link("ip ospf network point-to-point")),
		frr.Set(link("ipv6 ospf6 area 3")), frr.Set(link("ipv6 ospf6 cost 65535")), frr.Set(link("ipv6 ospf6 dead-interval 9")), frr.Set(link("ipv6 ospf6 passive")),
	} {
		d := must.Get(r.Diff(ctx, a))
		stands := func(want icon.Standing) bool { return slices.Equal(must.Get(r.Verify(ctx, d)), []icon.Standing{want}) }
		if err := r.Apply(ctx, d); err != nil || !stands(icon.AsAfter) || strings.Count(r.config(t), password) != 2 {
			t.Errorf("%s %s: %v\n%s", a.Op, a.Params, err, r.config(t))
			continue
		}
		if again := must.Get(r.Diff(ctx, a)); len(again.Changes) > 0 || strings.Contains(string(must.Get(json.Marshal(d))), password) {
			t.Errorf("%s: the diff is %v, and then %v", a.Params, d, again)
		}
		if err := r.Undo(ctx, d); err != nil || !stands(icon.AsBefore) || r.config(t) != original {
			t.Fatalf("undo of %s: %v\n%s\nwant\n%s", a.Params, err, r.config(t), original)
		}
	}
}

func (r router) irreversibleChangesAreRefused(t *testing.T) {
	ctx, original := t.Context(), r.config(t)
	for says, a := range map[string]icon.Action{
		"would also remove": frr.Delete(bgp("neighbor 10.1.1.2 remote-as 65002")),
		"it is a default":   frr.Set(link("ip ospf hello-interval 10")),
		"ospfd refuses":     frr.Set(link("ip ospf area 1")),
		"bgpd refuses":      frr.Set(frr.Statement{Line: "router bgp 9999999999"}),
	} {
		if err := r.Apply(ctx, must.Get(r.Diff(ctx, a))); err == nil || !strings.Contains(err.Error(), says) || r.config(t) != original {
			t.Errorf("%s: %v\n%s", a.Params, err, r.config(t))
		}
	}
}

func (r router) undoBringsDriftBack(t *testing.T) {
	ctx := t.Context()
	must.Get(r.lab.Output(ctx, "r1", "vtysh", "-c", "configure", "-c", "router bgp", "-c", "neighbor 10.1.1.9 remote-as 8"))
	drift := r.state(t).Drift
	if len(drift) != 1 {
		t.Fatal(drift)
	}
	d := must.Get(r.Diff(ctx, drift[0].Inverse().Action()))
	if err := errors.Join(r.Apply(ctx, d), r.Commit(ctx, d), r.Commit(ctx, d)); err != nil || len(r.state(t).Drift) > 0 {
		t.Fatal(err, r.state(t).Drift)
	}
	if err := errors.Join(r.Undo(ctx, d), r.Retract(ctx, d)); err != nil || len(r.state(t).Drift) != 1 {
		t.Fatal(err, r.state(t).Drift)
	}
	key := drift[0].After.Key()
	if listed := must.Get(r.lab.Output(ctx, "r1", "tendril", "drift", "accept", key)); !strings.Contains(listed, "remote-as") {
		t.Error(listed)
	}
	if listed := must.Get(r.lab.Output(ctx, "r1", "tendril", "drift")); strings.Contains(listed, key) {
		t.Error(listed)
	}
}

// Or the gate would take it for someone's change, and propose a repair that must fail.
func (r router) emptyDaemonIsNotJudged(t *testing.T) {
	ctx := t.Context()
	d := must.Get(r.Diff(ctx, frr.Set(bgp("neighbor 10.1.1.2 remote-as 7"))))
	must.Get(r.lab.Output(ctx, "r1", "vtysh", "-c", "configure", "-c", "no router bgp"))
	if standings, err := r.Verify(ctx, d); err == nil || !strings.Contains(err.Error(), `no "router bgp"`) {
		t.Errorf("it stands as %v, %v", standings, err)
	}
}
