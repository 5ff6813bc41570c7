// Package nma is a node's network management agent: the engine that turns
// intents into tasks and sees each to its end. It implements [a2u.Service].
//
// The engine does no thinking and changes no device. It asks an [Agent] what an
// intent calls for, puts any plan to the [Gate], collects the approvals that
// the gate demands, and has the gate run the plan.
//
// Call [Open], then [Engine.Run]. Whatever the engine answers or announces is
// on disk first, and a task that a crash interrupted goes on after the next
// Open. All methods are safe for concurrent use.
package nma

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/internal/shared"
	"github.com/tendril/tendril/internal/store"
	"github.com/tendril/tendril/internal/vault"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// Past these numbers of unfinished tasks, a submission is refused.
const (
	maxUnfinished     = 4096
	maxUnfinishedEach = 1024 // for one requester, so that none can crowd out the rest
)

// Gate is what the engine needs of supervision. [*icon.Coordinator] is one.
type Gate interface {
	Admit(icon.Task, a2u.Intent) error
	Wait(context.Context, icon.Task) error
	Screen(t icon.Task, answer string) error
	Review(context.Context, icon.Proposal) (icon.Review, error)
	Modify(ctx context.Context, old icon.Review, params jsontext.Value) (icon.Review, error)
	Run(ctx context.Context, r icon.Review, approvals []rpc.Envelope, progress func(icon.StepResult)) error
	Recall(ctx context.Context, task string) (undid bool, err error)
}

// Config holds the engine's parts, all of which are required, and its settings.
type Config struct {
	// Node proves approvals to other nodes, and gives the engine its name.
	Node    rpc.Witness
	Version string
	DB      *store.DB
	Log     *eventlog.Log
	Vault   *vault.Vault
	Gate    Gate
	Agent   Agent
	Logger  *slog.Logger
	// Election is a supervisor's, and nil on any other node.
	Election *shared.Election
	Settings
	Hooks
}

// Hooks are optional. They are given apart from the agent, and not found on it
// by type, so that an agent that wraps another cannot hide them.
type Hooks struct {
	// AgentFor names who will think about an intent. The task goes by that name
	// in policy, in orders and in the log. Empty is the node's own agent.
	AgentFor func(a2u.Intent) string
	// Recheck tells when a plan has ceased to be possible. Its error refuses an
	// approval and leaves the confirmation open (A2U B.7).
	Recheck func(context.Context, a2u.Intent, icon.Review) error
	// Peers carries delegated work to other nodes. Without it there is none.
	Peers Peers
}

// Settings are the engine's figures. A zero one takes its default.
type Settings struct {
	// Concurrency is how many tasks the agent thinks about at once: 32.
	Concurrency int `yaml:"concurrency"`
	// ThinkTimeout is how long it may think about one: 5 minutes.
	ThinkTimeout time.Duration `yaml:"think-timeout"`
	// ConfirmationTimeout is how long a confirmation stays open: 30 minutes.
	ConfirmationTimeout time.Duration `yaml:"confirmation-timeout"`
	// MaxTimeout caps that, and is how long a question stays open: 1 hour.
	MaxTimeout time.Duration `yaml:"max-timeout"`
	// Finished tasks are kept until there are KeepTasks newer ones (10,000) or
	// KeepFor has passed (30 days).
	KeepTasks int           `yaml:"keep"`
	KeepFor   time.Duration `yaml:"keep-for"`
}

func (s Settings) check() error {
	for name, value := range map[string]int64{
		"concurrency": int64(s.Concurrency), "think-timeout": int64(s.ThinkTimeout), "max-timeout": int64(s.MaxTimeout),
		"confirmation-timeout": int64(s.ConfirmationTimeout), "keep": int64(s.KeepTasks), "keep-for": int64(s.KeepFor),
	} {
		if value < 0 {
			return fmt.Errorf("the setting tasks.%s is negative; give a positive value, or none for the default", name)
		}
	}
	return nil
}

