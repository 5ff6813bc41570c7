package overview

import (
	"context"
	"sync"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/rendezvous/rpc"
)

const (
	// maxWatches bounds the credentials whose overview a node gathers at once.
	maxWatches = 32
	// keepFor is how long a live overview is kept up after its last use.
	keepFor = 30 * time.Second
)

// Tasks is what the overview needs of a node's task engine.
type Tasks interface {
	Active() []icon.Activity
	Tasks(context.Context, rpc.Caller, a2u.Page) (a2u.List[a2u.Task], error)
	Confirmation(ctx context.Context, caller rpc.Caller, id string) (a2u.Confirmation, error)
}

// Config holds the parts of a node that the overview reads.
type Config struct {
	Mux      *rpc.Mux
	Peers    *rpc.Peers
	Log      *eventlog.Log
	Gate     *icon.Gate
	Tasks    Tasks
	Adjacent func() []nma.Adjacency
	// Agents names the node's agents beside the built-in one.
	Agents []string
	// Quiet returns other nodes that are known to have no unfinished task.
	Quiet func(context.Context) []string
}

// A Service serves one node's part, and gathers those of the others. While
// nobody asks, it does nothing.
type Service struct {
	config  Config
	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	watches int
	live    map[string]*watch // by the serial of the caller's certificate
}

// Serve offers [OpGet] on the node's Mux.
func Serve(config Config) *Service {
	s := &Service{config: config, live: map[string]*watch{}}
	s.life, s.end = context.WithCancel(context.Background())
	OpGet.Handle(config.Mux, s.get)
	opPart.Handle(config.Mux, s.servePart)
	return s
}

// Close stops all gathering.
func (s *Service) Close() error {
	s.mu.Lock()
	s.end()
	s.mu.Unlock()
	s.running.Wait()
	return nil
}

func (s *Service) get(ctx context.Context, caller rpc.Caller, in Input) (Overview, error) {
	if err := caller.RequireRead(); err != nil {
		return Overview{}, err
	}
	proof, err := OpGet.Prove(s.config.Peers, caller, in)
	if err != nil {
		return Overview{}, err
	}
	var quiet []string
	if in.Waiting {
		in.Live, quiet = false, s.config.Quiet(ctx)
	}
	w, err := s.watchFor(caller, in, proof, quiet)
	if err != nil {
		return Overview{}, err
	}
	select {
	case <-w.ready:
		return w.overview(), nil
	case <-ctx.Done():
		return Overview{}, ctx.Err()
	}
}

func (s *Service) watchFor(caller rpc.Caller, in Input, proof rpc.Envelope, quiet []string) (*watch, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w := s.live[caller.Serial]; w != nil && in.Live {
		w.renew(proof)
		return w, nil
	}
	if s.watches == maxWatches || s.life.Err() != nil {
		busy := rpc.Errorf(rpc.Conflict, "%s cannot gather one more overview now: try again shortly, or ask another node", s.config.Peers.Self())
		busy.Retryable = true
		return nil, busy.WithCode(rpc.CodeBusy)
	}
	w := newWatch(s.config.Peers, proof, in.Live, quiet)
	if s.watches++; in.Live {
		s.live[caller.Serial] = w
	}
	s.running.Go(func() {
		w.run(s.life)
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.watches--; in.Live {
			delete(s.live, caller.Serial)
		}
	})
	return w, nil
}
