package audit

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/internal/store"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// The kinds of event that the service records. Each has the other node as its Object.
const (
	// KindForked is an alarm: a node's log is no longer what that node told before.
	KindForked eventlog.Kind = "audit.forked"
	// KindGap says that some of a node's events expired before they could be vouched for.
	KindGap eventlog.Kind = "audit.gap"
	// KindAccepted says that a person has accepted a node's log as it is now.
	KindAccepted eventlog.Kind = "audit.accepted"
	// KindSkewed is an alarm: a node's clock is too far from this one's to be followed.
	KindSkewed eventlog.Kind = "clock.skewed"
	// KindClockReset says that this node's stamps have come back from the future.
	KindClockReset eventlog.Kind = "clock.reset"
)

const (
	// patience is how long an answer waits for a node that says nothing.
	patience = 2 * time.Second
	// atOnce is how many nodes are called at a time.
	atOnce = 64
	// alarmEvery is how often an alarm about one node is repeated.
	alarmEvery = time.Hour
)

const schema = `
-- The latest checkpoint of each supervisor for which this node is a witness.
CREATE TABLE audit_witnessed (node TEXT PRIMARY KEY, checkpoint BLOB NOT NULL);
CREATE TABLE audit_pseudonyms (id INTEGER PRIMARY KEY, key BLOB NOT NULL);`

// Config holds the parts of a node that a [Service] works with.
type Config struct {
	DB    *store.DB
	Log   *eventlog.Log
	Peers *rpc.Peers
	Mux   *rpc.Mux
	// Neighbours names the nodes one hop away, of which a supervisor picks its witnesses.
	Neighbours func() []string
	// Routes returns the prefixes of the nodes to which this one has a route of its own.
	Routes func() []netip.Prefix
	// Busy reports whether this node has an unfinished task.
	Busy func() bool
	// Checkpoints and Logger may be nil.
	Checkpoints Checkpoints
	Logger      *slog.Logger
	// TimeSource says where the log's clock comes from. Empty asks the system.
	TimeSource string
}

// A Service is one node's part in the domain's audit trail.
type Service struct {
	cfg  Config
	self string

	mu      sync.Mutex
	alarmed map[alarm]time.Time
	words   map[string]word // by node
}

// Open registers the operations, and gives the node's calls its logical clock.
// Call [Service.Run] next.
func Open(cfg Config) (*Service, error) {
	if err := cfg.DB.Migrate("audit", schema); err != nil {
		return nil, err
	}
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	s := &Service{cfg: cfg, self: cfg.Peers.Self(), alarmed: map[alarm]time.Time{}, words: map[string]word{}}
	cfg.Peers.SetClock(carrier{s})

	serve(s, OpTrajectory, requireRecord, s.trajectory)
	serve(s, OpWhy, rpc.Caller.RequireRead, s.why)
	serve(s, OpVerify, requireWholeView, s.verify)
	serve(s, OpCheckpoints, requireWholeView, s.checkpoints)
	serve(s, OpClocks, rpc.Caller.RequireRead, s.clocks)
	serve(s, OpAccept, requireAdmin, s.accept)
	feedExport.Handle(cfg.Mux, s.export)

	opStatus.Handle(cfg.Mux, s.status)
	opSend.Handle(cfg.Mux, s.receive)
	opFetch.Handle(cfg.Mux, forSupervisors(s.batchAfter))
	opHeads.Handle(cfg.Mux, forSupervisors(s.heads))
	opRelay.Handle(cfg.Mux, forSupervisors(s.relay))
	opQuiet.Handle(cfg.Mux, s.serveQuiet)
	opWitness.Handle(cfg.Mux, s.witness)
	opHeld.Handle(cfg.Mux, forSupervisors(s.held))
	opScan.Handle(cfg.Mux, forSupervisors(s.scan))
	opRelease.Handle(cfg.Mux, forSupervisors(s.release))
	return s, nil
}

func (s *Service) own() *eventlog.History { return s.cfg.Log.History(s.self) }
func (s *Service) ca() *x509.Certificate  { return s.cfg.Peers.Keyring().Trust().Anchor() }
func (s *Service) supervises() bool       { return s.cfg.Peers.Keyring().Node().Has(pki.Supervisor) }

// A question is who asks, and whether the answer comes from the whole domain.
type question struct {
	rpc.Caller
	Scope
}

// passed is a question that a node passes to a supervisor. The supervisor
// answers the person who signed it, since being a node grants nothing.
type passed struct {
	Proof rpc.Envelope `json:"proof"`
}

