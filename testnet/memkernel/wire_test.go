package memkernel_test

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/testnet/memkernel"
)

// The tests of asa/tools/linux hold the routers to Linux. These are of the wires.

func host(i int) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, 0, byte(i + 1)}) }

func do(t *testing.T, k linux.Kernel, a icon.Action) {
	t.Helper()
	if err := linux.Do(t.Context(), k, a); err != nil {
		t.Fatal(err)
	}
}

// subnet wires routers together, and notes each later change of carrier.
func subnet(t *testing.T, size int) (routers []*memkernel.Kernel, wire *memkernel.Wire, carrier *[]string) {
	network := memkernel.New()
	var ports []memkernel.Port
	for i := range size {
		routers = append(routers, network.Add(fmt.Sprint("r", i)))
		ports = append(ports, routers[i].Port("eth1"))
	}
	wire, carrier = network.Wire(ports...), new([]string)
	for i, r := range routers {
		do(t, r, linux.AddAddress("eth1", netip.PrefixFrom(host(i), 24)))
	}
	network.Watch(func(p memkernel.Port, on bool) { *carrier = append(*carrier, fmt.Sprint(p.Kernel.Name(), " ", on)) })
	return routers, wire, carrier
}

func ping(t *testing.T, from linux.Kernel, p linux.Probe) linux.ProbeResult {
	t.Helper()
	result, err := from.Probe(t.Context(), p)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestCuts(t *testing.T) {
	for _, c := range []struct {
		name    string
		size    int
		silent  bool
		carrier []string
	}{
		{"a pair loses carrier at both ends", 2, false, []string{"r0 false", "r1 false", "r0 true", "r1 true"}},
		{"a silent cut keeps it", 2, true, nil},
		{"a switch loses one port", 3, false, []string{"r1 false", "r1 true"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				routers, wire, carrier := subnet(t, c.size)
				wire.Cut(c.silent, routers[1].Port("eth1"))
				for i := range c.size {
					if got := ping(t, routers[0], linux.Probe{To: host(i)}); (got.Received == 0) != (i == 1) {
						t.Errorf("r%d during the cut: %s", i, got)
					}
				}
				wire.Heal()
				if got := ping(t, routers[0], linux.Probe{To: host(1)}); got.Received != 1 {
					t.Errorf("once healed: %s", got)
				}
				if !slices.Equal(*carrier, c.carrier) {
					t.Errorf("carrier went %q, want %q", *carrier, c.carrier)
				}
			})
		})
	}
}

func TestLossAndDelayApplyEachWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		routers, wire, _ := subnet(t, 2)
		wire.Impair(0.3, 20*time.Millisecond)
		got := ping(t, routers[0], linux.Probe{To: host(1), Count: 100})
		if got.Received < 35 || got.Received > 63 || time.Duration(got.RTTs[0]).Round(time.Millisecond) != 40*time.Millisecond {
			t.Errorf("got %s, want about 49 in 40ms", got)
		}
	})
}

func TestALoopEndsInAnError(t *testing.T) {
	routers, _, _ := subnet(t, 3)
	for i, next := range []int{1, 2, 1} {
		do(t, routers[i], linux.SetSysctl(linux.Forwarding4, 1))
		do(t, routers[i], linux.AddRoute(linux.Route{Destination: netip.MustParsePrefix("0.0.0.0/0"), Via: host(next)}))
	}
	if got := ping(t, routers[0], linux.Probe{To: netip.MustParseAddr("10.9.9.9")}); got.Error != linux.Expired || got.Reporter != host(2) {
		t.Errorf("got %s", got)
	}
}
