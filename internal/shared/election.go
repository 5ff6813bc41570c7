package shared

import (
	"context"
	"crypto/cipher"
	"crypto/rand"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/internal/wait"
)

// The leader rewrites its pulse, and another takes over when that stands still.
// An etcd lease would be too slow: it lasts 2 s at least, and starts afresh when
// etcd changes its own leader, which is often at the same moment.
const (
	electionPrefix = "election/"
	leaderKey      = electionPrefix + "leader"
	pulseKey       = electionPrefix + "pulse"

	pulsePeriod    = 200 * time.Millisecond
	pollPeriod     = 100 * time.Millisecond
	attemptTimeout = 500 * time.Millisecond
	patience       = 1200 * time.Millisecond
)

// ErrCloned is the trouble of a supervisor that sees another lead in its name.
var ErrCloned = errors.New("another running node has this supervisor's name and keys: stop the copy, and never start two nodes from one state directory")

// A Duty is work that only the leading supervisor does. Either part may be nil.
type Duty struct {
	// TakeOver loads what earlier terms left. No work of a term begins until that
	// of every duty has, in the order assigned. An error ends the term.
	TakeOver func(context.Context, *Term) error
	// Serve follows a TakeOver that succeeded, and returns by the term's end.
	Serve func(*Term)
}

// An Election is one supervisor's part in choosing the leader. Nil is that of a
// node that never leads. Assign its duties, then call [Election.Run].
type Election struct {
	store   Store
	self    claim
	fit     func() error
	log     *slog.Logger
	duties  []Duty
	alone   *Term
	term    atomic.Pointer[Term]
	trouble atomic.Pointer[error]
	leader  atomic.Pointer[claim] // as the last poll found it
	ousted  atomic.Uint64         // the term that this supervisor does not wait for
	cipher  cipher.AEAD
}

// A claim is the value of leaderKey. One with no name is a resignation.
type claim struct {
	Name    string `json:"name,omitzero"`
	Process string `json:"process,omitzero"`
	Term    uint64 `json:"term"`
}

// NewElection makes a supervisor a candidate among all that use the store.
// While fit returns an error, it neither stands nor holds on to the lead.
func NewElection(s Store, name string, fit func() error, log *slog.Logger) *Election {
	return &Election{store: s, fit: fit, self: claim{Name: name, Process: rand.Text()}, log: log}
}

// Alone returns the election of a supervisor that has the store to itself. It
// leads from the start, and for good, even if the store fails.
func Alone(s Store, log *slog.Logger) *Election {
	e := &Election{store: s, log: log, alone: &Term{Store: s}}
	e.alone.ctx, e.alone.end = context.WithCancelCause(context.Background())
	return e
}

// Contested reports whether other supervisors may lead in this one's place.
func (e *Election) Contested() bool { return e != nil && e.alone == nil }

// Store returns the shared state, which a supervisor can use without leading.
func (e *Election) Store() Store { return e.store }

// Assign adds a duty.
func (e *Election) Assign(d Duty) {
	if e != nil {
		e.duties = append(e.duties, d)
	}
}

// Term returns nil unless this supervisor leads.
func (e *Election) Term() *Term {
	if e == nil {
		return nil
	}
	if e.alone != nil {
		return e.alone
	}
	if t := e.term.Load(); t != nil && t.ctx.Err() == nil {
		return t
	}
	return nil
}

// Trouble returns what now keeps this supervisor from leading, other than a leader.
func (e *Election) Trouble() error {
	if err := e.trouble.Load(); err != nil {
		return *err
	}
	return nil
}

// Leader returns who held the lead when this supervisor, standing by, last looked.
// The name is empty if nobody did or the store did not answer.
func (e *Election) Leader() (name string, term uint64) {
	if e == nil {
		return "", 0
	}
	if c := e.leader.Load(); c != nil {
		return c.Name, c.Term
	}
	return "", 0
}

// Oust has this supervisor claim the lead from a term, though that is alive.
func (e *Election) Oust(term uint64) { e.ousted.Store(term) }

func (e *Election) note(err error) {
	if was := e.trouble.Swap(&err); err != nil && (was == nil || *was == nil) {
		e.log.Warn("this supervisor cannot stand for election", "reason", err)
	}
}

// Run stands for election, and serves each term that it wins, until ctx ends.
func (e *Election) Run(ctx context.Context) {
	if e.alone != nil {
		context.AfterFunc(ctx, func() { e.alone.end(nil) })
		e.serve(e.alone)
		return
	}
	for t := e.campaign(ctx); t != nil; t = e.campaign(ctx) {
		var pulse sync.WaitGroup
		pulse.Go(func() { t.keepAlive(e.fit) })
		e.log.Info("this supervisor leads", "term", t.Number)
		e.serve(t)
		pulse.Wait()
		e.resign(t)
		if ctx.Err() == nil {
			e.log.Warn("the term has ended", "term", t.Number, "reason", context.Cause(t.ctx))
		}
		_ = wait.For(ctx, 3*pollPeriod) // one that has just failed lets the others go first
	}
}

