package icon

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/asa/icon/internal/budget"
	"github.com/tendril/tendril/asa/icon/internal/lock"
	"github.com/tendril/tendril/internal/shared"
	"github.com/tendril/tendril/internal/store"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// Peers is how a node reaches the others of its domain. [rpc.Peers] is one.
type Peers interface {
	rpc.Witness
	// Client returns a client that signs as this node. It may name this node.
	Client(node string) *rpc.Client
	// Known lists the members seen so far, at once. Nodes looks for more first.
	Known() []string
	Nodes(ctx context.Context) ([]string, error)
	Supervisor(ctx context.Context) (string, error)
}

// Config is what a gate is made from. The first five fields are required.
type Config struct {
	DB    *store.DB
	Log   *eventlog.Log
	Peers Peers
	// Mux is where the gate's operations are registered.
	Mux *rpc.Mux
	// Election is a supervisor's, and says when it leads.
	Election *shared.Election
	Policy   Policy
	Tools    []Tool
	// Agents names the agents that the node has beside its own.
	Agents []string
	// CheckGoal refuses a plan that does not do what its goal says, or does
	// more (ICON CTL-13). If nil, goals are not checked.
	CheckGoal func(context.Context, Proposal) error
	// CatchUp fetches policy and revocations from the supervisor. After a
	// silence, or if the versions of policy differ, it runs before any write.
	CatchUp func(ctx context.Context, supervisor *rpc.Client) error
	// Links returns the node's neighbours in the control plane. From them the
	// gate sees which plans would cut a node off.
	Links func() []Link
	// Routes lets an order for many nodes be relayed. If nil, each is asked directly.
	Routes Routes
	Logger *slog.Logger
}

// A Gate is the only thing that changes its node's devices.
type Gate struct {
	config     Config
	self       string
	tools      map[string]guarded
	journal    journal
	orders     *orders
	reserve    *store.Reserve[*order]
	leases     leases
	contact    contact
	outages    outages
	outbox     outbox
	informants informants
	drift      atomic.Pointer[[]Drift] // as last found
	repairs    map[string]repair       // by the task that they put right; only reconcile touches it
	engine     atomic.Pointer[Engine]
	budget     budget.Book // this device's limits and, while no supervisor answers, the domain's
	sharing    mutex       // held by the leader through a change of the domain's, or of a shared trail

	// turn is held through a whole change: the decision, the journal and the
	// device. It guards the fields below.
	turn   mutex
	grants map[string]*grant // by digest
	latest stamp

	// device is held only from the last look at the orders to the end of a
	// write, so a stop waits for one write at most and never for the disk.
	device mutex

	locksMu sync.Mutex
	locks   lock.Table

	life     context.Context
	end      context.CancelFunc
	choresMu sync.Mutex
	chores   sync.WaitGroup
}

// NewGate opens a node's journal, settles what a crash left half done, and
// registers the gate's operations. Call [Gate.Run] next.
func NewGate(ctx context.Context, c Config) (*Gate, error) {
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	g := &Gate{
		config: c, self: c.Peers.Keyring().Node().Name, tools: map[string]guarded{}, journal: journal{c.DB, c.Log},
		turn: newMutex(), device: newMutex(), sharing: newMutex(), outbox: outbox{due: make(chan struct{}, 1)},
		repairs: map[string]repair{}, grants: map[string]*grant{}, leases: leases{steps: map[stamp]entry{}, added: make(chan struct{}, 1)},
	}
	for _, tool := range c.Tools {
		g.tools[tool.Name()] = guarded{tool, c.Logger}
	}
	if err := c.DB.Migrate("icon", schema, schemaOutbox, schemaShelf); err != nil {
		return nil, err
	}
	for _, load := range []func(context.Context) error{g.loadOrders, g.loadLocks, g.loadOutages, g.loadContact, g.recoverSteps} {
		if err := load(ctx); err != nil {
			return nil, fmt.Errorf("open the journal: %w", err)
		}
	}
	g.life, g.end = context.WithCancel(context.WithoutCancel(ctx))
	g.serve(c.Mux)
	if c.Election.Contested() {
		c.Election.Assign(shared.Duty{TakeOver: g.inheritTrails})
		c.Election.Assign(shared.Duty{TakeOver: g.inheritOrders, Serve: g.shareOrders})
	}
	return g, nil
}

