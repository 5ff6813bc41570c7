package frr

import (
	"strings"
	"testing"
)

// FuzzRunningConfig holds that no statement spans lines, which would be a second command when it is put back.
func FuzzRunningConfig(f *testing.F) {
	f.Add("frr version 10\n!\ninterface eth1\n ip ospf area 0\nexit\nrouter bgp 65001\n neighbor 10.0.0.2 password x\n address-family ipv4 unicast\n  network 10.0.0.0/8\n exit-address-family\n")
	f.Fuzz(func(t *testing.T, text string) {
		config := parse(text)
		for _, s := range config.hidden() {
			if strings.Contains(s.String()+s.Key()+s.Peer()+s.Prefix().String(), "\n") {
				t.Errorf("%q has two lines", s)
			}
		}
		if changes := config.compare(config); len(changes) > 0 {
			t.Errorf("it differs from itself: %v", changes)
		}
	})
}
