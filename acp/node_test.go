package acp_test

import (
	"testing"
	"time"

	"github.com/tendril/tendril/grasp"
)

func TestRingFormsAtOnceAndCarriesEachClass(t *testing.T) {
	inMemory(t, func(t *testing.T, l *lab) {
		l.ring(5)
		if took := l.reach(); took > 100*time.Millisecond {
			t.Errorf("the ring took %v of fake time to form", took)
		}
		for _, class := range []grasp.Class{grasp.Normal, grasp.Urgent, grasp.Bulk} {
			s := l.dial(l.nodes[2], l.nodes[4], class)
			l.echo(s, 1<<20)
			if !s.Peer().Equal(l.nodes[4].keyring.Node().Certificate) {
				t.Errorf("the peer is %s", s.Peer().Subject)
			}
		}
		l.echo(l.dial(l.nodes[1], l.nodes[1], grasp.Normal), 1000)
	})
}
