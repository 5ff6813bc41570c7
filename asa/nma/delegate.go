package nma

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/internal/wait"
	"github.com/tendril/tendril/rendezvous/rpc"
)

const (
	maxDelegation = 8  // tasks above a task
	maxDelegates  = 64 // different requests of one turn
	// delegatePatience is how long a delegate's node may be silent, as when it restarts.
	delegatePatience = time.Minute
	maxPoll          = time.Second
)

// The events of delegation (ICON OBS-4). Each has a [DelegationRecord] as its body.
const (
	delegationSent     eventlog.Kind = "delegation.sent"
	delegationReceived eventlog.Kind = "delegation.received"
	delegationMessage  eventlog.Kind = "delegation.message"
)

// A DelegationRecord is a message between two agents. Node and Task are the other end's.
type DelegationRecord struct {
	Node string `json:"node"`
	Task string `json:"task-id,omitzero"`
	// Ancestors and Delegators are the path that the work has come by, outermost first.
	Ancestors  []string      `json:"ancestor,omitempty"`
	Delegators []string      `json:"delegator,omitempty"`
	Intent     *a2u.Intent   `json:"intent,omitzero"`
	State      a2u.TaskState `json:"state,omitzero"`
	Text       string        `json:"text,omitzero"`
}

// A Request is the part of a job that an agent gives to another.
type Request struct {
	Node   string
	Intent a2u.Intent
	// ReadOnly keeps the delegate, and its own delegates, from changing anything.
	ReadOnly bool
}

// A Reply is how a delegated task stands.
type Reply struct {
	Task    string         `json:"task-id"`
	State   a2u.TaskState  `json:"state"`
	Summary string         `json:"summary,omitzero"`
	Data    jsontext.Value `json:"data,omitzero"`
}

// A Delegation is a [Request] as it travels.
type Delegation struct {
	// ID makes it safe to repeat.
	ID       string     `json:"id"`
	Parent   icon.Task  `json:"parent"`
	Request  Proof      `json:"request,omitzero"`
	Intent   a2u.Intent `json:"intent"`
	ReadOnly bool       `json:"read-only,omitzero"`
	// Constraints and Knowledge are what supervisors added to the parent.
	Constraints []string `json:"constraint,omitempty"`
	Knowledge   []string `json:"knowledge,omitempty"`
}

// Peers reaches the engines of the domain's nodes, this one included. An error
// that is an [*rpc.Error] is a refusal, and any other is worth another try.
type Peers interface {
	// Delegate has a node [Engine.Accept] work, once the gate has let it go there.
	Delegate(ctx context.Context, node string, d Delegation) (Reply, error)
	Poll(ctx context.Context, node, task string) (Reply, error)
	// Cancel ends a delegate if need be, and has it take back all that it has done.
	Cancel(ctx context.Context, node, task string) error
	Supervisors() []string
}

// Accept opens a task for another task, and returns it once it is on disk. The
// caller is believed about its own node's tasks only. The new task is the
// parent's requester's, and policy and orders hold it to all that binds any agent
// above it, so that it has no more rights than they.
func (e *Engine) Accept(ctx context.Context, caller rpc.Caller, d Delegation) (a2u.Task, error) {
	if !speaksFor(caller, d.Parent.Origin) || d.ID == "" {
		return a2u.Task{}, rpc.Errorf(rpc.Forbidden, "only a node's own agent may delegate that node's tasks; submit an intent instead")
	}
	// The ID names the parent, which another supervisor may have taken over.
	call, err := recognise(ctx, e, "delegate", rpc.Caller{}, d.ID, d.Intent)
	if err != nil {
		return a2u.Task{}, err
	}
	defer call.release()
	if call.earlier != nil {
		return call.earlier.Task, nil
	}
	if d.Parent.Agent.Name != caller.Name {
		d.Parent.Delegators = append(d.Parent.Delegators, caller.Name)
	}
	t, err := e.startChild(ctx, d, call.request)
	if err != nil {
		return a2u.Task{}, err
	}
	t.flush()
	r, err := t.await(context.WithoutCancel(ctx), func(*record) bool { return true })
	if err != nil {
		return a2u.Task{}, err
	}
	return r.Task, nil
}

func speaksFor(caller rpc.Caller, node string) bool {
	home, ok := caller.Home()
	return ok && caller.Kind == pki.Agent && home == node
}

