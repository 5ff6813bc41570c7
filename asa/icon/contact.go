package icon

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/internal/shared"
	"github.com/tendril/tendril/internal/store"
	"github.com/tendril/tendril/internal/wait"
)

const (
	heartbeatTimeout = 2 * time.Second
	// A write first asks the supervisor for news, unless it has just answered or
	// just failed to. So a node that returns obeys before it writes.
	newsKeepsFor    = 200 * time.Millisecond
	silenceKeepsFor = time.Second
)

// A heartbeat names the standing orders that a node holds.
type heartbeat struct{ Orders []string }

type heartbeatReply struct {
	PolicyVersion uint64
	Members       int32
	// Several is set by one of several supervisors, and Standby by any node that does not lead.
	Several, Standby bool
	Missed           []signedOrder
	Wanted           []string // what the node that answers has missed
}

// contact is how a node stands with its supervisor (ICON CTL-14).
type contact struct {
	election *shared.Election
	several  atomic.Bool // another supervisor may take over, as the last to answer said
	calling  mutex
	members  atomic.Int32 // of the domain, as the supervisor counts them

	mu       sync.Mutex
	answered time.Time // or when the node started
	tried    time.Time
	failing  bool      // the last try failed
	current  bool      // the node has caught up since it started or fell behind
	lost     time.Time // as stored
}

func (g *Gate) loadContact(ctx context.Context) error {
	var lost int64
	err := g.config.DB.QueryRow(ctx, `SELECT lost FROM icon_contact`).Scan(&lost)
	c := &g.contact
	c.election, c.calling = g.config.Election, newMutex()
	c.several.Store(c.election.Contested())
	c.answered, c.lost = time.Now(), fromNanoseconds(lost)
	return err
}

// supervises reports whether this node leads the domain now.
func (c *contact) supervises() bool { return c.election.Term() != nil }

// lostAt returns when the supervisor was lost, or zero.
func (c *contact) lostAt(s Settings) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lostAtLocked(s)
}

func (c *contact) lostAtLocked(s Settings) time.Time {
	deadline := c.answered.Add(s.SupervisorTimeout)
	switch {
	case c.supervises():
		return time.Time{}
	case c.lost.IsZero() && c.failing && time.Now().After(deadline):
		return deadline
	}
	return c.lost
}

// isLost also holds for a node that has yet to catch up.
func (c *contact) isLost(s Settings) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.lostAtLocked(s).IsZero() || !c.current && !c.supervises()
}

// permits applies the fallback mode to a write.
func (c *contact) permits(s Settings, byPerson, underWay bool) error {
	if byPerson || !c.isLost(s) {
		return nil
	}
	lost := c.lostAt(s)
	if s.Fallback == FailHold && underWay || s.Fallback == FailLocal && (lost.IsZero() || time.Since(lost) < s.LocalGrace) {
		return nil
	}
	return refuse(CodeFallback, "the supervisor does not answer, and in %s mode only what a person approves runs", s.Fallback)
}

func (g *Gate) keepContact(ctx context.Context) {
	if g.contact.supervises() && !g.config.Election.Contested() {
		return
	}
	// The first beat falls anywhere in the period, so that the nodes of a domain
	// do not all call at once.
	for last, share := time.Now(), rand.Float64(); ; {
		period := g.beatPeriod()
		left := time.Duration(share*float64(period)) - time.Since(last)
		if left <= 0 {
			g.catchUp(ctx, true)
			last, share, left = time.Now(), 0.75+rand.Float64()/4, time.Millisecond
		}
		if wait.For(ctx, min(left, max(period/10, time.Second))) != nil { // in slices, since policy may shorten the period
			return
		}
	}
}

// beatPeriod grows with the domain beyond 25 nodes, so that the supervisor's load
// does not. Safety does not rest on it: a node that is about to write asks anyway.
func (g *Gate) beatPeriod() time.Duration {
	members := max(25, len(g.config.Peers.Known()), int(g.contact.members.Load()))
	return g.settings().SupervisorTimeout * time.Duration(members) / 75
}

// catchUp exchanges news with the supervisor, if it can be reached, or on the
// supervisor with its neighbours. Unless forced, it does not try again straight
// after a failure.
func (g *Gate) catchUp(ctx context.Context, force bool) {
	c := &g.contact
	exchange := g.askSupervisor
	if c.supervises() {
		exchange = g.askNeighbours
	}
	asked := time.Now()
	_ = c.calling.do(ctx, func() error { // a caller that has gone needs no news
		c.mu.Lock()
		age, failing, behind := time.Since(c.tried), c.failing, c.failing || !c.current
		shared := c.tried.After(asked)
		c.mu.Unlock()
		if shared || !failing && age < newsKeepsFor || failing && !force && age < silenceKeepsFor {
			return nil
		}
		ctx, cancel := context.WithTimeout(ctx, min(heartbeatTimeout, g.settings().SupervisorTimeout/2))
		defer cancel()
		g.noteContact(exchange(ctx, behind))
		return nil
	})
}

// askSupervisor reports whether it answered, and whether all its news was taken in.
func (g *Gate) askSupervisor(ctx context.Context, behind bool) (answered bool, err error) {
	name, err := g.config.Peers.Supervisor(ctx)
	if err != nil {
		return false, err
	}
	supervisor := g.config.Peers.Client(name)
	reply, err := opHeartbeat.Call(ctx, supervisor, g.beat())
	if err != nil {
		return false, err
	}
	if reply.Standby {
		return false, fmt.Errorf("%s no longer leads, and no other supervisor has taken over", name)
	}
	g.contact.members.Store(reply.Members)
	g.contact.several.Store(reply.Several)
	if g.config.CatchUp != nil && (behind || reply.PolicyVersion != g.settings().Version) {
		err = g.config.CatchUp(ctx, supervisor)
	}
	g.tradeOrders(ctx, supervisor, reply)
	return true, err
}

func (g *Gate) noteContact(answered bool, err error) {
	c := &g.contact
	c.mu.Lock()
	c.tried, c.failing = time.Now(), err != nil
	lost := c.lostAtLocked(g.settings())
	if answered {
		c.current = err == nil
	}
	if err == nil {
		c.answered, lost = c.tried, time.Time{}
	}
	changed := lost.IsZero() != c.lost.IsZero()
	c.lost = lost
	c.mu.Unlock()
	if !changed {
		return
	}
	kind, since := kindContact, int64(0)
	if !lost.IsZero() {
		kind, since = kindFallback, lost.UnixNano()
		g.fellBack()
		g.config.Logger.Warn("the supervisor is lost", "mode", g.settings().Fallback, "error", err)
	}
	err = g.config.DB.Write(context.Background(), func(tx *store.Tx) error {
		_, err := tx.Exec(`UPDATE icon_contact SET lost = ?`, since)
		return errors.Join(err, g.config.Log.Append(tx, eventlog.Event{Kind: kind, Actor: g.self}, g.settings().Fallback))
	})
	if err != nil {
		g.config.Logger.Error("cannot record the fallback mode", "error", err)
	}
}

func (g *Gate) heartbeat(ctx context.Context, from string, beat heartbeat) (reply heartbeatReply, err error) {
	reply.PolicyVersion, reply.Members = g.settings().Version, int32(len(g.config.Peers.Known()))
	reply.Several, reply.Standby = g.config.Election.Contested(), !g.contact.supervises()
	reply.Missed, reply.Wanted, err = g.compareOrders(ctx, from, beat.Orders)
	return reply, err
}
