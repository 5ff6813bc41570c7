package acp_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/tendril/tendril/acp"
	"github.com/tendril/tendril/acp/media/memnet"
	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/internal/must"
)

func TestStreamPastTheLimitIsRefusedAtOnce(t *testing.T) {
	inMemory(t, func(t *testing.T, l *lab) {
		l.line(2)
		a, b := l.nodes[0], l.nodes[1]
		var last grasp.Stream
		for range 1024 {
			last = l.dial(a, b, grasp.Normal)
		}
		began := time.Now()
		if _, err := a.Dial(t.Context(), b.Addr(), grasp.Normal); err == nil || !strings.Contains(err.Error(), "streams") || time.Since(began) > 0 {
			t.Errorf("after %v, one more gave %v", time.Since(began), err)
		}
		l.echo(l.dial(a, b, grasp.Urgent), 100)
		last.Close()
		time.Sleep(time.Second)
		l.echo(l.dial(a, b, grasp.Normal), 100)
	})
}

func TestSilenceEndsAChannelAndThenItsStreams(t *testing.T) {
	inMemory(t, func(t *testing.T, l *lab) {
		wires := l.line(2)
		a := l.nodes[0]
		s := l.dial(a, l.nodes[1], grasp.Normal)
		wires[0].Set(memnet.Conditions{Silent: true})
		began := time.Now()
		l.eventually("the channel closes", func() bool { return a.Status().Closed > 0 })
		if took := time.Since(began); took < 7*time.Second || took > 13*time.Second {
			t.Errorf("the channel lasted %v", took)
		}
		_, err := s.Read(make([]byte, 1))
		if took := time.Since(began); err == nil || took < 29*time.Second || took > 46*time.Second {
			t.Errorf("after %v the stream gave %v", took, err)
		}
	})
}

func TestProxyCarriesOnlySoManyPledgesForOnlySoLong(t *testing.T) {
	inMemory(t, func(t *testing.T, l *lab) {
		member, pledge := l.add(), &node{host: l.net.NewHost()}
		l.connect(member, l.start(pledge))
		defer member.ListenJoin().Close()
		var proxy acp.Proxy
		for proxy = range pledge.Proxies(t.Context()) {
			break
		}
		for range 32 {
			must.Get(proxy.Dial(t.Context()))
		}
		if _, err := proxy.Dial(t.Context()); err == nil || !strings.Contains(err.Error(), "busy") {
			t.Errorf("one more gave %v", err)
		}
		time.Sleep(time.Minute + time.Second)
		must.Get(proxy.Dial(t.Context()))
	})
}

func TestPacketsGoOnlySoManyHops(t *testing.T) {
	inMemory(t, func(t *testing.T, l *lab) {
		l.line(257)
		l.reach(l.nodes[0], l.nodes[255])
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := l.nodes[0].Ping(ctx, l.nodes[256].Addr().Addr()); err == nil {
			t.Error("a packet went 256 hops")
		}
	})
}