// delegatedBy reports whether the caller is the agent above a task. Any supervisor
// may have taken over the task of another.
func (e *Engine) delegatedBy(caller rpc.Caller, r *record) bool {
	above := []string{r.ParentNode}
	if e.cfg.Peers != nil && slices.Contains(e.cfg.Peers.Supervisors(), r.ParentNode) {
		above = e.cfg.Peers.Supervisors()
	}
	return slices.ContainsFunc(above, func(node string) bool { return speaksFor(caller, node) })
}

func (e *Engine) startChild(ctx context.Context, d Delegation, request *request) (*task, error) {
	if err := (a2u.SubmitInput{Intent: d.Intent}).Validate(); err != nil {
		return nil, err
	}
	parent := d.Parent
	if len(parent.Ancestors) >= maxDelegation {
		return nil, rpc.Errorf(rpc.Conflict, "tasks may be delegated %d deep at most", maxDelegation)
	}
	d.Intent.ID = ""
	intent, err := e.concealIntent(ctx, d.Intent)
	if err != nil {
		return nil, err
	}
	r := e.newRecord(parent.Requester, a2u.Metadata{CorrelationID: parent.Context, TenantID: parent.Tenant}, intent)
	r.Ancestors = append(slices.Clone(parent.Ancestors), parent.ID)
	r.Delegators = append(slices.Clone(parent.Delegators), parent.Agent.Name)
	r.Task.ParentID, r.ParentNode, r.ReadOnly = parent.ID, parent.Origin, d.ReadOnly
	r.Request, r.Constraints, r.Knowledge = d.Request, d.Constraints, d.Knowledge
	received := DelegationRecord{Node: parent.Origin, Task: parent.ID, Ancestors: r.Ancestors, Delegators: r.Delegators}
	return e.start(r, request, r.entryBy(parent.Agent.Name, delegationReceived, received))
}

func (d *desk) Delegate(ctx context.Context, request Request) (reply Reply, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(d.ctx, cancel)()
	delegation, err := d.prepare(ctx, request)
	if err != nil {
		return reply, err
	}
	d.beginWait()
	defer func() { d.endWait(request.Node, reply, err) }()
	// A delegate must find its parent on disk, whatever happens next.
	if err := d.task.update(func(*change) error { return ctx.Err() }); err != nil {
		return reply, err
	}
	peers := d.task.engine.cfg.Peers
	if reply, err = persist(ctx, func() (Reply, error) { return peers.Delegate(ctx, request.Node, delegation) }); err != nil {
		return reply, err
	}
	d.post(delegationSent, DelegationRecord{Node: request.Node, Task: reply.Task, Intent: &delegation.Intent})
	d.Note(Finding{Action: "delegate", Target: request.Node, Observation: reply.Task + ": " + title(delegation.Intent)})
	if !delegation.ReadOnly {
		err = d.remember(ctx, request.Node, reply.Task)
	}
	if err == nil {
		reply, err = d.follow(ctx, request.Node, reply)
	}
	if err != nil {
		d.callOff(request.Node, reply.Task)
	}
	return reply, err
}

// remember stores a delegate with its parent, whose failure must find it after any crash.
func (d *desk) remember(ctx context.Context, node, task string) error {
	return d.task.update(func(c *change) error {
		if opened := (delegate{node, task, c.Plans}); !slices.Contains(c.Delegates, opened) {
			c.Delegates = append(c.Delegates, opened)
		}
		return cmp.Or(ctx.Err(), d.ctx.Err())
	})
}

// prepare names a request by its task, its round, its content and how often it was made.
func (d *desk) prepare(ctx context.Context, request Request) (Delegation, error) {
	e, r := d.task.engine, d.task.latest.Load()
	if e.cfg.Peers == nil {
		return Delegation{}, errors.New("this node delegates to no other")
	}
	if err := cmp.Or(pki.CheckName(request.Node), (a2u.SubmitInput{Intent: request.Intent}).Validate()); err != nil {
		return Delegation{}, err
	}
	intent, err := e.concealIntent(ctx, request.Intent)
	if err != nil {
		return Delegation{}, err
	}
	content, err := json.Marshal(Request{request.Node, intent, request.ReadOnly})
	if err != nil {
		return Delegation{}, err
	}
	proof, err := e.handOver(r, request.Node)
	if err != nil {
		return Delegation{}, err
	}
	key := fmt.Sprintf("%s %d %d %x", r.Task.ID, r.Round, r.Plans, sha256.Sum256(content))
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.asked == nil {
		d.asked = map[string]int{}
	}
	if d.asked[key] == 0 && len(d.asked) >= maxDelegates {
		return Delegation{}, fmt.Errorf("an agent may delegate %d requests in one turn at most", maxDelegates)
	}
	d.asked[key]++
	return Delegation{
		ID: fmt.Sprint(key, " ", d.asked[key]), Parent: r.supervised(e.node), Request: proof, Intent: intent,
		ReadOnly: request.ReadOnly || r.readOnly(), Constraints: r.Constraints, Knowledge: r.Knowledge,
	}, nil
}

