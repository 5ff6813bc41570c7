package acp_test

import (
	"errors"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tendril/tendril/acp"
	"github.com/tendril/tendril/acp/media"
	"github.com/tendril/tendril/acp/media/memnet"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/grasp/wire"
	"github.com/tendril/tendril/internal/must"
)

func (l *lab) renew(n *node) {
	old := n.keyring.Node()
	n.keyring.Renew(must.Get(pki.NewCredential(must.Get(l.authority.Renew(old.Certificate)), old.Key)), n.keyring.Agent())
}

func TestRevocationClosesChannelsAndStreams(t *testing.T) {
	inMemory(t, func(t *testing.T, l *lab) {
		l.line(3)
		r1, r2, r3 := l.nodes[0], l.nodes[1], l.nodes[2]
		s := l.dial(r1, r3, grasp.Normal)
		_, list, err := l.authority.Revoke("r3")
		if err != nil {
			t.Fatal(err)
		}

		// The far end acts for itself, even while the neighbour still forwards.
		must.Get(r1.keyring.Trust().SetRevocations(list))
		if _, err := s.Read(make([]byte, 1)); err == nil || !strings.Contains(err.Error(), "revoked") {
			t.Errorf("the open stream gave %v", err)
		}
		if _, err := r1.Dial(t.Context(), r3.Addr(), grasp.Normal); !errors.Is(err, pki.ErrRevoked) {
			t.Errorf("dialling the revoked node gave %v", err)
		}
		if _, err := r3.Dial(t.Context(), r1.Addr(), grasp.Normal); err == nil {
			t.Error("the revoked node could dial")
		}

		must.Get(r2.keyring.Trust().SetRevocations(list))
		for _, wait := range []time.Duration{time.Millisecond, time.Minute} {
			if time.Sleep(wait); len(r2.Links()) != 1 || len(r3.Links()) != 0 {
				t.Fatalf("after %v the revoked node still has a channel", wait)
			}
			r2.wantFirstTrouble(t, "r3 has been revoked")
			r3.wantFirstTrouble(t, "saying", "r3 has been revoked", "if this node was revoked")
		}
	})
}

func TestExpiryClosesAChannelUntilRenewal(t *testing.T) {
	inMemory(t, func(t *testing.T, l *lab) {
		a := l.add()
		if err := l.authority.SetNodeLifetime(10 * time.Minute); err != nil {
			t.Fatal(err)
		}
		b := l.add()
		l.connect(a, b)
		l.reach()
		time.Sleep(time.Until(b.keyring.Node().Certificate.NotAfter) + 10*time.Millisecond)
		a.wantFirstTrouble(t, "r2 expired", "clocks")
		b.wantFirstTrouble(t, "certificate", "expired")
		time.Sleep(time.Minute)
		l.renew(b)
		l.reach()
	})
}

// Two neighbours start together and renew together, over a slow wire.
func TestBothEndsAtOnceMakeOneChannel(t *testing.T) {
	for range 50 {
		inMemory(t, func(t *testing.T, l *lab) {
			if err := l.authority.SetNodeLifetime(time.Minute); err != nil {
				t.Fatal(err)
			}
			a, b := l.enrol(), l.enrol()
			l.connect(a, b).Set(memnet.Conditions{Delay: 100 * time.Millisecond})
			l.start(a)
			l.start(b)
			s := l.dial(a, b, grasp.Normal)
			for range 3 { // past the end of the first certificates
				time.Sleep(30 * time.Second)
				l.renew(a)
				l.renew(b)
				// Links are numbered from 1, so there has never been another.
				if first := []grasp.Link{1}; !slices.Equal(a.Links(), first) || !slices.Equal(b.Links(), first) {
					t.Fatalf("links %v and %v", a.Links(), b.Links())
				}
			}
			l.echo(s, 100)
			if !s.Peer().Equal(b.keyring.Node().Certificate) {
				t.Error("the stream does not know its peer's new certificate")
			}
		})
	}
}

func TestClockBehindAtBoot(t *testing.T) {
	// Each bubble starts at the same instant, so what this one issues two hours
	// in, even backdated, is early for the next.
	var issued []*pki.Keyring
	inMemory(t, func(*testing.T, *lab) {
		time.Sleep(2 * time.Hour)
		later := newLab(t)
		issued = append(issued, later.enrol().keyring, later.enrol().keyring)
	})
	inMemory(t, func(t *testing.T, l *lab) {
		start := issued[1].Node().Certificate.NotBefore
		time.Sleep(time.Until(start) - time.Minute)
		for _, k := range issued {
			n := l.enrol()
			n.keyring = pki.NewKeyring(pki.NewTrust("example.net", k.Trust().Anchor()), k.Node(), k.Agent())
			l.start(n)
		}
		l.connect(l.nodes...)
		time.Sleep(59 * time.Second)
		if len(l.nodes[1].Links()) > 0 {
			t.Fatal("a channel formed too early")
		}
		l.nodes[1].wantFirstTrouble(t, "clock", "not yet valid", start.Format(time.RFC3339), time.Now().UTC().Format(time.RFC3339))
		if took := l.reach(); took > 7*time.Second {
			t.Errorf("joining took %v", took)
		}
	})
}