// serve has op answered by a supervisor, or by this node alone if none will.
func serve[In, Out any](s *Service, op rpc.Op[In, Out], allow func(rpc.Caller) error, answer func(context.Context, question, In) (Out, error)) {
	pass := rpc.Op[passed, Out](op + "-passed")
	pass.Handle(s.cfg.Mux, func(ctx context.Context, _ rpc.Caller, p passed) (out Out, err error) {
		caller, in, err := op.VerifyWithin(s.cfg.Peers, p.Proof, rpc.MaxClockSkew)
		if err == nil && !s.supervises() {
			err = rpc.Errorf(rpc.Forbidden, "%s is not a supervisor", s.self)
		}
		if err = cmp.Or(err, allow(caller)); err != nil {
			return out, err
		}
		return answer(ctx, question{caller, Scope{By: s.self}}, in)
	})
	op.Handle(s.cfg.Mux, func(ctx context.Context, caller rpc.Caller, in In) (out Out, err error) {
		if err := allow(caller); err != nil {
			return out, err
		}
		q := question{caller, Scope{By: s.self}}
		if !s.supervises() {
			var supervisor string
			var proof rpc.Envelope
			if supervisor, err = s.findSupervisor(ctx); err == nil {
				proof, err = op.Prove(s.cfg.Peers, caller, in)
			}
			if err == nil {
				out, err = pass.Call(ctx, s.cfg.Peers.Client(supervisor), passed{proof})
				if !rpc.Unanswered(err) && !rpc.Is(err, rpc.Forbidden) {
					return out, err
				}
			}
			q.Alone = err.Error()
		}
		return answer(ctx, q, in)
	})
}

// findSupervisor returns one that answers, the leader if it does.
func (s *Service) findSupervisor(ctx context.Context) (string, error) {
	searching, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	leader, err := s.cfg.Peers.Supervisor(searching)
	if err != nil {
		return "", err
	}
	others := slices.DeleteFunc(s.cfg.Peers.Supervisors(), func(name string) bool { return name == leader })
	for _, name := range append([]string{leader}, others...) {
		if _, err = s.ask(ctx, name); err == nil {
			return name, nil
		}
	}
	return "", err
}

// exportsInClear reports whether a reader may take the whole record away with its
// addresses, names and prompts (ICON OBS-6). That comes with any duty beyond reading.
func exportsInClear(c rpc.Caller) bool {
	return slices.ContainsFunc(c.Roles, func(r pki.Role) bool { return r != pki.ReadOnly && r != pki.Dial && r != pki.Audit })
}

// requireRecord guards the answers that have pseudonyms for whoever lacks the right to more.
func requireRecord(c rpc.Caller) error {
	if c.Has(pki.Audit) {
		return nil
	}
	return c.RequireRead()
}

func requireWholeView(c rpc.Caller) error {
	return cmp.Or(c.RequireNoTenant("the log"), c.RequireRead())
}

func requireAdmin(c rpc.Caller) error { return c.Require(pki.Admin) }

func forSupervisors[In, Out any](handle func(context.Context, In) (Out, error)) func(context.Context, rpc.Caller, In) (Out, error) {
	return func(ctx context.Context, caller rpc.Caller, in In) (out Out, err error) {
		if err := caller.Require(pki.Supervisor); err != nil {
			return out, err
		}
		return handle(ctx, in)
	}
}

// nodes returns those that q can be answered for: the members, and any other whose history is held.
func (s *Service) nodes(ctx context.Context, q question) []string {
	if q.Alone != "" {
		return []string{s.self}
	}
	names, _ := s.cfg.Peers.Nodes(ctx) // what it could not add has sent no events either
	for node := range s.cfg.Log.Heads() {
		names = append(names, node)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// call is a call to a node that is given up if that does not answer in time.
func call[In, Out any](ctx context.Context, s *Service, op rpc.Op[In, Out], node string, limit time.Duration, in In) (Out, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("no answer within %v", limit))
	defer cancel()
	return op.Call(ctx, s.cfg.Peers.Client(node), in)
}

type alarm struct {
	kind eventlog.Kind
	node string
}

// remark is the body of the service's events.
type remark struct {
	Reason string `json:"reason"`
	// Checkpoint is the evidence, if there is any.
	Checkpoint string `json:"checkpoint,omitzero"`
}

// raise records an alarm about a node, unless it has done so lately.
func (s *Service) raise(kind eventlog.Kind, node string, r remark) {
	s.mu.Lock()
	last, raised := s.alarmed[alarm{kind, node}]
	if raised = raised && time.Since(last) < alarmEvery; !raised {
		s.alarmed[alarm{kind, node}] = time.Now()
	}
	s.mu.Unlock()
	if !raised {
		err := s.cfg.Log.Post(eventlog.Event{Kind: kind, Actor: s.self, Object: node}, r)
		s.cfg.Logger.Warn(r.Reason, "event", kind, "recorded", err == nil)
	}
}

// pseudonymKey makes the key at first use.
func (s *Service) pseudonymKey(ctx context.Context) (key []byte, err error) {
	err = s.cfg.DB.Write(ctx, func(tx *store.Tx) error {
		_, err := tx.Exec(`INSERT OR IGNORE INTO audit_pseudonyms VALUES (1, ?)`, []byte(rand.Text()))
		return cmp.Or(err, tx.QueryRow(`SELECT key FROM audit_pseudonyms`).Scan(&key))
	})
	return key, err
}
