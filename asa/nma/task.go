package nma

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/internal/shared"
)

// draftDelay is how long progress may stay in memory. A task that ends sooner
// reaches the disk in one write.
const draftDelay = 50 * time.Millisecond

// A task is an unfinished task in memory. One goroutine, work, drives it, and
// requests change it from outside.
type task struct {
	engine        *Engine
	id, requester string
	latest        atomic.Pointer[record]
	stored        atomic.Pointer[version] // all that callers ever see
	writing       atomic.Bool             // the disk may be ahead of stored
	orders        orders
	term          *shared.Term  // of a shared task
	gone          chan struct{} // closed when the engine has let go of it

	mu      sync.Mutex // held for a whole change, its write included
	unsaved []entry
	reports []report // wait for the next change, since each change copies the whole plan
	request *request
	due     *time.Timer // set while there is a draft
}

// A version is a record as it is on disk.
type version struct {
	*record          // nil until the first write
	err        error // why that write failed, which is the end of the task
	superseded chan struct{}
}

func newTask(e *Engine, r *record) *task {
	t := &task{engine: e, id: r.Task.ID, requester: r.Requester.Name, gone: make(chan struct{})}
	t.latest.Store(r)
	t.stored.Store(&version{superseded: make(chan struct{})})
	return t
}

func (t *task) publish(r *record, err error) { close(t.replace(r, err).superseded) }

// replace is publish that leaves it to the caller to wake those who wait on the old version.
func (t *task) replace(r *record, err error) (old *version) {
	return t.stored.Swap(&version{r, err, make(chan struct{})})
}

// await returns the first stored version that is ready.
func (t *task) await(ctx context.Context, ready func(*record) bool) (*record, error) {
	for {
		v := t.stored.Load()
		if v.err != nil || v.record != nil && ready(v.record) {
			return v.record, v.err
		}
		select {
		case <-v.superseded:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-t.life().Done():
			if t.term != nil {
				return nil, t.engine.handedOver(t.id)
			}
			return nil, busy("%s is shutting down", t.engine.node)
		}
	}
}

func (t *task) begin() *change {
	c := &change{record: t.latest.Load().clone(), node: t.engine.node, settings: &t.engine.cfg.Settings, now: time.Now().UTC()}
	for _, r := range t.reports {
		c.Task.UpdatedAt = r.at
		c.advance(r)
	}
	c.Task.UpdatedAt = c.now
	return c
}

// update makes a change and stores it, or else changes nothing.
func (t *task) update(fn func(*change) error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := t.begin()
	if err := fn(c); err != nil {
		return err
	}
	return t.save(c)
}

// set is update for a change that cannot be refused.
func (t *task) set(fn func(*change)) error {
	return t.update(func(c *change) error {
		fn(c)
		return nil
	})
}

// draft makes a change that a crash may lose, and stores it soon. It does
// nothing once ctx has ended, so that abandoned work leaves no mark.
func (t *task) draft(ctx context.Context, fn func(*change)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if ctx.Err() != nil {
		return
	}
	c := t.begin()
	fn(c)
	t.latest.Store(&c.record)
	t.unsaved, t.reports = append(t.unsaved, c.entries...), nil
	t.flushSoon()
}

// progress is draft for the gate's report on a step.
func (t *task) progress(result icon.StepResult) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.life().Err() == nil {
		t.reports = append(t.reports, report{result, time.Now().UTC()})
		t.flushSoon()
	}
}

func (t *task) flushSoon() {
	if t.due == nil {
		// A record is written whole, so a long plan's is written less often.
		t.due = time.AfterFunc(draftDelay*time.Duration(1+len(t.latest.Load().Task.Plan)/25), t.flush)
	}
}

// flush stores the draft, or the new task. After a failure the draft stays for the next write.
func (t *task) flush() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.latest.Load() == t.stored.Load().record && len(t.reports) == 0 {
		return
	}
	if err := t.save(t.begin()); err != nil {
		t.engine.cfg.Logger.Error("cannot store a task's progress", "task", t.id, "error", err)
	}
}

func (t *task) save(c *change) error {
	if t.due != nil {
		t.due.Stop()
		t.due = nil
	}
	was := t.stored.Load()
	if was.err != nil {
		return was.err
	}
	if was.record == nil {
		c.request = t.request
	}
	c.entries = slices.Concat(t.unsaved, c.entries)
	if !slices.ContainsFunc(c.entries, c.announcesState) {
		c.announce(notice{})
	}
	err := t.share(c)
	if err == nil {
		var old *version
		t.writing.Store(true)
		err = t.engine.write(c, func() {
			t.latest.Store(&c.record)
			old = t.replace(&c.record, nil)
		})
		t.writing.Store(false)
		if err == nil {
			close(old.superseded) // only now, so that whoever is told of a state finds its events in the log
		} else if t.term != nil { // the change stands among the supervisors
			t.term.Resign(err)
		}
	}
	if err != nil {
		if was.record == nil { // never acknowledged, so it never was
			t.publish(nil, err)
		}
		return err
	}
	t.unsaved, t.reports = nil, nil
	return nil
}

func (c *change) announcesState(e entry) bool {
	n, ok := e.body.(notice)
	return ok && n.State == c.Task.State
}
