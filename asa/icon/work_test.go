package icon_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing/synctest"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/rendezvous/rpc"
)

func identity(name string, kind pki.Kind) pki.Identity {
	return pki.Identity{Name: name, Kind: kind, Roles: []pki.Role{pki.Approve, pki.Intervene, pki.Propose}}
}

var (
	alice        = identity("alice", pki.Person)
	bob          = identity("bob", pki.Person)
	overseer     = identity("overseer", pki.SupervisorAgent)
	orchestrator = identity("orchestrator", pki.Orchestrator)
	robot        = identity("robot", pki.Agent)
)

// route is route number n.
func route(n int) linux.Route {
	return linux.Route{Destination: netip.MustParsePrefix(fmt.Sprintf("192.0.2.%d/32", n)), Link: "lo"}
}

// variant is route n with the same key and other contents.
func variant(n, mtu int) linux.Route {
	r := route(n)
	r.MTU = mtu
	return r
}

func add(node string, n int) icon.Step {
	return icon.Step{Node: node, Action: linux.AddRoute(route(n))}
}

func put(node string, r linux.Route) icon.Step { return icon.Step{Node: node, Action: linux.Put(r)} }

func shut(node, to string) icon.Step {
	return icon.Step{Node: node, Action: linux.SetLinkUp("to-"+to, false)}
}

func plan(steps ...icon.Step) icon.Plan {
	for i := range steps {
		steps[i].ID = fmt.Sprint("s", i+1)
	}
	return icon.Plan{Steps: steps, Risk: icon.Low}
}

// fourSteps adds route N on rN.
func fourSteps() icon.Plan { return plan(add("r1", 1), add("r2", 2), add("r3", 3), add("r4", 4)) }

// unattended lets every plan run without approval.
func unattended(icon.Question) icon.Verdict { return icon.Verdict{Rule: "autonomous"} }

// slowly is unattended, with each task's writes a second apart.
func slowly(q icon.Question) icon.Verdict {
	if q.Point == icon.BeforePlan {
		return icon.Verdict{Limits: []icon.Limit{{Name: q.Task.ID, Rate: 1}}}
	}
	return icon.Verdict{}
}

// afterSteps returns when a plan that has just begun to run slowly has made n steps.
func afterSteps(n int) { time.Sleep(time.Duration(n)*time.Second - 500*time.Millisecond) }

func (l *lab) task(origin string, requester pki.Identity) icon.Task {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tasks++
	return icon.Task{ID: fmt.Sprint("task-", l.tasks), Origin: origin, Created: time.Now(), Requester: requester, Agent: pki.AgentOf(origin)}
}

func (l *lab) tryReview(t icon.Task, p icon.Plan) (icon.Review, error) {
	return l.on(t.Origin).Review(l.Context(), icon.Proposal{Task: t, Plan: p})
}

func (l *lab) review(t icon.Task, p icon.Plan) icon.Review {
	l.Helper()
	review, err := l.tryReview(t, p)
	l.check(err)
	return review
}

func (l *lab) client(node string, id pki.Identity) *rpc.Client {
	client := rpc.NewClient(must.Get(l.authority.Issue(id)), l.on(node).server.Dial)
	l.Cleanup(func() { client.Close() })
	return client
}

// signed returns the envelope of a request, as a node's engine would get it.
func signed[In, Out any](l *lab, node string, by pki.Credential, op rpc.Op[In, Out], in In) (proof rpc.Envelope) {
	mux := rpc.NewMux()
	op.Handle(mux, func(_ context.Context, caller rpc.Caller, _ In) (out Out, _ error) {
		proof = caller.Proof
		return out, nil
	})
	server := rpc.NewServer(mux, l.routers[node].keyring, nil)
	defer server.Close()
	client := rpc.NewClient(by, server.Dial)
	defer client.Close()
	must.Get(op.Call(l.Context(), client, in))
	return proof
}

func (l *lab) sign(id pki.Identity, in a2u.ResolveInput) rpc.Envelope {
	return signed(l, "r1", must.Get(l.authority.Issue(id)), a2u.OpResolve, in)
}

// request returns the submit-intent of a task's requester.
func (l *lab) request(t icon.Task) rpc.Envelope {
	return signed(l, t.Origin, must.Get(l.authority.Issue(t.Requester)), a2u.OpSubmit, a2u.SubmitInput{Intent: a2u.Words(t.ID)})
}

func (l *lab) approval(id pki.Identity, r icon.Review) rpc.Envelope {
	return l.sign(id, a2u.ResolveInput{Action: a2u.Approve, PlanDigest: r.Digest})
}

