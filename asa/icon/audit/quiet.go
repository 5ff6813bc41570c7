package audit

import (
	"context"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/internal/fan"
	"github.com/tendril/tendril/internal/wait"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// This file spares a question to a large domain a call to every node. A node is
// quiet if its last word to the supervisor was that it has no unfinished task, it
// has sent no pressing event lately, and a route has led to it ever since. Such a
// node sends its next pressing event at once, so asking it would tell nothing.

const (
	// settle is how long after a pressing event a node may be gathering more.
	settle = 5 * gather
	// Every lookEvery, a supervisor looks at its routes and asks some nodes that it has no word of.
	lookEvery, asksPerLook = time.Second, 16
	// quietTimeout is how long a node waits to hear whom it need not ask.
	quietTimeout = 500 * time.Millisecond
)

const opQuiet = rpc.Op[struct{}, []string]("tendril-audit:quiet")

// pressing reports whether an event may change the answer to `audit why` or `queue`.
func pressing(e eventlog.Event) bool {
	return isOurChange(e) || isForeignChange(e) || strings.HasPrefix(string(e.Kind), kindTask)
}

func isOurChange(e eventlog.Event) bool {
	return e.Kind == icon.KindChanged || e.Kind == icon.KindRestored
}

func isForeignChange(e eventlog.Event) bool {
	return e.Kind == kindForeign || e.Kind == icon.KindDrifted
}

// A word is the last that a supervisor has heard from a node, all of whose events up to size it holds.
type word struct {
	size    uint64
	busy    bool
	pressed time.Time // when its last pressing event came
}

func (s *Service) crowded() bool { return len(s.cfg.Peers.Known()) > crowd }

func (s *Service) note(node string, w word) {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := s.words[node]
	if w.size < last.size { // it was overtaken
		w.size, w.busy = last.size, last.busy
	}
	if w.pressed.IsZero() {
		w.pressed = last.pressed
	}
	s.words[node] = w
}

func (s *Service) forget(node string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.words, node)
}

// Quiet returns the other nodes that the supervisor knows to have no unfinished
// task, and no change that it lacks. In a small domain, or without a supervisor,
// there are none.
func (s *Service) Quiet(ctx context.Context) (quiet []string) {
	if !s.crowded() {
		return nil
	}
	if s.supervises() {
		quiet, _ = s.survey()
		return quiet
	}
	if leader := s.cfg.Peers.Term().Supervisor; leader != "" {
		quiet, _ = call(ctx, s, opQuiet, leader, quietTimeout, struct{}{}) // then all are asked
	}
	return slices.DeleteFunc(quiet, func(node string) bool { return node == s.self })
}

func (s *Service) serveQuiet(ctx context.Context, caller rpc.Caller, _ struct{}) ([]string, error) {
	if caller.Kind != pki.Node || !s.supervises() {
		return nil, rpc.Errorf(rpc.Forbidden, "only a node asks which others are quiet, and only a supervisor")
	}
	return s.Quiet(ctx), nil
}

// survey returns the quiet nodes, and those to which a route leads but of which
// there is no word. It forgets the word of any other, since that may be unable to send.
func (s *Service) survey() (quiet, unheard []string) {
	members, routes := s.cfg.Peers.Members(), s.cfg.Routes()
	slices.SortFunc(routes, func(a, b netip.Prefix) int { return a.Addr().Compare(b.Addr()) })
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range members {
		_, routed := slices.BinarySearchFunc(routes, m.Address, func(route netip.Prefix, address netip.Addr) int {
			if route.Contains(address) {
				return 0
			}
			return route.Addr().Compare(address)
		})
		switch w, heard := s.words[m.Name]; {
		case m.Supervisor: // it can take over a task with no event
		case !routed:
			delete(s.words, m.Name)
		case !heard:
			unheard = append(unheard, m.Name)
		case !w.busy && time.Since(w.pressed) > settle:
			quiet = append(quiet, m.Name)
		}
	}
	return quiet, unheard
}

// watchNodes keeps a supervisor's knowledge of the quiet nodes true, until ctx ends.
func (s *Service) watchNodes(ctx context.Context) {
	for pause := lookEvery; wait.For(ctx, pause) == nil; {
		if pause = reviewEvery; !s.supervises() || !s.crowded() {
			continue
		}
		pause = lookEvery
		_, unheard := s.survey()
		rand.Shuffle(len(unheard), func(i, j int) { unheard[i], unheard[j] = unheard[j], unheard[i] }) // or those that never answer could be all that are asked
		fan.Limited(unheard[:min(len(unheard), asksPerLook)], asksPerLook, func(node string) Source { return s.hear(ctx, node) })
	}
}