// beginWait stops the agent's clock, since a delegate may wait for a person, and
// gives up its turn, which the delegate may need.
func (d *desk) beginWait() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.waiting++
	d.limit.Stop()
	d.leave()
}

func (d *desk) endWait(node string, reply Reply, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.waiting--; d.waiting == 0 && !d.watching {
		d.limit.Reset(d.task.engine.cfg.ThinkTimeout)
	}
	switch {
	case d.failure != nil:
	case err != nil:
		d.failure = fmt.Errorf("the work for %s was not done: %w", node, err)
	case reply.State != a2u.Completed:
		d.failure = fmt.Errorf("its delegate %s on %s ended %s: %s", reply.Task, node, reply.State, reply.Summary)
	}
}

// delegateFailure returns an error unless every delegate has completed.
func (d *desk) delegateFailure() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.failure == nil && d.waiting > 0 {
		return errors.New("the agent ended its turn before its delegates had")
	}
	return d.failure
}

// follow returns a delegate's last reply, and puts on record each that needs a person or ends it.
func (d *desk) follow(ctx context.Context, node string, reply Reply) (Reply, error) {
	peers, told := d.task.engine.cfg.Peers, Reply{}
	for pause := 5 * time.Millisecond; ; pause = min(pause*5/4, maxPoll) {
		if reply.State.Settled() && (reply.State != told.State || reply.Summary != told.Summary) {
			told = reply
			d.post(delegationMessage, DelegationRecord{Node: node, Task: reply.Task, State: reply.State, Text: reply.Summary})
			d.Note(Finding{Action: "delegate", Target: node, Observation: describeReply(node, reply)})
		}
		if reply.State.Final() {
			return reply, nil
		}
		if err := wait.For(ctx, pause); err != nil {
			return reply, err
		}
		next, err := persist(ctx, func() (Reply, error) { return peers.Poll(ctx, node, reply.Task) })
		if err != nil {
			return reply, err
		}
		reply = next
	}
}

func describeReply(node string, r Reply) string {
	switch r.State {
	case a2u.AwaitingConfirmation:
		return fmt.Sprintf("%s waits for a person: tendril --node %s task show %[1]s", r.Task, node)
	case a2u.AwaitingClarification:
		return fmt.Sprintf("%s asks: %s To answer: tendril --node %s task clarify %[1]s ANSWER", r.Task, r.Summary, node)
	}
	return fmt.Sprintf("%s %s: %s", r.Task, r.State, shorten(r.Summary))
}

// callOff cancels a delegate that nobody waits for any more. A restart leaves it
// to be found again, and a kill reaches it by itself and decides what stays.
func (d *desk) callOff(node, task string) {
	e, life := d.task.engine, d.task.life()
	if life.Err() != nil || icon.Code(e.hold(d.task.supervised())) == icon.CodeKilled {
		return
	}
	message := DelegationRecord{Node: node, Task: task, Text: "cancelled"}
	if err := e.cancel(life, node, task); err != nil {
		message.Text = "could not be cancelled: " + err.Error()
	}
	d.post(delegationMessage, message)
}

func (d *desk) post(kind eventlog.Kind, body DelegationRecord) {
	e := d.task.engine
	event := d.task.latest.Load().entryBy(d.task.supervised().Agent.Name, kind, body).Event
	event.Object = body.Task
	if err := e.cfg.Log.Post(event, body); err != nil {
		e.cfg.Logger.Error("an event is lost", "kind", kind, "task", event.Task, "error", err)
	}
}

// persist repeats a call until it is answered or refused, for delegatePatience at most.
func persist(ctx context.Context, call func() (Reply, error)) (Reply, error) {
	for deadline := time.Now().Add(delegatePatience); ; {
		reply, err := call()
		if err == nil || isRefusal(err) || time.Now().After(deadline) || wait.For(ctx, maxPoll/4) != nil {
			return reply, err
		}
	}
}

func isRefusal(err error) bool { return errors.As(err, new(*rpc.Error)) }
