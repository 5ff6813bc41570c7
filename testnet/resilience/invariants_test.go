package resilience_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/audit"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/wait"
)

// What holds whatever goes wrong.
const (
	needsPermit   = "no write without a permit"
	onlyOnce      = "no write twice"
	stopsHold     = "no write after a stop was applied"
	nothingLost   = "every acknowledged request survives"
	tasksEnd      = "every task ends"
	truthfulTasks = "a task's result says what the devices hold"
	undoRestores  = "after a complete undo the state is the baseline"
	linearLocks   = "locks are linearizable"
	auditVerifies = "the audit verifies"
	canStop       = "a healthy domain can be stopped"
)

// A record is what the world has seen.
type record struct {
	jobs   map[string]*job
	stops  stops                            // of the whole domain
	locks  map[string][]porcupine.Operation // by node
	ticks  int64
	counts tally
	story  []string
	broken []string
}

func newRecord() record {
	return record{jobs: map[string]*job{}, stops: stops{}, locks: map[string][]porcupine.Operation{}, counts: tally{}}
}

// stops holds, by node, an order that was reported as applied there.
type stops map[string]stop

type stop struct {
	// One whose report said that it is not stored binds only the process that took it.
	stored bool
	in     *process
}

func (s stops) bind(p *process) bool { return s[p.name].stored || s[p.name].in == p }

// tick orders events, which a clock that jumps cannot.
func (r *record) tick() int64 {
	r.ticks++
	return r.ticks
}

const clockFormat = "15:04:05.000"

func (r *record) note(format string, args ...any) {
	r.story = append(r.story, time.Now().UTC().Format(clockFormat)+" "+fmt.Sprintf(format, args...))
}

func (r *record) inflict(kind, format string, args ...any) {
	r.counts[kind]++
	r.note(kind+": "+format, args...)
}

func (r *record) require(holds bool, invariant, format string, args ...any) {
	if !holds {
		r.broken = append(r.broken, invariant+": "+fmt.Sprintf(format, args...))
		r.note("BROKEN: %s", r.broken[len(r.broken)-1])
	}
}

// applied judges a write as it reaches the device.
func (p *process) applied(c icon.Change) {
	j, where := p.jobs[c.After.Text], c.Object+" on "+p.name
	p.inflict("writes", "%s sets %s", j.name, where)
	j.writes[where]++
	p.require(j.permitted && !j.forbidden, needsPermit, "%s set %s", j.name, where)
	p.require(j.writes[where] == 1, onlyOnce, "%s set %s again", j.name, where)
	p.require(!j.stops.bind(p) && !p.stops.bind(p), stopsHold, "%s set %s", j.name, where)
	p.locks[p.name] = append(p.locks[p.name], porcupine.Operation{Input: lockCall{verb: "write"}, Output: done, Call: p.tick(), Return: p.tick()})
}

// undid judges the write of an inverse.
func (p *process) undid(c icon.Change) {
	p.inflict("writes undone", "%s of %s on %s", c.Object, c.Before.Text, p.name)
	p.require(p.objects[c.Object] == c.Before.Text, onlyOnce, "the undo of %s overwrote %q in %s on %s", c.Before.Text, p.objects[c.Object], c.Object, p.name)
}

// settle ends the faults, lets the domain finish its work, and undoes it all.
func (w *world) settle(ctx context.Context) {
	w.mend()
	_ = wait.For(ctx, 2*time.Second) // for the last restart
	err := w.lab.Converge(ctx)
	w.locked(func() { w.require(err == nil, tasksEnd, "the domain did not recover: %v", err) })
	for _, node := range w.plan.Routers() {
		w.callLock(ctx, node, lockCall{"unlock", "carol"})
		w.callLock(ctx, node, lockCall{"unlock", "dave"})
	}
	tasks := w.finishTasks(ctx)
	w.judgeTasks(ctx, tasks)
	w.undoAll(ctx, tasks)
	w.judgeAudit(ctx)
	report, err := icon.Kill.Send(ctx, w.client("bob", "r2"), icon.Order{Target: icon.Target{All: true}, TimeoutSeconds: 30})
	w.locked(func() {
		w.require(report.Applied, canStop, "%+v, %v", report, err)
		for node, history := range w.locks {
			w.counts["operations on locks"] += len(history)
			w.require(porcupine.CheckOperations(lockModel, history), linearLocks, "on %s", node)
		}
	})
}

// finishTasks resumes whatever is held, and returns all tasks once they have ended.
func (w *world) finishTasks(ctx context.Context) (tasks []a2u.Task) {
	for start := time.Now(); ; _ = wait.For(ctx, 10*time.Second) {
		w.resume(ctx, "r1", icon.Target{All: true}, w.stops)
		tasks = nil
		for _, node := range w.plan.Routers() {
			for task, err := range a2u.All(ctx, a2u.NewClient(w.client("alice", node)).Tasks, a2u.Page{}) {
				tasks = append(tasks, must.Get(task, err))
			}
		}
		open := slices.DeleteFunc(slices.Clone(tasks), func(t a2u.Task) bool { return t.State.Final() })
		if len(open) == 0 || time.Since(start) > 15*time.Minute {
			w.locked(func() { w.require(len(open) == 0, tasksEnd, "%+v", open) })
			// Each supervisor lists the leader's tasks, and they must agree.
			slices.SortFunc(tasks, func(a, b a2u.Task) int { return strings.Compare(a.ID, b.ID) })
			return slices.CompactFunc(tasks, func(a, b a2u.Task) bool { return a.ID == b.ID && a.State == b.State })
		}
		for _, task := range open {
			j := w.jobs[task.CorrelationID]
			w.resume(ctx, j.origin, icon.Target{Task: task.ID}, j.stops)
		}
	}
}

