package linux_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/internal/must"
)

var seeds = flag.Int("seeds", 12, "how many random histories to try")

func oneOf[T any](r *rand.Rand, items ...T) T { return items[r.IntN(len(items))] }

// randomAction draws from few enough names that actions run into each other.
func randomAction(r *rand.Rand, now linux.Snapshot) icon.Action {
	link, v6 := oneOf(r, "eth1", "eth2"), r.IntN(2) == 0
	either := func(four, six []string) string {
		if v6 {
			return oneOf(r, six...)
		}
		return oneOf(r, four...)
	}
	host := func() netip.Addr {
		return ip(either([]string{"10.1.2.1", "10.2.3.3", "10.2.3.4", "10.9.0.9"}, []string{"fd12::1", "fd23::3", "fd23::4", "fd90::9"}))
	}
	destination := prefix(either([]string{"0.0.0.0/0", "10.0.0.0/24", "10.0.0.3/32"}, []string{"::/0", "fd00::/64", "fd00::3/128"}))
	switch r.IntN(12) {
	case 0, 1:
		return linux.SetLinkUp(link, r.IntN(3) > 0)
	case 2:
		return linux.SetMTU(link, oneOf(r, 1200, 1400, 1500, 9000))
	case 3:
		name := oneOf(r, linux.LinkForwarding4, linux.LinkForwarding6, linux.ReversePathFilter, linux.PromoteSecondaries, linux.KeepAddresses)
		return linux.SetSysctl(oneOf(r, name.On(link), name.On("all"), linux.DisableIPv6.On(link), linux.IgnoreEcho4), r.IntN(2))
	case 4, 5:
		subnet := map[string]string{"eth1": either([]string{"10.2.3.%d/24", "10.9.0.%d/24"}, []string{"fd23::%d/64", "fd90::%d/64"}),
			"eth2": either([]string{"10.1.2.%d/24", "10.8.0.%d/32"}, []string{"fd12::%d/64", "fd80::%d/128"})}[link]
		return linux.AddAddress(link, prefix(fmt.Sprintf(subnet, oneOf(r, 2, 7))))
	case 6, 7:
		return linux.Put(randomRoute(r, now, destination, link, host))
	case 8:
		return linux.Put(oneOf[linux.Object](r,
			linux.Rule{To: destination, IPv6: v6, Table: 100},
			linux.Rule{Priority: 200, From: netip.PrefixFrom(host(), 32).Masked(), Action: "blackhole"},
			linux.Rule{Priority: 300, IPv6: v6, In: link, Protocol: linux.TCP, Ports: linux.Ports{First: 80, Last: 80}, Action: "prohibit"},
			linux.Neighbour{Link: link, Address: host(), MAC: "02:00:00:00:00:99"},
			linux.Qdisc{Link: link, Type: "tbf", Rate: oneOf[uint64](r, 8e6, 8e7)}))
	case 9:
		return linux.Put(linux.Block(oneOf(r, linux.Input, linux.Forward), netip.Prefix{}, destination, oneOf(r, "", linux.ICMP, linux.TCP), 0))
	}
	return linux.Delete(oneOf(r, now.Objects(linux.KindAddress, linux.KindRoute, linux.KindNeighbour, linux.KindFilter, linux.KindQdisc)...))
}

func randomRoute(r *rand.Rand, now linux.Snapshot, destination netip.Prefix, link string, host func() netip.Addr) linux.Route {
	route := linux.Route{Destination: destination, Table: oneOf[linux.Table](r, 0, 0, 100), Metric: oneOf[uint32](r, 0, 0, 50), Origin: oneOf[linux.Origin](r, "", "static")}
	switch r.IntN(6) {
	case 0:
		route.Type = oneOf(r, linux.Blackhole, linux.Unreachable, linux.Prohibit, linux.Throw)
	case 1:
		route.Link = link
	case 2:
		if a, b := host(), host(); a != b {
			route.Multipath = []linux.NextHop{{Via: a}, {Via: b, Weight: 3}}
		}
	case 3:
		route.Via, route.Link, route.OnLink = host(), link, destination.Addr().Is4()
	default:
		route.Via = host()
		// The two kernels have different link-local addresses.
		if a := oneOf(r, now.Addresses...); a.Prefix.Addr().Is6() == route.Via.Is6() && !a.Automatic {
			route.Source = a.Prefix.Addr()
		}
	}
	return route
}

