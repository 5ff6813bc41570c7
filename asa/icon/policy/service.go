package policy

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/internal/fan"
	"github.com/tendril/tendril/internal/shared"
	"github.com/tendril/tendril/internal/store"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// The kinds of event that a [Service] logs.
const (
	KindInstalled eventlog.Kind = "policy.installed"
	KindReacted   eventlog.Kind = "policy.reacted"
	KindNotified  eventlog.Kind = "policy.notified"
)

// What nodes ask of each other.
const (
	opInstall    rpc.Urgent[edition, nothing]      = "tendril-policy:install"
	opFetch      rpc.Urgent[holding, rpc.Envelope] = "tendril-policy:fetch"
	opReact      rpc.Urgent[incident, nothing]     = "tendril-policy:react"
	opNeighbours rpc.Op[nothing, []string]         = "tendril-policy:neighbours"
)

type nothing struct{}

type holding struct{ Version uint64 }

const pushTimeout = 5 * time.Second

// An edition is all that the supervisor signs. Any change makes a new one.
type edition struct {
	Version   uint64    `json:"version"`
	Document  string    `json:"document,omitzero"`
	Situation Situation `json:"situation"`
	// By and Time say who last changed the document, and when.
	By   string    `json:"by,omitzero"`
	Time time.Time `json:"time,omitzero"`
}

func (e edition) digest() string { return fmt.Sprintf("%x", sha256.Sum256([]byte(e.Document))) }

type inForce struct {
	edition
	*Policy
	// replaced is closed when another edition comes into force.
	replaced chan struct{}
}

// Config is what a [Service] is made from. Election and Logger may be nil.
type Config struct {
	DB    *store.DB
	Log   *eventlog.Log
	Peers icon.Peers
	Mux   *rpc.Mux
	// Election is a supervisor's, and says when it leads.
	Election *shared.Election
	// Coordinator returns the node's coordinator, which is made after the service.
	Coordinator func() *icon.Coordinator
	// Scores, if set, returns the trust scores of agents. Only a supervisor asks.
	Scores func() []Score
	// Links returns the node's live neighbours.
	Links  func() []icon.Link
	Logger *slog.Logger
}

// A Service holds the policy in force on one node. It implements [icon.Policy].
type Service struct {
	config   Config
	self     string
	opened   uint64 // the log's last event at that time
	current  atomic.Pointer[inForce]
	changing sync.Mutex // held from reading current to replacing it
}

// Open loads the stored policy and registers its operations. Call [Service.Run] next.
func Open(ctx context.Context, c Config) (*Service, error) {
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	s := &Service{config: c, self: c.Peers.Keyring().Node().Name, opened: c.Log.Last()}
	if err := c.DB.Migrate("policy", `CREATE TABLE policy (id INTEGER PRIMARY KEY CHECK (id = 1), edition BLOB NOT NULL)`); err != nil {
		return nil, err
	}
	var (
		stored []byte
		e      edition
	)
	err := c.DB.QueryRow(ctx, `SELECT edition FROM policy`).Scan(&stored)
	if err == nil {
		err = json.Unmarshal(stored, &e)
	}
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return nil, fmt.Errorf("read the stored policy: %w", err)
	}
	p, err := load("the stored policy", []byte(e.Document))
	if err != nil { // as after a downgrade; the node must still start, to be reached and put right
		c.Logger.Error("every change is refused until a policy is applied", "error", err)
		p = &Policy{doc: defaults()}
		p.doc.Rules = []rule{{Name: "unreadable-policy", At: icon.BeforeWrite, Then: deny, Reason: err.Error()}}
	}
	s.enforce(e, p.doc)
	s.serve(c.Mux)
	c.Election.Assign(shared.Duty{TakeOver: s.inherit, Serve: func(t *shared.Term) { s.watchHealth(t.Context()) }})
	return s, nil
}

// Run calls webhooks and reacts to agents until ctx ends.
func (s *Service) Run(ctx context.Context) error { return s.watchLog(ctx) }