func (s Settings) withDefaults() Settings {
	return Settings{
		Concurrency:         cmp.Or(s.Concurrency, 32),
		ThinkTimeout:        cmp.Or(s.ThinkTimeout, 5*time.Minute),
		ConfirmationTimeout: cmp.Or(s.ConfirmationTimeout, 30*time.Minute),
		MaxTimeout:          cmp.Or(s.MaxTimeout, time.Hour),
		KeepTasks:           cmp.Or(s.KeepTasks, 10_000),
		KeepFor:             cmp.Or(s.KeepFor, 30*24*time.Hour),
	}
}

// Engine runs the tasks of one node.
type Engine struct {
	cfg      Config
	node     string
	ids      idSource
	queue    queue
	claims   claims
	finished chan struct{} // tells retention that a task has ended

	ctx     context.Context // ends when Run's does
	stop    context.CancelFunc
	workers sync.WaitGroup

	mu          sync.Mutex
	started     bool
	live        map[string]*task // the unfinished tasks
	byRequester map[string]int
}

var (
	_ a2u.Service = (*Engine)(nil)
	_ icon.Engine = (*Engine)(nil)
)

// Open loads the tasks that have not ended.
func Open(cfg Config) (*Engine, error) {
	if err := cfg.check(); err != nil {
		return nil, err
	}
	cfg.Settings = cfg.withDefaults()
	if cfg.AgentFor == nil {
		cfg.AgentFor = func(a2u.Intent) string { return "" }
	}
	if err := cfg.DB.Migrate("tasks", schema); err != nil {
		return nil, err
	}
	e := &Engine{
		cfg: cfg, node: cfg.Node.Keyring().Node().Name, queue: queue{free: cfg.Concurrency},
		finished: make(chan struct{}, 1), live: map[string]*task{}, byRequester: map[string]int{},
	}
	e.ctx, e.stop = context.WithCancel(context.Background())
	records, err := e.loadUnfinished()
	if err != nil {
		return nil, fmt.Errorf("load the unfinished tasks: %w", err)
	}
	if cfg.Election.Contested() {
		cfg.Election.Assign(e.succession())
	}
	for _, r := range records {
		if r.Shared && cfg.Election.Term() == nil { // a copy, unless this is the last supervisor left
			continue
		}
		t := newTask(e, r)
		t.publish(r, nil)
		e.track(t)
	}
	return e, nil
}

// Run works on tasks until ctx ends, and leaves the unfinished ones for the
// next start. It does not wait for an agent that ignores its context.
func (e *Engine) Run(ctx context.Context) error {
	e.mu.Lock()
	e.started = true
	if e.cfg.Election.Contested() {
		e.workers.Go(func() { e.followShared(ctx) })
	}
	for _, t := range e.live {
		e.workers.Go(t.work)
	}
	e.mu.Unlock()

	e.retain(ctx)

	e.mu.Lock()
	e.stop()
	e.mu.Unlock()
	e.workers.Wait()
	return nil
}

// admit makes room for a new task and sets it going.
func (e *Engine) admit(t *task) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case e.ctx.Err() != nil:
		return busy("%s is shutting down", e.node)
	case len(e.live) >= maxUnfinished:
		return busy("%s has %d unfinished tasks, which is its limit: try again later", e.node, maxUnfinished)
	case e.byRequester[t.requester] >= maxUnfinishedEach:
		return busy("%s has %d unfinished tasks on %s, which is the limit for one requester: wait for some or abort them",
			t.requester, maxUnfinishedEach, e.node)
	}
	e.track(t)
	if e.started {
		e.workers.Go(t.work)
	}
	return nil
}

func (e *Engine) track(t *task) {
	e.live[t.id] = t
	e.byRequester[t.requester]++
}

func (e *Engine) forget(t *task) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.live, t.id)
	if e.byRequester[t.requester]--; e.byRequester[t.requester] == 0 {
		delete(e.byRequester, t.requester)
	}
	close(t.gone)
	e.sweepSoon()
}

func (e *Engine) sweepSoon() {
	select {
	case e.finished <- struct{}{}:
	default:
	}
}

// unfinished returns nil if the task has ended or never was.
func (e *Engine) unfinished(id string) *task {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.live[id]
}

func busy(format string, args ...any) error {
	err := rpc.Errorf(rpc.Conflict, format, args...).WithCode(rpc.CodeBusy)
	err.Retryable = true
	return err
}