// A job is a plan that is being run.
type job struct {
	icon.Review
	approvals []rpc.Envelope
	cancel    context.CancelCauseFunc
	done      chan struct{}
	err       error

	mu       sync.Mutex
	progress []icon.StepResult
}

func (l *lab) start(r icon.Review, approvals ...rpc.Envelope) *job {
	return l.startWith(r, l.request(r.Task), approvals...)
}

func (l *lab) startWith(r icon.Review, request rpc.Envelope, approvals ...rpc.Envelope) *job {
	p := l.on(r.Task.Origin)
	ctx, cancel := context.WithCancelCause(p.ctx)
	j := &job{Review: r, approvals: approvals, cancel: cancel, done: make(chan struct{})}
	p.engine.mu.Lock()
	p.engine.jobs = append(p.engine.jobs, j)
	p.engine.mu.Unlock()
	p.engine.running.Go(func() {
		defer close(j.done)
		j.err = p.Run(ctx, r, append([]rpc.Envelope{request}, approvals...), func(s icon.StepResult) {
			j.mu.Lock()
			defer j.mu.Unlock()
			j.progress = append(j.progress, s)
		})
	})
	synctest.Wait()
	return j
}

// launch starts a new task of r1 with no approval.
func (l *lab) launch(requester pki.Identity, p icon.Plan) *job {
	l.Helper()
	return l.start(l.review(l.task("r1", requester), p))
}

// do takes a plan through review, Alice's approval and its run.
func (l *lab) do(t icon.Task, p icon.Plan) icon.Task {
	l.Helper()
	review := l.review(t, p)
	l.check(l.start(review, l.approval(alice, review)).wait())
	return t
}

func (j *job) wait() error {
	<-j.done
	return j.err
}

func (j *job) ended() bool {
	select {
	case <-j.done:
		return true
	default:
		return false
	}
}

// waitsFor returns what the job last said that it waits for.
func (j *job) waitsFor() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, s := range slices.Backward(j.progress) {
		if s.State == icon.StepWaiting {
			return s.Detail
		}
	}
	return ""
}

// engine is the least that intervention needs of a task engine.
type engine struct {
	running     sync.WaitGroup
	mu          sync.Mutex
	jobs        []*job
	corrections []icon.Correction
	onCorrect   func() // if set, Correct waits for it
}

func (e *engine) Active() (active []icon.Activity) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, j := range e.jobs {
		if !j.ended() {
			active = append(active, icon.Activity{Task: j.Task, State: a2u.Executing})
		}
	}
	return active
}

func (e *engine) Stop(task, _ string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, j := range e.jobs {
		if j.Task.ID == task {
			j.cancel(icon.ErrCancelled)
		}
	}
}

func (e *engine) Correct(_ context.Context, _ string, _ pki.Identity, c icon.Correction) error {
	if e.onCorrect != nil {
		e.onCorrect()
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.corrections = append(e.corrections, c)
	return nil
}

func (*engine) Repair(icon.Task, icon.Plan) (string, error) {
	return "", errors.New("this engine opens no tasks")
}

func onTask(id string) icon.Order { return icon.Order{Target: icon.Target{Task: id}} }

var onAll = icon.Order{Target: icon.Target{All: true}}

// order gives an order through r1 and checks its result.
func (l *lab) order(by pki.Identity, c icon.Command, o icon.Order, want icon.Result) icon.Report {
	l.Helper()
	return l.orderAt("r1", by, c, o, want)
}

func (l *lab) orderAt(node string, by pki.Identity, c icon.Command, o icon.Order, want icon.Result) icon.Report {
	l.Helper()
	report, err := c.Send(l.Context(), l.client(node, by), o)
	l.check(err)
	if report.Result != want || report.Applied != (want == icon.Completed) {
		l.Fatalf("%s gave %+v, want %s", c, report, want)
	}
	return report
}

func outcome(r icon.Report, node string) icon.Outcome {
	return r.Nodes[slices.IndexFunc(r.Nodes, func(o icon.Outcome) bool { return o.Node == node })]
}

// wantError checks an error's code, and that its message has each of some words.
func (l *lab) wantError(err error, code string, words ...string) {
	l.Helper()
	if err == nil || icon.Code(err) != code {
		l.Fatalf("got error %v (code %q), want code %q", err, icon.Code(err), code)
	}
	l.wantWords(err.Error(), words...)
}

func (l *lab) wantWords(text string, words ...string) {
	l.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			l.Errorf("%q does not say %q", text, word)
		}
	}
}

func (*engine) Undone(context.Context, string, string, bool) error { return nil }