func (e *Election) serve(t *Term) {
	var ready []Duty
	for _, d := range e.duties {
		if err := d.takeOver(t); err == nil || t == e.alone {
			if ready = append(ready, d); err != nil && t.ctx.Err() == nil {
				e.log.Error("cannot read the domain's shared state", "error", err)
			}
		} else {
			t.Resign(err)
			break
		}
	}
	e.term.Store(t)
	var work sync.WaitGroup
	for _, d := range ready {
		if d.Serve != nil {
			work.Go(func() { d.Serve(t) })
		}
	}
	<-t.ctx.Done()
	work.Wait()
}

func (d Duty) takeOver(t *Term) error {
	if d.TakeOver == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(t.ctx, 10*Timeout)
	defer cancel()
	return d.TakeOver(ctx, t)
}

// resign spares the others their patience.
func (e *Election) resign(t *Term) {
	ctx, cancel := context.WithTimeout(context.Background(), attemptTimeout)
	defer cancel()
	_ = e.put(ctx, t.fence, claim{Term: t.Number}) // or the pulse tells them
}

func (e *Election) put(ctx context.Context, unchanged Revisions, c claim) error {
	text, err := json.Marshal(c)
	if err != nil {
		return err
	}
	return e.store.Commit(ctx, unchanged, Write{leaderKey, text})
}

// A ballot is what a candidate has seen and done in one campaign.
type ballot struct {
	latest   int64     // the revision of the leader's last sign of life,
	since    time.Time // and when it was first seen
	namesake int       // signs in a row from another process of this name
	blind    bool      // the last poll failed
	claimed  uint64
}

// campaign returns the next term that this supervisor wins, or nil when ctx ends.
func (e *Election) campaign(ctx context.Context) *Term {
	for b := new(ballot); ctx.Err() == nil; {
		claimed := b.claimed
		t, err := e.poll(ctx, b)
		if ctx.Err() == nil && err != nil && !errors.Is(err, ErrChanged) {
			e.note(err)
		}
		if t != nil {
			e.note(nil)
			return t
		}
		if err != nil || b.claimed == claimed {
			_ = wait.For(ctx, pollPeriod) // the loop sees the context end
		}
	}
	return nil
}

// poll looks at the leader once, and claims its place if it has gone. A claim
// counts when a later poll finds it, so one whose answer was lost counts too.
func (e *Election) poll(life context.Context, b *ballot) (*Term, error) {
	var leader claim
	defer e.leader.Store(&leader)
	if err := e.fit(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(life, attemptTimeout)
	defer cancel()
	entries, err := e.store.List(ctx, electionPrefix)
	blind := b.blind
	if b.blind = err != nil; b.blind {
		return nil, err
	}
	seen := Revisions{leaderKey: 0, pulseKey: 0}
	for _, entry := range entries {
		if seen[entry.Key] = entry.Revision; entry.Key == leaderKey {
			if err := json.Unmarshal(entry.Value, &leader); err != nil {
				return nil, err
			}
		}
	}
	mine := leader.Process == e.self.Process
	if mine && leader.Term == b.claimed {
		t := &Term{Number: leader.Term, Store: e.store, fence: Revisions{leaderKey: seen[leaderKey]}}
		t.ctx, t.end = context.WithCancelCause(life)
		return t, nil
	}
	if latest := max(seen[leaderKey], seen[pulseKey]); latest != b.latest {
		if b.namesake++; leader.Name != e.self.Name || mine {
			b.namesake = 0
		}
		if b.latest, b.since = latest, time.Now(); blind {
			b.since = b.since.Add(-patience / 2) // this sign may be as old as the outage, and a live leader soon gives another
		}
	}
	if b.namesake > 3 { // one or two may be this node's own, from before a restart
		e.note(ErrCloned)
	} else {
		e.note(nil)
	}
	if leader.Term == e.ousted.Load() {
		delete(seen, pulseKey)
	} else if leader.Name != "" && !mine && time.Since(b.since) < patience {
		return nil, nil
	}
	next := e.self
	next.Term = NextTerm(leader.Term)
	b.claimed = next.Term
	return nil, e.put(ctx, seen, next)
}

// Follow calls take with each entry under a prefix, as [Store.Watch] yields
// them, until ctx ends. After any failure it begins again.
func (e *Election) Follow(ctx context.Context, prefix string, take func(Entry) error) {
	retry := time.Second
	for pause := time.Duration(0); wait.For(ctx, pause) == nil; pause = pollPeriod {
		if e.follow(ctx, prefix, take, retry) {
			retry = time.Second
		} else {
			retry = min(2*retry, time.Minute)
		}
	}
}

// follow reports whether it took every entry. If it cannot take one, it goes on
// with the others until it is time to retry.
func (e *Election) follow(ctx context.Context, prefix string, take func(Entry) error, retry time.Duration) (whole bool) {
	watching, cancel := context.WithCancel(ctx)
	defer cancel()
	whole = true
	for entry, err := range e.store.Watch(watching, prefix) {
		if err != nil { // the election reports a store that is away
			break
		}
		if err := take(entry); err != nil && whole && ctx.Err() == nil {
			e.log.Error("cannot keep a copy of the shared state", "key", entry.Key, "error", err)
			whole = false
			defer time.AfterFunc(retry, cancel).Stop()
		}
	}
	return whole
}
