package grasp_test

import (
	"context"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/grasp/wire"
)

func TestFullCachesDropWhatWasWrittenFirst(t *testing.T) {
	inLab(t, func(l *lab) {
		n := l.node(grasp.Options{})
		p := l.puppet(n)
		l.puppet(n) // so that discoveries are relayed
		p.say(p.discovery(1, 2))
		for port := range uint16(5000) {
			at := wire.IPLocator(wire.TCP, netip.AddrPortFrom(p.addr(), port))
			flood := p.flood(uint32(port)+2, 1, 0)
			flood.Flooded[0].Locator = at
			p.say(flood)
			p.say(wire.Message{Type: wire.Response, Session: 1, Initiator: p.addr(), Locators: []grasp.Locator{at}})
		}
		floods, found := n.Floods(ex1.Name), n.Cached(ex1.Name)
		if len(floods) != 4096 || len(found) != 4096 || floods[0].Locator.Port != 5000-4096 || found[0].Locator != floods[0].Locator {
			l.Errorf("holds %d floods and %d responders", len(floods), len(found))
		}
	})
}

func TestSessionsOfAllPeersAreBounded(t *testing.T) {
	inLab(t, func(l *lab) {
		n := l.node(grasp.Options{})
		l.serve(n, grasp.Service{Objective: ex1, Negotiate: func(ctx context.Context, _ *grasp.Negotiation) { <-ctx.Done() }})
		for peer := range uint32(10) {
			p := l.puppet(n)
			for id := range uint32(1000) {
				p.dial().send(request(wire.RequestNegotiation, 1000*peer+id))
			}
			synctest.Wait()
		}
		if got := n.Stats().Sessions; got != 8192 {
			l.Errorf("%d sessions are open", got)
		}
	})
}

func TestALateResponseIsNotPassedBack(t *testing.T) {
	inLab(t, func(l *lab) {
		relay := l.node(grasp.Options{})
		asker, far := l.puppet(relay), l.puppet(relay)
		asker.say(asker.discovery(1, 2))
		for i, want := range []int{1, 0} {
			time.Sleep([]time.Duration{30*time.Second - 1, time.Minute}[i])
			far.say(wire.Message{Type: wire.Response, Session: 1, Initiator: asker.addr(), Locators: []grasp.Locator{far.net.Locator()}})
			if got := len(asker.heard()); got != want {
				l.Errorf("%d responses came back, want %d", got, want)
			}
		}
	})
}