func (w *world) judgeTasks(ctx context.Context, tasks []a2u.Task) {
	byJob := map[string][]a2u.Task{}
	for _, task := range tasks {
		byJob[task.CorrelationID] = append(byJob[task.CorrelationID], task)
	}
	for _, j := range w.jobs {
		for _, id := range j.approved {
			c, err := a2u.NewClient(w.client("alice", j.origin)).Confirmation(ctx, id)
			w.locked(func() {
				w.require(c.Status == a2u.ConfirmationApproved, nothingLost, "%s is %s: %v", id, c.Status, err)
			})
		}
		w.locked(func() { w.judgeJob(j, byJob[j.name]) })
	}
}

func (w *world) judgeJob(j *job, tasks []a2u.Task) {
	w.require(len(tasks) <= 1, onlyOnce, "%s became %d tasks", j.name, len(tasks))
	if len(tasks) == 0 {
		w.require(j.task == "", nothingLost, "%s of %s is gone", j.task, j.name)
		return
	}
	task := tasks[0]
	w.inflict("tasks "+string(task.State), "%s: %s", j.name, task.Result.Summary)
	w.require(j.task == "" || j.task == task.ID, nothingLost, "%s of %s is now %s", j.task, j.name, task.ID)
	w.require(j.ended == "" || j.ended == task.State, nothingLost, "%s was %s and is %s", j.name, j.ended, task.State)
	w.require(task.State != a2u.Completed || len(j.writes) == j.objects, truthfulTasks, "%s completed with only %v", j.name, j.writes)
	if strings.Contains(task.Result.Summary, "nothing of the plan remains") || strings.Contains(task.Result.Summary, "nothing was changed") {
		for _, m := range w.machines {
			w.require(!slices.Contains(slices.Collect(maps.Values(m.objects)), j.name), truthfulTasks, "%s left something on %s: %s", j.name, m.name, task.Result.Summary)
		}
	}
}

// undoAll goes round again while an undo has met a later task's change.
func (w *world) undoAll(ctx context.Context, tasks []a2u.Task) {
	tasks = slices.DeleteFunc(slices.Clone(tasks), func(t a2u.Task) bool { return len(w.jobs[t.CorrelationID].writes) == 0 })
	slices.SortFunc(tasks, func(a, b a2u.Task) int { return b.CreatedAt.Compare(a.CreatedAt) })
	undone := func() (writes int) {
		w.locked(func() { writes = w.counts["writes undone"] })
		return writes
	}
	for before := -1; len(tasks) > 0 && undone() > before; {
		before = undone()
		tasks = slices.DeleteFunc(tasks, func(task a2u.Task) bool {
			report, err := icon.Undo.Send(ctx, w.client("bob", "r1"), icon.Order{Target: icon.Target{Task: task.ID}, TimeoutSeconds: 30})
			w.locked(func() { w.note("undo %s: %+v, %v", task.CorrelationID, report.Nodes, err) })
			return report.Applied
		})
	}
	_ = wait.For(ctx, 6*time.Second) // for reconciliation, which must put nothing back
	w.locked(func() {
		w.require(len(tasks) == 0, undoRestores, "%d tasks cannot be undone", len(tasks))
		for _, m := range w.machines {
			w.require(maps.Equal(m.objects, baseline), undoRestores, "%s holds %v", m.name, m.objects)
		}
	})
}

// judgeAudit also wants each completed task's changes to be on record.
func (w *world) judgeAudit(ctx context.Context) {
	verification, err := audit.OpVerify.Call(ctx, w.client("operator", "r1"), audit.Selection{})
	logged := tally{}
	for _, node := range w.plan.Routers() {
		for e, err := range w.lab.Node(node).Log().Read(ctx, eventlog.Filter{Kind: icon.KindChanged}) {
			logged[must.Get(e, err).Task]++
		}
	}
	w.locked(func() {
		w.require(len(verification.Logs) == len(w.machines), auditVerifies, "%+v, %v", verification, err)
		for _, log := range verification.Logs {
			w.counts["events verified"] += int(log.Checked)
			w.require(len(log.Problems) == 0 && log.Lost == "" && log.Vouched > 0, auditVerifies, "%+v", log)
		}
		for _, j := range w.jobs {
			w.require(j.ended != a2u.Completed || logged[j.task] >= j.objects, auditVerifies, "%d changes of %s are on record", logged[j.task], j.name)
		}
	})
}
