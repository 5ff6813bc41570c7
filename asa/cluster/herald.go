// Package cluster tells every node which of a domain's supervisors leads (ICON CTL-15).
//
// The leader floods its term by GRASP. Any member could forge a flood, so a node
// takes it as a hint only, and asks the supervisor named, whose certificate it
// checks. It then follows that term, and never again an earlier one.
package cluster

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/internal/shared"
	"github.com/tendril/tendril/internal/statedir"
	"github.com/tendril/tendril/internal/wait"
	"github.com/tendril/tendril/rendezvous"
	"github.com/tendril/tendril/rendezvous/rpc"
)

const (
	objectiveLeader = rendezvous.Own + "leader"
	termFile        = "term.json"

	// The pause between floods grows from the first to the last.
	firstPause = 50 * time.Millisecond
	lastPause  = time.Second
	askTimeout = time.Second
)

const opTerm = rpc.Urgent[struct{}, proclamation]("tendril-cluster:term")

// A hint is what the leader floods.
type hint struct {
	_           struct{} `cbor:",toarray"`
	Leader      string
	Term        uint64
	Supervisors []string
}

// A proclamation is a supervisor's own word. Its term is zero unless it leads.
type proclamation struct {
	Term        uint64
	Supervisors []pki.Member
}

// Config holds the parts of a node that a [Herald] needs.
type Config struct {
	Dir    *statedir.Dir
	Engine *grasp.Engine // on the ACP
	Peers  *rpc.Peers
	Mux    *rpc.Mux
	Logger *slog.Logger
	// Election is nil on a node that never leads. Unfit is why, if it is a supervisor.
	Election *shared.Election
	Unfit    error
}

// A Herald keeps a node's [rpc.Peers.Supervisor] current, and on the leader announces the term.
type Herald struct {
	c      Config
	saving sync.Mutex
	heard  atomic.Pointer[time.Time] // when the leader last flooded, or the node started
}

// New recalls the latest term and registers the node's operations. Call [Herald.Run] next.
func New(c Config) *Herald {
	h := &Herald{c: c}
	h.heard.Store(new(time.Now()))
	var last rpc.Term
	if err := c.Dir.ReadJSON(termFile, &last); err != nil {
		c.Logger.Warn("the leading supervisor will be learnt again", "error", err)
	}
	c.Peers.Follow(last)
	opTerm.Handle(c.Mux, h.proclaim)
	OpStatus.Handle(c.Mux, h.status)
	c.Election.Assign(shared.Duty{Serve: h.announce})
	return h
}

func (h *Herald) follow(t rpc.Term) {
	h.saving.Lock()
	defer h.saving.Unlock()
	if !h.c.Peers.Follow(t) {
		return
	}
	h.heard.Store(new(time.Now()))
	h.c.Logger.Info("following a supervisor", "name", t.Supervisor, "term", t.Number)
	if err := h.c.Dir.WriteJSON(termFile, t); err != nil {
		h.c.Logger.Error("cannot save the term", "error", err)
	}
}

func (h *Herald) announce(t *shared.Term) {
	peers, number := h.c.Peers, t.Number
	if !h.c.Election.Contested() {
		if number = peers.Term().Number; number == 0 {
			return // it has always been alone, and every node knows it
		}
		number = shared.NextTerm(number)
	}
	h.follow(rpc.Term{Supervisor: peers.Self(), Number: number})
	everywhere := grasp.Objective{Name: objectiveLeader, LoopCount: 255}
	for pause := time.Duration(0); wait.For(t.Context(), pause) == nil; pause = min(max(pause+pause/4, firstPause), lastPause) {
		news := hint{Leader: peers.Self(), Term: number, Supervisors: peers.Supervisors()}
		if err := h.c.Engine.Flood(2*lastPause, grasp.Announcement{Objective: everywhere, Value: news}); err != nil {
			h.c.Logger.Debug("cannot announce the term", "error", err)
		}
	}
}

func (h *Herald) proclaim(_ context.Context, caller rpc.Caller, _ struct{}) (p proclamation, err error) {
	if caller.Kind != pki.Node {
		return p, rpc.Errorf(rpc.Forbidden, "only nodes ask for the term; use `tendril supervisor list`")
	}
	if now := h.c.Peers.Term(); now.Supervisor == h.c.Peers.Self() && h.c.Election.Term() != nil {
		p.Term = now.Number
		p.Supervisors = slices.DeleteFunc(h.c.Peers.Members(), func(m pki.Member) bool { return !m.Supervisor })
	}
	return p, nil
}

// Run follows the leader until ctx ends.
func (h *Herald) Run(ctx context.Context) error {
	var (
		asks sync.WaitGroup
		// One question at a time goes to each supervisor, and one to all strangers
		// together, so false hints can neither pile up nor crowd out a true one.
		asking sync.Map
	)
	defer asks.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if h.c.Election.Contested() {
		asks.Go(func() { h.standUp(ctx) })
	}
	for flood, err := range h.c.Engine.Watch(ctx, objectiveLeader) {
		var heard hint
		if err != nil || flood.Value.Decode(&heard) != nil {
			continue
		}
		known, term := h.c.Peers.Supervisors(), h.c.Peers.Term().Number
		if heard.Term == term {
			h.heard.Store(new(time.Now()))
		}
		stranger := func(name string) bool { return !slices.Contains(known, name) }
		if heard.Term < term || heard.Term == term && !slices.ContainsFunc(heard.Supervisors, stranger) {
			continue
		}
		slot := heard.Leader
		if stranger(slot) {
			slot = ""
		}
		if _, busy := asking.LoadOrStore(slot, true); !busy {
			asks.Go(func() {
				defer asking.Delete(slot)
				h.ask(ctx, heard.Leader)
			})
		}
	}
	return nil
}

// ask needs no second try: the next flood brings one.
func (h *Herald) ask(ctx context.Context, leader string) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	p, err := opTerm.Call(ctx, h.c.Peers.Client(leader), struct{}{})
	if err != nil || !slices.Contains(h.c.Peers.Supervisors(), leader) {
		h.c.Logger.Debug("cannot confirm a term", "supervisor", leader, "error", err)
		return
	}
	h.c.Peers.Remember(p.Supervisors...)
	h.follow(rpc.Term{Supervisor: leader, Number: p.Term})
}
