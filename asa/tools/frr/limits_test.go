package frr_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/netip"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/tools/frr"
	"github.com/tendril/tendril/internal/accept"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/store"
	"github.com/tendril/tendril/internal/unixsocket"
)

// bgpd answers on a socket as the daemon does, and has no neighbours.
func bgpd(conn net.Conn, config string) {
	defer conn.Close()
	for commands := bufio.NewReader(conn); ; {
		command, err := commands.ReadString(0)
		if err != nil {
			return
		}
		if command == "show running-config\x00" {
			_, _ = io.WriteString(conn, config) // the next read fails too
		}
		_, _ = conn.Write(make([]byte, 4))
	}
}

func TestLimits(t *testing.T) {
	dir := t.TempDir()
	var config atomic.Pointer[string]
	announce := func(networks int) {
		var text strings.Builder
		text.WriteString("router bgp 1\n address-family ipv4 unicast\n")
		for i := range networks {
			fmt.Fprintf(&text, "  network 10.%d.%d.%d/32\n", i>>16, byte(i>>8), byte(i))
		}
		config.Store(new(text.String()))
	}
	announce(2000)
	listener := must.Get(unixsocket.Listen(filepath.Join(dir, "bgpd.vty"), 0o600))
	go func() {
		must.Do(accept.Each(t.Context(), listener, nil, func(conn net.Conn) { bgpd(conn, *config.Load()) }))
	}()
	db := must.Get(store.Open(filepath.Join(dir, "db")))
	defer db.Close()
	tool := must.Get(frr.Open(t.Context(), dir, db))
	expect := func(a icon.Action, statements, drift int, truncated bool) {
		t.Helper()
		var s frr.State
		must.Do(json.Unmarshal(must.Get(tool.Read(t.Context(), a)), &s))
		if len(s.Config) != statements || len(s.Drift) != drift || s.Truncated != truncated {
			t.Errorf("%s: %d statements, %d changes, truncated: %t", a.Params, len(s.Config), len(s.Drift), s.Truncated)
		}
	}
	expect(frr.ReadState(), 1+2000, 0, false)
	announce(5000)
	expect(frr.ReadState(), 1+2000, 2000, true)
	expect(frr.ReadStateToward(netip.MustParseAddr("10.0.19.0")), 1+1, 1, false)

	if _, err := tool.Diff(t.Context(), frr.Set(frr.Statement{Line: strings.Repeat("a", 16<<10)})); err == nil || !strings.Contains(err.Error(), "16384") {
		t.Errorf("long parameters: %v", err)
	}
	config.Store(new(strings.Repeat("!", 33<<20)))
	if _, err := tool.Read(t.Context(), frr.ReadState()); err == nil || !strings.Contains(err.Error(), "32 MiB") {
		t.Errorf("a long configuration: %v", err)
	}
}
