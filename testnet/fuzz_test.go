package testnet

import (
	"strconv"
	"strings"
	"testing"

	"github.com/tendril/tendril/testnet/memkernel"
	"github.com/tendril/tendril/testnet/topology"
)

// FuzzConfigure holds that a line is carried out or refused by name.
func FuzzConfigure(f *testing.F) {
	for _, line := range []string{
		"ip a add 192.0.2.1/24 dev lo", "ip -6 route replace blackhole default metric 5", "ip r del 10.0.0.0/8 via 192.0.2.2 dev lo src 192.0.2.1",
		"ip link set dev lo up mtu 1400", "sysctl -w net.ipv4.ip_forward=1",
	} {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		command, err := topology.ParseCommand(line)
		if err != nil {
			return
		}
		err = configure(command, doOn(t.Context(), memkernel.New().Add("r1")))
		if err != nil && !strings.HasPrefix(err.Error(), strconv.Quote(command.String())) {
			t.Errorf("%q does not name the line", err)
		}
	})
}
