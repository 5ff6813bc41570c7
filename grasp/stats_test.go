package grasp_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/grasp/wire"
)

func TestStatsCountMessagesByType(t *testing.T) {
	inLab(t, func(l *lab) {
		n := l.node(grasp.Options{FloodRate: 2})
		p := l.puppet(n)
		l.puppet(n)
		for session := range uint32(5) {
			p.say(p.flood(session+1, 3, time.Second))
		}
		p.dial().sendBytes([]byte{0x82, 0x03, 0x01}) // a request with no objective
		synctest.Wait()
		s := n.Stats()
		if s.Received[wire.Flood] != 5 || s.Sent[wire.Flood] != 2 || s.Throttled != 3 || s.Malformed != 1 || s.Sent[wire.Invalid] != 1 {
			t.Errorf("after five floods at a limit of two, and one bad request: %+v", s)
		}
	})
}
