package plain

import (
	"net/netip"
	"testing"
)

func TestResponsesThatWaitAreBounded(t *testing.T) {
	for askers, want := range map[int]int{1: 1024, 5: 4096, 256: 4096} {
		// Askers that have a queue are being served already, so nothing is sent.
		n := &Network{outbox: outbox{queues: map[netip.AddrPort][][]byte{}}}
		asker := func(i int) netip.AddrPort { return netip.AddrPortFrom(netip.IPv6Loopback(), uint16(i)) }
		for i := range askers {
			n.outbox.queues[asker(i)] = nil
		}
		taken := 0
		for i := range 10_000 {
			if n.Respond(1, asker(i%askers), nil) == nil {
				taken++
			}
		}
		if taken != want {
			t.Errorf("%d responses wait for %d askers, want %d", taken, askers, want)
		}
	}
}
