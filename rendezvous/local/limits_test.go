package local_test

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/grasp/grasptest"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/rendezvous/local"
)

// inMemory runs a test on fake time, with a socket on the first of two nodes.
func inMemory(t *testing.T, test func(t *testing.T, agent *local.Client, neighbour *grasp.Engine)) {
	synctest.Test(t, func(t *testing.T) {
		nodes := grasptest.Chain(t.Context(), 2)
		server := local.NewServer(nodes[0], nil)
		test(t, local.NewClientVia(func(context.Context) (net.Conn, error) {
			near, far := net.Pipe()
			go server.ServeConn(t.Context(), far)
			return buffered{near}, nil
		}), nodes[1])
	})
}

// buffered writes as a socket does, without waiting for the node to read.
type buffered struct{ net.Conn }

func (c buffered) Write(p []byte) (int, error) {
	go c.Conn.Write(bytes.Clone(p)) //nolint:errcheck // the node may hang up first
	return len(p), nil
}

func TestATTLOutOfRangeIsRefused(t *testing.T) {
	inMemory(t, func(t *testing.T, agent *local.Client, _ *grasp.Engine) {
		for ttl, want := range map[time.Duration]error{-time.Second: local.ErrBadRequest, 1193 * time.Hour: nil, 1194 * time.Hour: local.ErrBadRequest} {
			_, served := agent.Serve(t.Context(), local.Service{Objective: ex1, TTL: ttl})
			if flooded := agent.Flood(t.Context(), ttl, grasp.Announcement{Objective: ex1}); !errors.Is(served, want) || !errors.Is(flooded, want) {
				t.Errorf("a ttl of %v gave %v and %v", ttl, served, flooded)
			}
		}
	})
}

func TestConnectionsAreBounded(t *testing.T) {
	inMemory(t, func(t *testing.T, agent *local.Client, _ *grasp.Engine) {
		service := local.Service{Objective: ex1, Overlap: true}
		var last *local.Registration
		for range 2048 {
			last = must.Get(agent.Serve(t.Context(), service))
		}
		if _, err := agent.Serve(t.Context(), service); err == nil || !strings.Contains(err.Error(), "2048") {
			t.Errorf("one more gave %v", err)
		}
		last.Close()
		synctest.Wait()
		must.Get(agent.Serve(t.Context(), service))
	})
}

func TestARequestThatIsNotTakenEnds(t *testing.T) {
	inMemory(t, func(t *testing.T, agent *local.Client, neighbour *grasp.Engine) {
		must.Get(agent.Serve(t.Context(), local.Service{Objective: ex1, Negotiate: true}))
		at, start := must.Get(first(neighbour.Discover(t.Context(), ex1))).Locator, time.Now()
		_, err := neighbour.Negotiate(t.Context(), grasp.Objective{Name: ex1.Name, Timeout: time.Hour}, at, 1)
		if !errors.Is(err, grasp.ErrRefused) || time.Since(start) != time.Minute {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}

func first[T any](all iter.Seq2[T, error]) (item T, err error) {
	for item, err = range all {
		break
	}
	return item, err
}
