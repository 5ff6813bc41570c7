// Package trust closes the loop from what agents did to what they may do.
//
// A supervisor follows the domain's events and scores each agent by the outcomes
// that gates verified, never by what the agent says of itself (ICON ARC-7). Policy
// turns a score into authority. The supervisor also flags an agent that is slower
// or fails more than it used to (ARC-9), and keeps operators' feedback, which can
// become a rule or a part of the model's prompt (ARC-5).
//
// Scores are a function of the log alone, so each supervisor comes to the same
// ones, and a restart changes none.
package trust

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"

	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/asa/icon/policy"
	"github.com/tendril/tendril/internal/shared"
	"github.com/tendril/tendril/internal/store"
	"github.com/tendril/tendril/internal/wait"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// The kinds of event that a [Service] logs.
const (
	KindEvaluated eventlog.Kind = "trust.evaluated" // with an [Evaluation]
	KindDrifted   eventlog.Kind = "trust.drifted"   // with a [Drift]
	KindSteadied  eventlog.Kind = "trust.steadied"  // with the [Drift] that is over

	KindGiven     eventlog.Kind = "feedback.given"     // with a [Feedback]
	KindAccepted  eventlog.Kind = "feedback.accepted"  // with a [Version]
	KindWithdrawn eventlog.Kind = "feedback.withdrawn" // with a [Version]
)

const (
	// saveEvery is how long a change may stay unsaved, unless it moved a score or a flag.
	saveEvery  = 5 * time.Second
	retryAfter = time.Second
)

const schema = `
CREATE TABLE trust_agents (name TEXT PRIMARY KEY, record BLOB NOT NULL);
CREATE TABLE trust_place (id INTEGER PRIMARY KEY CHECK (id = 1), place BLOB NOT NULL)`

// Config is what a [Service] is made from. Only Logger may be nil.
type Config struct {
	Node   string
	DB     *store.DB
	Log    *eventlog.Log
	Shared shared.Store
	Policy *policy.Service
	Mux    *rpc.Mux
	Logger *slog.Logger
	// Supervisors names the nodes that may finish one another's tasks. It may be nil.
	Supervisors func() []string
}

// A Service is a supervisor's judgement of the domain's agents. It is safe for concurrent use.
type Service struct {
	config      Config
	dirty, news chan struct{} // there is something to save, and something to save at once

	mu     sync.Mutex
	ledger ledger
	scores []policy.Score // as last saved, so that a crash never takes back one that was published
}

// Open loads the scores and registers the operations. Call [Service.Run] next.
func Open(ctx context.Context, c Config) (*Service, error) {
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	s := &Service{config: c, dirty: make(chan struct{}, 1), news: make(chan struct{}, 1), ledger: newLedger()}
	s.ledger.supervisors = c.Supervisors
	if err := c.DB.Migrate("trust", schema); err != nil {
		return nil, err
	}
	if err := s.load(ctx); err != nil {
		return nil, fmt.Errorf("read the trust scores: %w", err)
	}
	s.serve(c.Mux)
	return s, nil
}

func (s *Service) load(ctx context.Context) error {
	var stored []byte
	err := s.config.DB.QueryRow(ctx, `SELECT place FROM trust_place`).Scan(&stored)
	if errors.Is(err, sql.ErrNoRows) {
		return nil
	} else if err = cmp.Or(err, json.Unmarshal(stored, &s.ledger.place)); err != nil {
		return err
	}
	rows, err := s.config.DB.Query(ctx, `SELECT record FROM trust_agents`)
	if err != nil {
		return err
	}
	records, err := store.Collect(rows, func(row *sql.Rows) (r *record, err error) {
		if err = row.Scan(&stored); err == nil {
			err = json.Unmarshal(stored, &r)
		}
		return r, err
	})
	if err != nil {
		return err
	}
	for _, r := range records {
		s.ledger.agents[r.Name] = r
	}
	s.scores = s.ledger.scores()
	return nil
}

// Scores suits [policy.Config].
func (s *Service) Scores() []policy.Score {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.scores
}

