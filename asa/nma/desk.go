package nma

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/eventlog"
)

const maxDelegation = 8

// desk implements [Desk] for one call of Think. Once ctx has ended it does nothing.
type desk struct {
	ctx        context.Context
	task       *task
	supervised icon.Task
	limit      *time.Timer
	leave      func()
}

func (d *desk) Note(f Finding) {
	e := d.task.engine
	f = Finding{e.screen(d.supervised, f.Action), e.screen(d.supervised, f.Target), e.screen(d.supervised, f.Observation)}
	d.task.draft(d.ctx, func(c *change) {
		c.addFinding(f)
		// Posted, like the reads that led to it, so that they stay in order.
		event := eventlog.Event{Kind: agentFinding, Task: c.Task.ID, Actor: d.supervised.Agent.Name}
		if e.cfg.Log.Post(event, f) != nil {
			c.log(agentFinding, "", f)
		}
	})
}

func (d *desk) Watch() {
	d.limit.Stop()
	d.leave()
	d.task.draft(d.ctx, func(c *change) { c.enter(a2u.Executing) })
}

func (d *desk) Spawn(ctx context.Context, intent a2u.Intent) (a2u.Task, error) {
	parent := d.supervised
	if err := errors.Join(d.ctx.Err(), (a2u.SubmitInput{Intent: intent}).Validate()); err != nil {
		return a2u.Task{}, err
	}
	if len(parent.Ancestors) >= maxDelegation {
		return a2u.Task{}, fmt.Errorf("tasks may be delegated %d deep at most", maxDelegation)
	}
	e := d.task.engine
	r := e.newRecord(parent.Requester, a2u.Metadata{CorrelationID: parent.Context, TenantID: parent.Tenant}, intent)
	r.Ancestors = append(slices.Clone(parent.Ancestors), parent.ID)
	r.Delegators = append(slices.Clone(parent.Delegators), parent.Agent.Name)
	child, err := e.start(r, nil)
	if err != nil {
		return a2u.Task{}, err
	}
	// The child outlives a restart, but not the end of its parent.
	keep := context.AfterFunc(d.ctx, func() {
		if e.ctx.Err() == nil {
			e.Stop(child.id, "its parent "+parent.ID+" ended")
		}
	})
	if r, err = child.await(ctx, func(r *record) bool { return r.Task.State.Final() }); err != nil {
		return a2u.Task{}, err
	}
	keep()
	return r.Task, nil
}
