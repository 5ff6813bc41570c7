package nma

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
)

// desk implements [Desk] for one call of Think. Once ctx has ended it does nothing.
type desk struct {
	ctx   context.Context
	task  *task
	first string // the agent that the turn began with
	limit *time.Timer
	leave func()

	mu       sync.Mutex
	watching bool
	waiting  int            // calls of Delegate under way
	asked    map[string]int // how often each request was made
	failure  error          // of the first delegate that did not complete
}

func (d *desk) Note(f Finding) {
	e, supervised := d.task.engine, d.task.supervised()
	f.Action, f.Target, f.Observation = e.screen(supervised, f.Action), e.screen(supervised, f.Target), e.screen(supervised, f.Observation)
	d.task.draft(d.ctx, func(c *change) {
		c.addFinding(f)
		// Posted, like the reads that led to it, so that they stay in order.
		noted := c.entryBy(supervised.Agent.Name, agentFinding, f)
		if noted.Step = findingID(c.Findings); e.cfg.Log.Post(noted.Event, f) != nil {
			c.entries = append(c.entries, noted)
		}
	})
}

func (d *desk) Watch() {
	d.mu.Lock()
	d.watching = true
	d.limit.Stop()
	d.mu.Unlock()
	d.leave()
	d.task.draft(d.ctx, func(c *change) { c.enter(a2u.Executing) })
}

func (d *desk) HandOver(agent string) (icon.Task, error) {
	e, r := d.task.engine, d.task.latest.Load().clone()
	r.Agent = cmp.Or(agent, d.first)
	supervised := r.supervised(e.node)
	if agent != "" {
		if err := errors.Join(pki.CheckName(agent), e.cfg.Gate.Admit(supervised, r.wanted())); err != nil {
			return icon.Task{}, err
		}
	}
	d.task.draft(d.ctx, func(c *change) { c.Agent = r.Agent })
	return supervised, d.ctx.Err()
}

func (d *desk) Spawn(ctx context.Context, intent a2u.Intent) (a2u.Task, error) {
	e, parent := d.task.engine, d.task.supervised()
	if err := d.ctx.Err(); err != nil {
		return a2u.Task{}, err
	}
	r := d.task.latest.Load()
	child, err := e.startChild(ctx, Delegation{Parent: parent, Request: r.Request, Intent: intent, ReadOnly: r.readOnly()}, nil)
	if err != nil {
		return a2u.Task{}, err
	}
	d.post(delegationSent, DelegationRecord{Node: e.node, Task: child.id, Intent: &intent})
	// The child outlives a restart, but not the end of its parent.
	keep := context.AfterFunc(d.ctx, func() {
		if d.task.life().Err() == nil {
			e.Stop(child.id, "its parent "+parent.ID+" ended")
		}
	})
	r, err = child.await(ctx, func(r *record) bool { return r.Task.State.Final() })
	if err != nil {
		return a2u.Task{}, err
	}
	keep()
	return r.Task, nil
}