// Decide implements [icon.Policy].
func (s *Service) Decide(q icon.Question) icon.Verdict { return s.current.Load().Decide(q) }

// Settings implements [icon.Policy].
func (s *Service) Settings() icon.Settings { return s.current.Load().Settings() }

func (s *Service) supervises() bool { return s.config.Election.Term() != nil }

// editionKey holds the domain's latest edition. Each node has a copy in its own table.
const editionKey = "policy"

// inherit puts in force what earlier leaders published. A store that is behind
// this node's copy is new or has been restored, and is given the copy.
func (s *Service) inherit(ctx context.Context, term *shared.Term) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	stored, _, err := shared.Load[edition](term, editionKey)
	switch own := s.current.Load().edition; {
	case err != nil || stored.Version == own.Version:
		return err
	case stored.Version < own.Version:
		return term.Put(editionKey, own)
	}
	return s.install(ctx, stored, s.self, nil)
}

func (s *Service) enforce(e edition, d *document) {
	p := &Policy{doc: d, now: e.Situation, version: e.Version}
	if old := s.current.Swap(&inForce{e, p, make(chan struct{})}); old != nil {
		close(old.replaced)
	}
}

// read returns an edition's document. The caller holds s.changing.
func (s *Service) read(e edition) (*document, error) {
	if now := s.current.Load(); e.Document == now.Document {
		return now.doc, nil
	}
	p, err := load("policy", []byte(e.Document))
	if err != nil {
		return nil, rpc.Errorf(rpc.UnprocessableContent, "%s cannot read the policy: %w", s.self, err)
	}
	return p.doc, nil
}

// install stores an edition and puts it in force. The caller holds s.changing.
// Given a term, it shares the edition first, but never one that cannot be read.
func (s *Service) install(ctx context.Context, e edition, actor string, term *shared.Term) error {
	doc, err := s.read(e)
	if err == nil && term != nil {
		err = term.Put(editionKey, e)
	}
	if err != nil {
		return err
	}
	stored, err := json.Marshal(e)
	if err != nil {
		return err
	}
	err = s.config.DB.Write(context.WithoutCancel(ctx), func(tx *store.Tx) error {
		_, err := tx.Exec(`REPLACE INTO policy VALUES (1, ?)`, stored)
		// The log gets no document, whose webhooks may hold secrets.
		return errors.Join(err, s.config.Log.Append(tx, eventlog.Event{Kind: KindInstalled, Actor: actor}, e.status()))
	})
	if err == nil {
		s.enforce(e, doc)
	}
	return err
}

// adopt installs an edition that the supervisor signed, if wanted says so of the one in force.
func (s *Service) adopt(ctx context.Context, signer rpc.Caller, e edition, wanted func(*inForce) bool) error {
	if err := signer.Require(pki.Supervisor); err != nil {
		return err
	}
	s.changing.Lock()
	defer s.changing.Unlock()
	if !wanted(s.current.Load()) {
		return nil
	}
	return s.install(ctx, e, signer.Name, nil)
}

func (s *Service) pushed(ctx context.Context, caller rpc.Caller, e edition) (nothing, error) {
	return nothing{}, s.adopt(ctx, caller, e, func(now *inForce) bool { return e.Version > now.Version })
}

// CatchUp fetches the supervisor's edition. It suits [icon.Config].
func (s *Service) CatchUp(ctx context.Context, supervisor *rpc.Client) error {
	before := s.current.Load()
	signed, err := opFetch.Call(ctx, supervisor, holding{before.Version})
	if err != nil || len(signed) == 0 {
		return err
	}
	signer, e, err := opInstall.Verify(s.config.Peers, signed)
	if err != nil {
		return err
	}
	// Unlike a push, this answer is fresh, so it also counts if the supervisor
	// has been restored from a backup.
	return s.adopt(ctx, signer, e, func(now *inForce) bool { return now == before || e.Version > now.Version })
}