// Agents returns what is known of each agent, by name and without the evidence.
func (s *Service) Agents() []Agent {
	s.mu.Lock()
	defer s.mu.Unlock()
	var agents []Agent
	for _, name := range slices.Sorted(maps.Keys(s.ledger.agents)) {
		agents = append(agents, s.describe(s.ledger.agents[name]))
	}
	return agents
}

// Republish has policy look at the scores again. It is for a supervisor that
// begins to lead, since the last one may have died before it acted on them.
func (s *Service) Republish() {
	signal(s.news)
	signal(s.dirty)
}

// Run judges agents until ctx ends. After an error it may be called again, and misses nothing.
func (s *Service) Run(ctx context.Context) error {
	loops, ctx := errgroup.WithContext(ctx)
	loops.Go(func() error { return s.follow(ctx) })
	loops.Go(func() error { return s.publish(ctx) })
	return loops.Wait()
}

func (s *Service) follow(ctx context.Context) error {
	s.mu.Lock()
	from := maps.Clone(s.ledger.Cursor)
	s.mu.Unlock()
	for e, err := range s.config.Log.FollowDomain(ctx, from, eventlog.Filter{}) {
		if err != nil {
			return err
		}
		for !s.take(e) { // the rest waits in the log
			if err := wait.For(ctx, retryAfter/10); err != nil {
				return err
			}
		}
	}
	return nil
}

// take refuses an event while too many findings are unsaved.
func (s *Service) take(e eventlog.Event) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.ledger.findings) >= maxFindings {
		return false
	}
	s.ledger.take(e)
	if len(s.ledger.findings) > 0 {
		signal(s.news)
	}
	if len(s.ledger.changed) > 0 {
		signal(s.dirty)
	}
	return true
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// publish saves what has changed, and then has policy act on it. What is unsaved
// at the end is worked out again after the next start.
func (s *Service) publish(ctx context.Context) error {
	for {
		if err := cmp.Or(s.save(ctx), s.config.Policy.Rescore(ctx)); err != nil && ctx.Err() == nil {
			s.config.Logger.Error("cannot publish trust scores", "error", err)
			_ = wait.For(ctx, retryAfter) // the next turn sees the context end
			continue
		}
		select {
		case <-s.dirty:
		case <-ctx.Done():
			return nil
		}
		select {
		case <-s.news:
		case <-time.After(saveEvery):
		case <-ctx.Done():
			return nil
		}
	}
}

// save stores the ledger and logs its findings in one transaction, so that each is logged once.
func (s *Service) save(ctx context.Context) error {
	s.mu.Lock()
	l := &s.ledger
	changed, findings, scores := l.changed, slices.Clip(l.findings), l.scores()
	if len(changed) == 0 {
		s.mu.Unlock()
		return nil
	}
	place, err := json.Marshal(l.place)
	records := map[string][]byte{}
	for name := range changed {
		var failed error
		records[name], failed = json.Marshal(l.agents[name])
		err = errors.Join(err, failed)
	}
	l.changed = map[string]bool{}
	s.mu.Unlock()

	if err == nil {
		err = s.config.DB.Write(ctx, func(tx *store.Tx) error { return s.write(tx, place, records, findings) })
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		maps.Copy(l.changed, changed)
		return err
	}
	s.scores, l.findings = scores, l.findings[len(findings):]
	for _, f := range findings {
		if d, ok := f.body.(Drift); ok && f.Kind == KindDrifted {
			s.config.Logger.Warn("an agent has drifted", "agent", f.Object, "measure", d.Measure, "detail", d.Detail)
		}
	}
	return nil
}

func (s *Service) write(tx *store.Tx, place []byte, records map[string][]byte, findings []finding) error {
	_, err := tx.Exec(`REPLACE INTO trust_place VALUES (1, ?)`, place)
	for name, record := range records {
		_, failed := tx.Exec(`REPLACE INTO trust_agents VALUES (?, ?)`, name, record)
		err = errors.Join(err, failed)
	}
	for _, f := range findings {
		f.Actor = s.config.Node
		err = errors.Join(err, s.config.Log.Append(tx, f.Event, f.body))
	}
	return err
}
