package testnet_test

import (
	"errors"
	"net/netip"
	"strings"
	"testing"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/internal/e2e"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/need"
	"github.com/tendril/tendril/testnet"
	"github.com/tendril/tendril/testnet/topology"
)

func TestMain(m *testing.M) { e2e.Main(m) }

func load(t *testing.T, source string) *topology.Topology {
	t.Helper()
	plan, err := topology.Load(source)
	must.Do(err)
	return plan
}

func inNamespaces(t *testing.T, source string, opts testnet.Options) *testnet.Namespaces {
	t.Helper()
	opts.Binary = e2e.Binary(t)
	lab, err := testnet.Up(t.Context(), load(t, source), opts)
	if errors.Is(err, testnet.ErrUnsupported) {
		need.Missing(t, err.Error())
	}
	must.Do(err)
	t.Cleanup(func() { must.Do(lab.Close()) })
	return lab
}

func inMemory(t *testing.T, source string, opts testnet.MemoryOptions) *testnet.Memory {
	t.Helper()
	lab, err := testnet.UpInMemory(t.Context(), load(t, source), opts)
	must.Do(err)
	t.Cleanup(func() { must.Do(lab.Close()) })
	return lab
}

// onBoth runs a test on each kind of lab.
func onBoth(t *testing.T, source string, test func(*testing.T, *testnet.Lab)) {
	t.Parallel()
	t.Run("namespaces", func(t *testing.T) { test(t, inNamespaces(t, source, testnet.Options{}).Lab) })
	t.Run("memory", func(t *testing.T) { test(t, inMemory(t, source, testnet.MemoryOptions{}).Lab) })
}

// wantPing allows a working path a few tries, for a busy machine and for ARP.
func wantPing(t *testing.T, lab *testnet.Lab, from, to string, want bool) {
	t.Helper()
	for try := 0; ; try++ {
		got, err := lab.Ping(t.Context(), from, netip.MustParseAddr(to))
		must.Do(err)
		if got.Received == 1 == want {
			return
		} else if !want || try == 10 {
			t.Fatalf("ping from %s to %s: %s", from, to, got)
		}
	}
}

// ask has one node's operator call another node across the ACP.
func ask(t *testing.T, lab *testnet.Lab, from, to string) error {
	t.Helper()
	client, err := lab.Client(from)
	must.Do(err)
	defer client.Close()
	_, err = a2u.NewClient(client).On(to).Capabilities(t.Context())
	return err
}

func TestNewLabWorksAtOnce(t *testing.T) {
	onBoth(t, "clos:2x3", func(t *testing.T, lab *testnet.Lab) {
		state, err := lab.State(t.Context())
		must.Do(err)
		for _, from := range state.Nodes {
			for _, to := range state.Nodes {
				must.Do(ask(t, lab, from.Name, to.Name))
				wantPing(t, lab, from.Name, to.Address.String(), true)
			}
		}
	})
}

func TestBridgesMakeOneLAN(t *testing.T) {
	onBoth(t, "testdata/lan.clab.yml", func(t *testing.T, lab *testnet.Lab) {
		must.Do(ask(t, lab, "a", "c"))
		wantPing(t, lab, "a", "2001:db8::3", true)
		must.Do(lab.Cut(t.Context(), "a", "left"))
		wantPing(t, lab, "a", "192.0.2.3", false)
		wantPing(t, lab, "b", "192.0.2.3", true)
		must.Do(lab.Converge(t.Context()))
		if err := lab.Kill(t.Context(), "left"); err == nil || !strings.Contains(err.Error(), "is a bridge") {
			t.Errorf("killing a bridge: %v", err)
		}
	})
}

func TestACPRoutesRoundACutThatBreaksTheDataPlane(t *testing.T) {
	onBoth(t, "ring:4", func(t *testing.T, lab *testnet.Lab) {
		for _, cut := range []testnet.Condition{{Cut: true}, {Loss: 1}} {
			must.Do(lab.Impair(t.Context(), "r1", "r2", cut))
			wantPing(t, lab, "r1", "10.0.0.2", false)
			must.Do(lab.Converge(t.Context()))
			must.Do(ask(t, lab, "r1", "r2"))
			must.Do(lab.Heal(t.Context(), "r2", "r1"))
			wantPing(t, lab, "r1", "10.0.0.2", true)
			must.Do(lab.Converge(t.Context()))
		}
	})
}

func TestKilledNodeKeepsItsRouterAndItsTasks(t *testing.T) {
	onBoth(t, "line:3", func(t *testing.T, lab *testnet.Lab) {
		client, err := lab.Client("r2")
		must.Do(err)
		defer client.Close()
		out, err := a2u.NewClient(client).Submit(t.Context(), a2u.SubmitInput{Intent: a2u.Goal(a2u.Query, "interfaces")})
		must.Do(err)

		must.Do(lab.Kill(t.Context(), "r2"))
		if ask(t, lab, "r2", "r2") == nil {
			t.Error("r2 still answers")
		}
		wantPing(t, lab, "r1", "10.0.0.3", true)

		must.Do(lab.Restart(t.Context(), "r2"))
		must.Do(lab.Converge(t.Context()))
		must.Do(ask(t, lab, "r1", "r3"))
		if task, err := a2u.NewClient(client).Wait(t.Context(), out.TaskID); err != nil || task.State != a2u.Completed {
			t.Errorf("after the restart the task is %s, %v", task.State, err)
		}
	})
}

func TestConfigure(t *testing.T) {
	onBoth(t, "line:3", func(t *testing.T, lab *testnet.Lab) {
		for _, fault := range [][2]string{
			{"ip route del 10.0.0.3", "ip r a 10.0.0.3/32 via 10.1.2.2 dev eth2 metric 5"},
			{"ip route add blackhole 10.0.0.3 metric 1", "ip route delete blackhole 10.0.0.3/32 metric 1"},
			{"sysctl -w net.ipv4.ip_forward=0", "sysctl net.ipv4.ip_forward=1"},
			{"ip link set eth2 down", "ip link set dev eth2 up mtu 1500"},
		} {
			must.Do(lab.Configure(t.Context(), "r2", fault[0]))
			wantPing(t, lab, "r1", "10.0.0.3", false)
			must.Do(lab.Converge(t.Context()))
			must.Do(lab.Configure(t.Context(), "r2", fault[1]))
			must.Do(lab.Configure(t.Context(), "r2", "ip route replace default via 10.1.2.2"))
			wantPing(t, lab, "r1", "10.0.0.3", true)
			must.Do(lab.Configure(t.Context(), "r2", "ip route del default"))
		}
		for line, want := range map[string]string{
			"touch file":                          "only ip address",
			"ip route add 10.9.0.0/16 table 7":    "needs the ip program",
			"ip address add 10.9.0.1/24 dev eth7": "eth7",
		} {
			if err := lab.Configure(t.Context(), "r2", line); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want %q", line, err, want)
			}
		}
	})
}