// fetch answers with nothing if the caller is up to date.
func (s *Service) fetch(_ context.Context, caller rpc.Caller, held holding) (rpc.Envelope, error) {
	if caller.Kind != pki.Node {
		return nil, rpc.Errorf(rpc.Forbidden, "only nodes fetch policy; use `tendril policy show`")
	}
	e := s.current.Load().edition
	if e.Version == held.Version {
		return nil, nil
	}
	// The caller takes this even in place of a later edition, so only the leader may give it.
	if term := s.config.Election.Term(); term == nil || term.Confirm() != nil {
		return nil, rpc.Errorf(rpc.Conflict, "%s does not lead", s.self)
	}
	return opInstall.Prove(s.config.Peers, rpc.Caller{Identity: s.config.Peers.Keyring().Node().Identity}, e)
}

// amend makes the next edition, on the supervisor, unless edit leaves all as it is.
func (s *Service) amend(ctx context.Context, actor string, edit func(next *edition, now *Policy) error) (changed bool, err error) {
	term := s.config.Election.Term()
	if term == nil {
		name, _ := s.config.Peers.Supervisor(ctx) // only for the message
		if name == s.self {
			return false, rpc.Errorf(rpc.Conflict, "no supervisor leads now: `tendril supervisor list` may say why")
		}
		return false, rpc.Errorf(rpc.Conflict, "policy is changed on the supervisor: send this to %s", cmp.Or(name, "it"))
	}
	s.changing.Lock()
	defer s.changing.Unlock()
	now := s.current.Load()
	next := now.edition
	if err := edit(&next, now.Policy); err != nil || next.Document == now.Document && next.Situation.equal(now.Situation) {
		return false, err
	}
	next.Version++
	if s.config.Scores != nil {
		next.Situation.Trust = s.config.Scores()
	}
	return true, s.install(ctx, next, actor, term)
}

func (s Situation) equal(t Situation) bool {
	return s.Threat == t.Threat && slices.Equal(s.LinksDown, t.LinksDown) && slices.Equal(s.NodesDown, t.NodesDown) && slices.Equal(s.Lowered, t.Lowered) && slices.Equal(s.Trust, t.Trust)
}

// Rescore publishes the scores of [Config.Scores] if they change the authority of
// any agent. Others wait for the next edition, since each goes to every node.
func (s *Service) Rescore(ctx context.Context) error {
	if !s.supervises() {
		return nil
	}
	changed, err := s.amend(ctx, s.self, func(next *edition, now *Policy) error {
		situation := now.now
		situation.Trust = s.config.Scores()
		rescored := now.In(situation)
		if slices.ContainsFunc(situation.Trust, func(s Score) bool {
			before, _ := now.agent(agentName(s.Agent))
			after, _ := rescored.agent(agentName(s.Agent))
			return before.Authority != after.Authority
		}) {
			next.Situation = situation
		}
		return nil
	})
	if changed && err == nil {
		s.push(ctx)
	}
	return err
}

// publish is amend and then push.
func (s *Service) publish(ctx context.Context, actor string, edit func(next *edition, now *Policy) error) (Publication, error) {
	if _, err := s.amend(ctx, actor, edit); err != nil {
		return Publication{}, err
	}
	return s.push(ctx), nil
}

// push sends the edition in force to every node. One that misses it catches up before it writes.
func (s *Service) push(ctx context.Context) Publication {
	ctx, cancel := context.WithTimeout(ctx, pushTimeout)
	defer cancel()
	e, nodes := s.current.Load().edition, s.members(ctx)
	return Publication{Version: e.Version, Nodes: fan.Out(nodes, func(node string) Delivery {
		if _, err := opInstall.Call(ctx, s.config.Peers.Client(node), e); err != nil {
			return Delivery{Node: node, Reason: err.Error()}
		}
		return Delivery{Node: node, Applied: true}
	})}
}

func (s *Service) members(ctx context.Context) []string {
	found, _ := s.config.Peers.Nodes(ctx) // those known will do
	return sortedSet(slices.Concat(found, s.config.Peers.Known(), []string{s.self}))
}
