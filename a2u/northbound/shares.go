package northbound

import (
	"context"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/tendril/tendril/rendezvous/rpc"
)

// DefaultRate is the default of [Config.Rate].
const DefaultRate = 500

const (
	// burstSeconds is how many seconds' worth of requests may come at once.
	burstSeconds = 2
	// company is how long after its last request an identity counts as present.
	company = 5 * time.Second
	// maxOpen bounds the requests of one identity that are being served.
	maxOpen = 256
	// brake delays a refusal, so that a flood of retries costs little.
	brake = 50 * time.Millisecond
)

// shares keeps one identity from crowding out the others. An identity that is
// alone may use the whole server, since holding it back would help nobody.
type shares struct {
	rate float64

	mu     sync.Mutex
	byName map[string]*share // those present, or with a request open
	swept  time.Time
}

type share struct {
	tokens *rate.Limiter
	open   int
	last   time.Time
}

func newShares(perSecond float64) *shares {
	return &shares{rate: perSecond, byName: map[string]*share{}}
}

// Admit counts a request against its caller's share, or refuses it. The
// transport calls done when it has answered.
func (s *Server) Admit(ctx context.Context, caller rpc.Caller) (done func(), err error) {
	if done, ok := s.shares.take(caller.Name, time.Now()); ok {
		return done, nil
	}
	select {
	case <-time.After(brake):
	case <-ctx.Done():
	}
	e := Refuse(http.StatusTooManyRequests, "resource-denied",
		"%s is over its share of %g requests a second and %d at once; slow down and try again", caller.Name, s.shares.rate, maxOpen)
	e.A2U.Type, e.A2U.Code, e.A2U.Retryable = rpc.Conflict, rpc.CodeBusy, true
	return nil, e
}

func (s *shares) take(name string, now time.Time) (done func(), ok bool) {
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
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		own.open--
	}, true
}

func (s *shares) sweep(now time.Time) {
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
