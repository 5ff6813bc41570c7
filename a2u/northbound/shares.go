package northbound

import (
	"cmp"
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/tendril/tendril/rendezvous/rpc"
)

// DefaultRate is the default of [NewShares].
const DefaultRate = 500

const (
	// burstSeconds is how many seconds' worth of requests may come at once.
	burstSeconds = 2
	// company is how long after its last request an identity counts as present.
	company = 5 * time.Second
	// maxOpen bounds the requests of one identity that are being served.
	maxOpen = 256
	// maxBulk bounds the whole lists that are being read.
	maxBulk = 2
	// brake delays a refusal, so that a flood of retries costs little.
	brake = 50 * time.Millisecond
)

// Shares keeps one identity from crowding out the others. An identity that is
// alone may use the whole server, since holding it back would help nobody.
type Shares struct {
	rate float64

	readers *semaphore.Weighted // of whole lists
	turns   sync.Map            // for each name, a *semaphore.Weighted of one

	mu     sync.Mutex
	byName map[string]*share // those present, or with a request open
	swept  time.Time
}

type share struct {
	tokens *rate.Limiter
	open   int
	last   time.Time
}

// NewShares lets each identity make so many requests a second while another
// is using the server too. Zero means [DefaultRate].
func NewShares(perSecond float64) *Shares {
	return &Shares{rate: cmp.Or(perSecond, DefaultRate), readers: semaphore.NewWeighted(maxBulk), byName: map[string]*share{}}
}

// Admit counts a request against its caller's share, or refuses it. The
// transport calls done with the outcome, before it reports a failure.
//
// An urgent request is always let in. It counts only if it fails, so that it
// is no way to flood the server.
func (s *Shares) Admit(ctx context.Context, caller rpc.Caller, urgent bool) (done func(error), err error) {
	if urgent {
		return func(outcome error) {
			if outcome == nil {
				return
			}
			if done, err := s.Admit(ctx, caller, false); err == nil {
				done(outcome)
			}
		}, nil
	}
	if done, ok := s.take(caller.Name, time.Now()); ok {
		return done, nil
	}
	select {
	case <-time.After(brake):
	case <-ctx.Done():
	}
	e := rpc.Errorf(rpc.Conflict,
		"%s is over its share of %g requests a second and %d at once; slow down and try again", caller.Name, s.rate, maxOpen)
	e.Code, e.Retryable = rpc.CodeBusy, true
	return nil, e
}

// bulk waits for a turn to read a whole list. Each identity has one place in the queue.
func (s *Shares) bulk(ctx context.Context, name string) (done func(), err error) {
	stored, _ := s.turns.LoadOrStore(name, semaphore.NewWeighted(1))
	turn := stored.(*semaphore.Weighted)
	if err := turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	if err := s.readers.Acquire(ctx, 1); err != nil {
		turn.Release(1)
		return nil, err
	}
	return func() {
		s.readers.Release(1)
		turn.Release(1)
	}, nil
}

func (s *Shares) take(name string, now time.Time) (done func(error), ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sweep(now)
	own := s.byName[name]
	if own == nil {
		own = &share{tokens: rate.NewLimiter(rate.Limit(s.rate), max(1, int(s.rate*burstSeconds)))}
		s.byName[name] = own
	}
	own.last = now
	if own.open >= maxOpen || !own.tokens.AllowN(now, 1) && len(s.byName) > 1 {
		return nil, false
	}
	own.open++
	return func(error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		own.open--
	}, true
}

func (s *Shares) sweep(now time.Time) {
	if now.Sub(s.swept) < time.Second {
		return
	}
	s.swept = now
	for name, share := range s.byName {
		if share.open == 0 && now.Sub(share.last) > company {
			delete(s.byName, name)
		}
	}
}
