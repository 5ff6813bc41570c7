package testnet_test

import (
	"bufio"
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/need"
	"github.com/tendril/tendril/testnet"
)

func eventually(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// sysfs returns a value of a node's eth1.
func sysfs(t *testing.T, lab *testnet.Namespaces, node, name string) string {
	t.Helper()
	text, err := lab.Output(t.Context(), node, "cat", "/sys/class/net/eth1/"+name)
	must.Do(err)
	return strings.TrimSpace(text)
}

func TestCarrier(t *testing.T) {
	need.Program(t, "cat")
	lab := inNamespaces(t, "line:2", testnet.Options{})
	want := func(carrier bool, nodes ...string) {
		t.Helper()
		for _, node := range nodes {
			// Reading carrier fails on an interface that is set down.
			eventually(t, "carrier changes on "+node, func() bool { return sysfs(t, lab, node, "carrier") == "1" == carrier })
		}
	}
	must.Do(lab.Cut(t.Context(), "r1", "r2"))
	want(false, "r1", "r2")
	must.Do(lab.Heal(t.Context(), "r1", "r2"))
	want(true, "r1", "r2")
	must.Do(lab.Configure(t.Context(), "r1", "ip link set eth1 down"))
	want(false, "r2")
	must.Do(lab.Configure(t.Context(), "r1", "ip link set eth1 up"))
	want(true, "r1", "r2")
}

func TestSilentCutStopsHardenedFramesToo(t *testing.T) {
	need.Program(t, "cat")
	lab := inNamespaces(t, "line:2", testnet.Options{})
	client, err := lab.Client("r2")
	must.Do(err)
	defer client.Close()
	must.Do(lab.Impair(t.Context(), "r1", "r2", testnet.Condition{Loss: 1}))
	before := sysfs(t, lab, "r2", "statistics/rx_packets")
	eventually(t, "r2 misses its hardened neighbour", func() bool {
		status, err := asa.ACPStatus.Call(t.Context(), client, struct{}{})
		must.Do(err)
		return status.Interfaces[0].Hardened && len(status.Routes) == 0 && status.Root == status.Address
	})
	if after, carrier := sysfs(t, lab, "r2", "statistics/rx_packets"), sysfs(t, lab, "r2", "carrier"); after != before || carrier != "1" {
		t.Errorf("frames received went from %s to %s, and carrier is %s", before, after, carrier)
	}
}

func TestLoss(t *testing.T) {
	lab := inNamespaces(t, "line:2", testnet.Options{})
	wantPing(t, lab.Lab, "r1", "10.0.0.2", true) // so that ARP is done
	must.Do(lab.Impair(t.Context(), "r1", "r2", testnet.Condition{Loss: 0.3}))
	var answered atomic.Int32
	var pings sync.WaitGroup
	for range 100 {
		pings.Go(func() {
			result, _ := lab.Ping(t.Context(), "r1", netip.MustParseAddr("10.0.0.2"))
			answered.Add(int32(result.Received))
		})
	}
	pings.Wait()
	if n := answered.Load(); n < 10 || n > 80 {
		t.Errorf("%d of 100 pings were answered, want about 49", n)
	}
}

func TestRateLimit(t *testing.T) {
	lab := inNamespaces(t, "line:2", testnet.Options{})
	must.Do(lab.Impair(t.Context(), "r1", "r2", testnet.Condition{Rate: 400_000}))
	start := time.Now()
	_, err := lab.Output(t.Context(), "r1", need.Program(t, "ping"), "-q", "-c5", "-l5", "-w60", "-s9000", "10.0.0.2")
	must.Do(err)
	// All but the first of the five wait their turn.
	if took, least := time.Since(start), 600*time.Millisecond; took < least {
		t.Errorf("45 kB crossed at 400kbit in %s, want at least %s", took, least)
	}
}

func TestConfigFilesAndDial(t *testing.T) {
	configs := map[string]string{}
	for node, port := range map[string]int{"": 7001, "r2": 7002} {
		configs[node] = filepath.Join(t.TempDir(), "config.yaml")
		must.Do(os.WriteFile(configs[node], fmt.Appendf(nil, "api: {listen: '127.0.0.1:%d'}", port), 0o600))
	}
	lab := inNamespaces(t, "line:2", testnet.Options{Configs: configs})
	for node, port := range map[string]uint16{"r1": 7001, "r2": 7002} {
		conn, err := lab.Dial(t.Context(), node, port)
		must.Do(err)
		fmt.Fprint(conn, "GET / HTTP/1.0\r\n\r\n")
		if line, err := bufio.NewReader(conn).ReadString('\n'); !strings.HasPrefix(line, "HTTP/1.0 400") {
			t.Errorf("%s answered plain HTTP with %q, %v", node, line, err)
		}
		conn.Close()
	}
	if _, err := lab.Dial(t.Context(), "r1", 7002); err == nil {
		t.Error("r1 listens on r2's port")
	}
}

func TestSignalSuspendsADaemon(t *testing.T) {
	lab := inNamespaces(t, "line:1", testnet.Options{})
	must.Do(lab.Signal(t.Context(), "r1", syscall.SIGSTOP))
	eventually(t, "r1 stops answering", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		defer cancel()
		return lab.Converge(ctx) != nil
	})
	must.Do(lab.Signal(t.Context(), "r1", syscall.SIGCONT))
	must.Do(lab.Converge(t.Context()))
}
