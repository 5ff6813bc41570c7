// Package membership keeps a node in its domain, and others out.
//
// On every node a [Service] renews the certificates, passes on the revocation
// list, relays the enrolment of new neighbours and remembers the other
// members. On the supervisor it also runs the registrar and lets
// administrators invite, issue, list and revoke.
package membership

import (
	"context"
	"crypto/x509"
	"errors"
	"log/slog"
	"net"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tendril/tendril/acp"
	"github.com/tendril/tendril/acp/enrol"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/internal/shared"
	"github.com/tendril/tendril/internal/statedir"
	"github.com/tendril/tendril/internal/wait"
	"github.com/tendril/tendril/rendezvous"
	"github.com/tendril/tendril/rendezvous/rpc"
)

const (
	objectiveEST = rendezvous.Own + "est"
	// round is how often a node looks at the wall clock, since timers stand still while a machine sleeps.
	round = 15 * time.Second
)

// Config holds the parts of a node that its membership needs. All but Election are required.
type Config struct {
	Dir    *statedir.Dir
	ACP    *acp.Node
	Engine *grasp.Engine // on the ACP
	Peers  *rpc.Peers
	Mux    *rpc.Mux
	Events *eventlog.Log
	Logger *slog.Logger
	// Election is a supervisor's.
	Election *shared.Election
}

// A Service is one node's share of the work.
type Service struct {
	c         Config
	keyring   *pki.Keyring
	gossip    *gossip
	authority *pki.Authority       // nil except on the supervisor,
	est       *rendezvous.Listener // and so are these
	ledger    *statedir.Ledger
	saved     []pki.Member
}

// New registers the node's operations and objectives. Call [Service.Run] next.
func New(c Config) (_ *Service, err error) {
	s := &Service{c: c, keyring: c.Peers.Keyring()}
	if c.Election != nil {
		if err := s.supervise(); err != nil {
			return nil, err
		}
	} else {
		s.recallMembers()
	}
	opSupervisor.Handle(c.Mux, func(ctx context.Context, _ rpc.Caller, _ struct{}) (string, error) { return c.Peers.Supervisor(ctx) })
	opAppoint.Handle(c.Mux, s.appointed)
	s.gossip, err = newGossip(c)
	return s, err
}

func (s *Service) supervise() (err error) {
	s.ledger = s.c.Dir.LedgerOf(s.c.Election)
	// A new leader knows every revocation before it serves.
	s.c.Election.Assign(shared.Duty{TakeOver: func(ctx context.Context, _ *shared.Term) error { return s.copyLedger(ctx) }})
	if s.authority, err = s.c.Dir.AuthorityWith(s.ledger); err != nil {
		return err
	}
	desk{self: s.c.Peers.Self(), authority: s.authority, adopt: s.adopt, audit: s.audit}.register(s.c.Mux)
	OpAddSupervisor.Handle(s.c.Mux, s.addSupervisor)
	s.c.Peers.SetRoster(s.roster)
	// Stop and undo must work even if the ledger is damaged.
	if err := errors.Join(s.readLedger(), renewOwn(s.authority, s.keyring, s.c.Dir)); err != nil {
		s.c.Logger.Error("the domain's CA does not work", "error", err)
	}
	s.est, err = rendezvous.Listen(s.c.Engine, rendezvous.Objective{Name: objectiveEST})
	return err
}

// Run works until ctx ends.
func (s *Service) Run(ctx context.Context) error {
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return s.gossip.run(ctx) })
	tasks.Go(func() error { return enrol.Relay(ctx, s.c.ACP.ListenJoin(), s.dialRegistrar) })
	tasks.Go(func() error { s.keepRenewed(ctx); return nil })
	tasks.Go(func() error { s.keepHouse(ctx); return nil })
	if s.authority != nil {
		registrar := enrol.Registrar{Authority: s.authority, Keyring: s.keyring, Logger: s.c.Logger, Enrolled: s.welcome}
		tasks.Go(func() error { return registrar.Serve(ctx, s.est.Net()) })
		tasks.Go(func() error {
			s.c.Election.Follow(ctx, statedir.LedgerKey, func(shared.Entry) error { return s.copyLedger(ctx) })
			return nil
		})
	}
	if err := tasks.Wait(); !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil // the ACP or the engine stopped first
}

func (s *Service) dialRegistrar(ctx context.Context) (net.Conn, error) {
	channel, err := dialSupervisor(ctx, s.c.Peers, rendezvous.Objective{Name: objectiveEST})
	if err != nil {
		return nil, err
	}
	return channel.Conn(), nil
}

func dialSupervisor(ctx context.Context, peers *rpc.Peers, o rendezvous.Objective) (*rendezvous.Channel, error) {
	supervisor, err := peers.Supervisor(ctx)
	if err != nil {
		return nil, err
	}
	return peers.Dial(ctx, supervisor, o)
}

func (s *Service) welcome(_ context.Context, cert *x509.Certificate) {
	id, err := pki.IdentityOf(cert)
	if err != nil {
		return
	}
	s.c.Peers.Remember(id.Member(pki.Serial(cert)))
	s.c.Logger.Info("a node has joined", "name", id.Name, "address", id.Address)
	s.audit(EventJoined, id.Name, id.Name, id)
}

// audit does not wait: a busy database must not hold up a revocation.
func (s *Service) audit(kind eventlog.Kind, actor, object string, body any) {
	if err := s.c.Events.Post(eventlog.Event{Kind: kind, Actor: actor, Object: object}, body); err != nil {
		s.c.Logger.Error("cannot log an event", "kind", kind, "object", object, "error", err)
	}
}

func (s *Service) adopt(revocations []byte) error {
	_, err := s.keyring.Trust().SetRevocations(revocations)
	return err
}

// readLedger takes in what another supervisor or a command has written.
func (s *Service) readLedger() error {
	records, err := s.authority.Records()
	if err != nil {
		return err
	}
	s.c.Peers.Remember(records.Members()...)
	if records.Revocations == nil {
		return nil
	}
	return s.adopt(records.Revocations)
}

func (s *Service) copyLedger(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, shared.Timeout)
	defer cancel()
	return errors.Join(s.ledger.Reconcile(ctx), s.readLedger())
}

func (s *Service) roster() ([]pki.Member, error) {
	records, err := s.authority.Records()
	return records.Members(), err
}

// keepHouse runs each round, and once more as the node stops.
func (s *Service) keepHouse(ctx context.Context) {
	for more := true; more; {
		more = wait.For(ctx, round) == nil
		var err error
		if s.authority == nil {
			err = s.saveMembers()
		} else {
			err = errors.Join(s.readLedger(), renewOperator(s.authority, s.c.Dir))
		}
		if err != nil {
			s.c.Logger.Warn("cannot keep the state directory up to date", "error", err)
		}
	}
}

// recallMembers lets a domain-wide order name the nodes that are away, even after a restart.
func (s *Service) recallMembers() {
	members, err := s.c.Dir.Members()
	if err != nil {
		s.c.Logger.Warn("the list of members will be learnt again", "error", err)
	}
	s.c.Peers.Remember(members...)
	s.saved = s.c.Peers.Members()
}

func (s *Service) saveMembers() error {
	members := s.c.Peers.Members()
	if slices.Equal(members, s.saved) {
		return nil
	}
	if err := s.c.Dir.SaveMembers(members); err != nil {
		return err
	}
	s.saved = members
	return nil
}
