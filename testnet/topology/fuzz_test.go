package topology_test

import (
	"slices"
	"testing"

	"github.com/tendril/tendril/testnet/topology"
)

// FuzzParseCommand holds that no line of a lab file can run another program.
func FuzzParseCommand(f *testing.F) {
	for _, line := range []string{"ip addr add '10.0.0.1/24' dev \"eth1\"", "sysctl -w net.ipv4.ip_forward=1", "ip -6 link set eth1 netns 1"} {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		c, err := topology.ParseCommand(line)
		if err == nil && (c.Args[0] != "ip" && c.Args[0] != "sysctl" || slices.Contains(c.Args, "netns")) {
			t.Errorf("%q would run %q", line, c.Args)
		}
	})
}

func FuzzGenerate(f *testing.F) {
	for _, shape := range []string{"ring:3", "line:1+ospf", "grid:2x3+bgp", "CLOS:2x4"} {
		f.Add(shape)
	}
	f.Fuzz(func(t *testing.T, shape string) {
		if plan, err := topology.Generate(shape); err == nil && (plan.Check() != nil || len(plan.Islands()) != 1) {
			t.Errorf("%q is in %d parts: %v", shape, len(plan.Islands()), plan.Check())
		}
	})
}
