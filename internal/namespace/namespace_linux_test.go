package namespace_test

import (
	"net"
	"strings"
	"testing"

	"github.com/tendril/tendril/internal/namespace/nstest"
)

func TestMain(m *testing.M) { nstest.Main(m) }

func TestSocketsStayWhereTheyWereOpened(t *testing.T) {
	self, other := nstest.Self(t), nstest.New(t)
	nstest.Veth(self, "eth1", other, "eth2")
	self.Address("eth1", "10.0.0.1/24")
	other.Address("eth2", "10.0.0.2/24")

	var listener net.Listener
	err := other.Do(func() (err error) {
		listener, err = net.Listen("tcp", "10.0.0.2:80")
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	conn, err := net.Dial("tcp", "10.0.0.2:80")
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if from := conn.LocalAddr().String(); !strings.HasPrefix(from, "10.0.0.1:") {
		t.Errorf("connected from %s, want 10.0.0.1", from)
	}
}

func TestSysctlStaysInside(t *testing.T) {
	a, b := nstest.New(t), nstest.New(t)
	a.Sysctl("net.ipv4.ip_default_ttl", "17")
	const file = "/proc/sys/net/ipv4/ip_default_ttl"
	if inA, inB := a.Run("cat", file), b.Run("cat", file); inA != "17\n" || inB != "64\n" {
		t.Errorf("the two namespaces have %q and %q, want 17 and 64", inA, inB)
	}
	for _, key := range []string{"kernel.no_such_key", "net.//.kernel.no_such_key"} {
		if err := a.Net.Sysctl(key, "1"); err == nil || !strings.Contains(err.Error(), "only net.*") {
			t.Errorf("Sysctl(%q) = %v, want a refusal", key, err)
		}
	}
}
