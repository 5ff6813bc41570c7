package linux_test

import (
	"testing"

	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/internal/namespace/nstest"
)

func TestMain(m *testing.M) { nstest.Main(m) }

func openIn(t testing.TB, n *nstest.Net) (k *linux.Netlink) {
	t.Helper()
	// A new namespace takes its IPv4 settings from the host's.
	for _, link := range []string{"all", "default", "lo"} {
		for _, setting := range []linux.LinkSetting{linux.LinkForwarding4, linux.ReversePathFilter, linux.PromoteSecondaries} {
			n.Sysctl(setting.On(link), "0")
		}
	}
	check(t, n.Do(func() (err error) {
		k, err = linux.OpenNetlink()
		return err
	}))
	t.Cleanup(func() { check(t, k.Close()) })
	return k
}

// realLine also returns the namespace of the middle router.
func realLine(t testing.TB) (line, *nstest.Net) {
	t.Helper()
	a, b, c := nstest.New(t), nstest.New(t), nstest.New(t)
	ka, kb, kc := openIn(t, a), openIn(t, b), openIn(t, c)
	nstest.Veth(a, "eth1", b, "eth2")
	nstest.Veth(b, "eth1", c, "eth2")
	return configure(t, ka, kb, kc), b
}