func TestClonedIdentity(t *testing.T) {
	clone := func(l *lab, of *node) *node {
		return l.start(&node{name: of.name, keyring: of.keyring, host: l.net.NewHost()})
	}
	t.Run("as neighbours", func(t *testing.T) {
		inMemory(t, func(t *testing.T, l *lab) {
			l.line(2)
			twin := clone(l, l.nodes[1])
			l.connect(l.nodes[1], twin)
			time.Sleep(time.Second)
			wantSteady(t, time.Minute, l.nodes[0], l.nodes[1], twin)
			l.nodes[1].wantFirstTrouble(t, "same ACP address", "copied")
			twin.wantFirstTrouble(t, "same ACP address")
		})
	})
	t.Run("far apart", func(t *testing.T) {
		inMemory(t, func(t *testing.T, l *lab) {
			l.ring(7)
			l.connect(l.nodes[5], clone(l, l.nodes[2]))
			time.Sleep(time.Second)
			wantSteady(t, time.Minute, l.nodes...)
			l.nodes[0].wantFirstTrouble(t, "two nodes claim "+l.nodes[2].Addr().Addr().String(), "copied")
			l.reach(slices.Delete(slices.Clone(l.nodes), 2, 3)...)
		})
	})
}

// announce sends a DULL flood from a port that is no node's.
func announce(port media.Port, change func(*wire.Message)) {
	m := wire.Message{Type: wire.Flood, Initiator: port.Addr().Addr(), TTL: time.Minute, Flooded: []wire.Tagged{{
		Objective: wire.Objective{Name: "AN_ACP", Flags: wire.FlagSynchronization, LoopCount: 1, Value: must.Get(wire.ValueOf("QUIC"))},
		Locator:   wire.IPLocator(wire.UDP, port.Addr()),
	}}}
	change(&m)
	_ = port.Send(m.Append(nil), media.AllNeighbours())
	synctest.Wait()
}

func (l *lab) tap(w *memnet.Wire, heard func(netip.AddrPort, []byte)) media.Port {
	host := l.net.NewHost()
	host.Plug("tap", w)
	port := must.Get(host.Open(must.Get(host.Interfaces(func(string) bool { return true }))[0], heard))
	l.t.Cleanup(func() { port.Close() })
	return port
}

func TestAnnouncementFollowsTheRFC(t *testing.T) {
	inMemory(t, func(t *testing.T, l *lab) {
		n := l.add()
		var port media.Port
		port = l.tap(l.connect(n), func(from netip.AddrPort, msg []byte) {
			defer port.Close()
			m := must.Get(wire.Parse(msg))
			if o := m.Flooded[0].Objective; m.Type != wire.Flood || m.Initiator != from.Addr() || m.TTL != 210*time.Second ||
				o.Name != "AN_ACP" || o.Flags != 4 || o.LoopCount != 1 || m.Flooded[0].Locator != wire.IPLocator(wire.UDP, from) {
				t.Errorf("%s announced %s", from, m)
			}
		})
		_, _, _ = port.Receive(nil)
	})
}

func TestBadAnnouncementsAreIgnored(t *testing.T) {
	inMemory(t, func(t *testing.T, l *lab) {
		n := l.add()
		port := l.tap(l.connect(n), nil)
		synctest.Wait()
		elsewhere := netip.MustParseAddr("fe80::99")
		for name, change := range map[string]func(*wire.Message){
			"relayed":           func(m *wire.Message) { m.Flooded[0].Objective.LoopCount = 2 },
			"another initiator": func(m *wire.Message) { m.Initiator = elsewhere },
			"another locator":   func(m *wire.Message) { m.Flooded[0].Locator.Addr = elsewhere },
			"another objective": func(m *wire.Message) { m.Flooded[0].Objective.Name = "EX1" },
		} {
			if announce(port, change); len(n.Status().Neighbours) > 0 {
				t.Fatalf("%s: it was believed", name)
			}
		}
		announce(port, func(m *wire.Message) { m.Flooded[0].Objective.Value = must.Get(wire.ValueOf("IKEv2")) })
		n.wantFirstTrouble(t, "IKEv2", "IPsec")
		time.Sleep(211 * time.Second)
		n.wantFirstTrouble(t, "no neighbour is heard")
	})
}

func TestNoiseOnALANDisturbsNoChannel(t *testing.T) {
	inMemory(t, func(t *testing.T, l *lab) {
		a, b := l.add(), l.add()
		lan := l.connect(a, b)
		l.reach()
		noise := make([]byte, media.MaxDatagram)
		for i := range 300 {
			port := l.tap(lan, nil)
			announce(port, func(*wire.Message) {})
			_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(noise)
			_ = port.Send(noise, media.AllNeighbours())
			port.Close()
		}
		if got := len(a.Status().Neighbours); got != 256 {
			t.Errorf("the table has %d neighbours, want its limit", got)
		}
		c := l.add()
		c.host.Plug("eth1", lan)
		l.reach()
		l.eventually("both real neighbours have a channel", func() bool { return len(a.neighbours(acp.Up)) == 2 })
		if a.Links()[0] != 1 {
			t.Errorf("links: %v", a.Links())
		}
	})
}