// Run keeps leases, contact with the supervisor and intended state until ctx
// ends. It then reverts any uncommitted step that may have cut the node off.
func (g *Gate) Run(ctx context.Context) error {
	var loops sync.WaitGroup
	loops.Go(func() { g.keepLeases(ctx) })
	loops.Go(func() { g.keepContact(ctx) })
	loops.Go(func() { g.keepIntent(ctx) })
	loops.Go(func() { g.keepReminding(ctx) })
	loops.Go(func() { g.keepOrders(ctx) })
	<-ctx.Done()
	g.choresMu.Lock()
	g.end()
	g.choresMu.Unlock()
	loops.Wait()
	g.chores.Wait()
	return g.lapse(context.WithoutCancel(ctx), "its node shut down", entry.risky)
}

// later runs a chore that its caller need not wait for, unless the gate has ended.
func (g *Gate) later(chore func()) {
	g.choresMu.Lock()
	defer g.choresMu.Unlock()
	if g.life.Err() == nil {
		g.chores.Go(chore)
	}
}

// Consult is called before an agent talks to a peer. It waits while the task is
// paused, and refuses if the task is killed or isolated.
func (g *Gate) Consult(ctx context.Context, t Task) error {
	return g.orders.await(ctx, t)
}

// Delegate is [Gate.Consult] for a request that may open a task on another
// node. It records the node, so that stop and undo follow the work there.
func (g *Gate) Delegate(ctx context.Context, t Task, node string) error {
	if err := g.config.DB.Write(ctx, func(tx *store.Tx) error { return g.journal.involve(tx, t, node) }); err != nil {
		return err
	}
	if err := g.shareTrail(ctx, t); err != nil {
		return err
	}
	// In this order, a stop either finds the record or is found here.
	return g.Consult(ctx, t)
}

// decide asks policy. On hearsay a task gets no more than if its agent had asked.
func (g *Gate) decide(q Question) Verdict {
	q.Time, q.Node = time.Now(), g.self
	v := g.config.Policy.Decide(q)
	if !q.hearsay {
		return v
	}
	claimed := q.Task.Requester.Name
	q.Task.Requester = q.Task.Agent
	alone := g.config.Policy.Decide(q)
	alone.Reason += fmt.Sprintf("; %s has only the word of %s that %s asked", g.self, q.Task.Origin, claimed)
	return v.Strictest(alone)
}

func (g *Gate) settings() Settings { return g.config.Policy.Settings() }

// The kinds of event that the gate logs.
const (
	KindRead          eventlog.Kind = "gate.read"
	KindReviewed      eventlog.Kind = "gate.reviewed"
	KindRefused       eventlog.Kind = "gate.refused"
	KindSignedOff     eventlog.Kind = "gate.signed-off"
	KindGranted       eventlog.Kind = "gate.granted"
	KindStepApplied   eventlog.Kind = "step.applied"
	KindStepFailed    eventlog.Kind = "step.failed"
	KindStepCommitted eventlog.Kind = "step.committed"
	KindStepUndone    eventlog.Kind = "step.undone"
	KindChanged       eventlog.Kind = "object.changed"
	KindDrifted       eventlog.Kind = "object.drifted"
	KindRestored      eventlog.Kind = "object.restored"
	KindRunCompleted  eventlog.Kind = "run.completed"
	KindRunFailed     eventlog.Kind = "run.failed"
	KindOrderAccepted eventlog.Kind = "order.accepted"
	KindOrderReported eventlog.Kind = "order.reported"

	kindLocked    eventlog.Kind = "lock.taken"
	kindUnlocked  eventlog.Kind = "lock.released"
	kindPreempted eventlog.Kind = "lock.preempted"
	kindFallback  eventlog.Kind = "supervisor.lost"
	kindContact   eventlog.Kind = "supervisor.regained"
)

func event(kind eventlog.Kind, t Task, step string) eventlog.Event {
	e := eventlog.Event{Kind: kind, Task: t.ID, Step: step, Actor: t.Agent.Name}
	if len(t.Ancestors) > 0 {
		e.Root = t.Ancestors[0]
	}
	return e
}

// timed returns e with the time since it began.
func timed(e eventlog.Event, began time.Time) eventlog.Event {
	e.Took = eventlog.Duration(time.Since(began))
	return e
}

// post logs an event without waiting for the disk. It is for what must go on
// even if the log cannot be written.
func (g *Gate) post(e eventlog.Event, body any) {
	if err := g.config.Log.Post(e, body); err != nil {
		g.config.Logger.Error("an event is lost", "kind", e.Kind, "task", e.Task, "error", err)
	}
}

// refused logs err, unless it only asks its caller to wait, and returns it.
func (g *Gate) refused(t Task, step string, err error) error {
	if err != nil && !transient(err) {
		g.post(event(KindRefused, t, step), rpc.AsError(err))
	}
	return err
}

func names(ids []pki.Identity) []string {
	list := make([]string, len(ids))
	for i, id := range ids {
		list[i] = id.Name
	}
	return list
}
