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