// The same random actions must make the same diffs on the real kernel and the
// simulated one, leave the same state and the same decisions, and be undone exactly.
func TestRandomActionsAgreeWithLinuxAndAreUndone(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(uint64(seed), 0))
			namespaces, _ := realLine(t)
			actual, simulated := namespaces.b.open(), simulatedLine(t).b.open()
			states := []linux.Snapshot{simulated.snapshot()}
			equal(t, "at the start", texts(states[0].Compare(actual.snapshot())))
			var diffs [][2]icon.Diff
			for len(diffs) < 30 {
				now := states[len(diffs)]
				a := randomAction(r, now)
				if _, err := now.After(a); err != nil {
					continue
				}
				d := must.Get(actual.Diff(t.Context(), a))
				if d.Impact.Irreversible {
					continue
				}
				t.Logf("%s %s", a.Op, a.Params)
				// Linux alone works out the side effects here, and the tool in the simulation.
				actual.do(a)
				actual.expect(d, icon.AsAfter)
				diffs, states = append(diffs, [2]icon.Diff{d, simulated.apply(a)}), append(states, simulated.snapshot())
				equal(t, "from the simulation to Linux", texts(simulated.snapshot().Compare(actual.snapshot())))
				compareLookups(t, actual)
			}
			for i, d := range slices.Backward(diffs) {
				t.Logf("undo %d: %q", i, objects(d[0]))
				for j, router := range []*router{actual, simulated} {
					router.undo(d[j])
					equal(t, "after the undo", texts(states[i].Compare(router.snapshot())))
				}
			}
			equal(t, "drift", texts(ask(actual, linux.ReadState()).Drift))
		})
	}
}

func compareLookups(t *testing.T, r *router) {
	t.Helper()
	now := r.snapshot()
	for _, p := range []linux.Packet{
		{To: ip("10.0.0.3")}, {To: ip("10.0.0.9")}, {To: ip("fd00::3")}, {To: ip("fd00::9")},
		{From: ip("10.0.0.1"), To: ip("10.0.0.3"), In: "eth2"},
		{From: ip("10.0.0.1"), To: ip("10.0.0.3"), In: "eth2", Protocol: linux.TCP, Port: 80},
		{From: ip("10.0.0.3"), To: ip("10.1.2.2"), In: "eth2"},
		{From: ip("10.2.3.3"), To: ip("10.0.0.1"), In: "eth1"},
		{From: ip("fd00::1"), To: ip("fd00::3"), In: "eth2"},
	} {
		model, kernel := now.Lookup(p), must.Get(r.kernel.Lookup(t.Context(), p))
		in, _ := now.Link(p.In)
		if p.In != "" && !in.Up || slices.Contains([]linux.Reason{linux.Filtered, linux.Ignored, linux.BadSource}, model.Drop) ||
			model.Drop == linux.NotForwarding && p.To.Is6() {
			continue // a route lookup does not see these
		}
		if !p.From.IsValid() && slices.ContainsFunc(now.Routes, func(r linux.Route) bool { return len(r.Multipath) > 0 && r.Destination.Contains(p.To) }) {
			continue // a hash picks the path, and with it the source
		}
		samePath := model.Drop != "" || model.Local || len(model.Route.Multipath) > 0 || model.Link == kernel.Link && model.Via == kernel.Via
		if (model.Drop == "") != (kernel.Drop == "") || model.Drop == "" && model.Local != kernel.Local || !samePath {
			t.Fatalf("%+v: the model has it %s, and Linux %s\n%v", p, model, kernel, now.Objects(linux.KindRoute, linux.KindRule))
		}
	}
}
