package rpc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/tendril/tendril/grasp"
)

const (
	connectTimeout = 10 * time.Second
	// patience is how long a call waits on one connection before it also tries a new one.
	patience = 100 * time.Millisecond
	// A connection that has answered within recently is taken to be alive: no
	// node restarts that quickly.
	recently = 20 * time.Millisecond

	maxIdle      = 64 // for each route
	idleLifetime = 5 * time.Minute
)

// A route is where connections that can stand in for each other lead.
type route struct {
	node  string
	class grasp.Class
}

// A pool owns a client's connections.
type pool struct {
	dial  func(context.Context, route) (io.ReadWriteCloser, error)
	clock Clock // only a node's has one

	mu   sync.Mutex
	idle map[route][]*session
	open map[*session]struct{} // nil once closed
}

// A session is a connection as its client sees it.
type session struct {
	*framer
	hello
	pool     *pool
	route    route
	requests uint64
	sent     bool        // the request of the call that is beginning went out with the ping
	unbind   func() bool // false if the context has closed the connection
	released time.Time
	expiry   *time.Timer
}

func newPool(dial func(context.Context, route) (io.ReadWriteCloser, error)) *pool {
	return &pool{dial: dial, idle: map[route][]*session{}, open: map[*session]struct{}{}}
}

// get returns a connection that is known to be alive. A request is sent only
// once, so doubts are settled before it: an idle connection is pinged, and if
// that is slow a new one races it. If ahead is set, the request that it returns
// goes out with the ping, and the session is marked as having sent it.
func (p *pool) get(parent context.Context, r route, ahead func(*session) (Envelope, error)) (*session, error) {
	if err := parent.Err(); err != nil {
		return nil, unreachable(parent, r, err)
	}
	idle := p.takeIdle(r)
	if idle != nil && r.class != grasp.Urgent && time.Since(idle.released) < recently {
		return idle, nil
	}
	ctx, cancel := context.WithTimeoutCause(parent, connectTimeout, fmt.Errorf("no answer within %v", connectTimeout))
	defer cancel()

	ready, failed := make(chan *session), make(chan error, 2)
	attempt := func(candidate *session) {
		s, err := p.revive(ctx, r, candidate, ahead)
		if err != nil {
			failed <- err
			return
		}
		select {
		case ready <- s:
		case <-ctx.Done():
			s.discard()
		}
	}
	go attempt(idle)
	var second <-chan time.Time
	if idle != nil || r.class == grasp.Urgent {
		second = time.After(patience)
	}
	for {
		select {
		case s := <-ready:
			return s, nil
		case <-second:
			go attempt(nil)
		case err := <-failed:
			return nil, unreachable(ctx, r, err)
		case <-ctx.Done():
			return nil, unreachable(ctx, r, ctx.Err())
		}
	}
}

// revive returns s if it answers a ping, or else a new connection.
func (p *pool) revive(ctx context.Context, r route, s *session, ahead func(*session) (Envelope, error)) (*session, error) {
	if s != nil {
		if err := s.ping(ctx, ahead); err == nil {
			return s, nil
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		p.dropIdle(r)
	}
	conn, err := p.dial(ctx, r)
	if err != nil {
		return nil, err
	}
	s = &session{framer: newFramer(conn), pool: p, route: r}
	if !p.adopt(s) {
		conn.Close()
		return nil, net.ErrClosed
	}
	body, err := s.await(ctx, nil, kindHello)
	if err != nil {
		return nil, err
	}
	if s.hello, err = decodeOutput[hello]("the connection", body); err == nil && r.node != "" && s.Node != r.node {
		err = fmt.Errorf("%.80q answered in its place", s.Node)
	}
	if err != nil {
		s.discard()
		return nil, err
	}
	return s, nil
}

// ping returns once the server has shown that it is there. It discards s on failure.
func (s *session) ping(ctx context.Context, ahead func(*session) (Envelope, error)) error {
	frames := appendFrame(nil, kindPing, nil)
	if ahead != nil {
		envelope, err := ahead(s)
		if err != nil {
			s.close()
			return err
		}
		frames, s.sent = appendFrame(frames, kindRequest, envelope), true
	}
	_, err := s.await(ctx, frames, kindPing)
	return err
}

// await writes any frames, and reads the server's hello or its answer to a ping.
// It discards s on failure.
func (s *session) await(ctx context.Context, frames []byte, want kind) (body []byte, err error) {
	s.bind(ctx)
	if len(frames) > 0 {
		_, err = s.Write(frames)
	}
	var fr frame
	if err == nil {
		fr, err = s.read()
	}
	if err == nil && fr.Kind != want {
		err = fr.failure()
	}
	if !s.unbind() {
		err = ctx.Err()
	}
	if err != nil {
		s.discard()
	}
	return fr.Body, err
}

func unreachable(ctx context.Context, r route, err error) error {
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	} else if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal
	}
	return transient(CodeUnreachable, r.node, "cannot reach %s: %w", r.name(), err)
}

// interrupted discards s and says that the outcome of its call is unknown.
func (s *session) interrupted(ctx context.Context, err error) error {
	s.discard()
	if ctx.Err() != nil {
		return transient(CodeInterrupted, s.Node, "gave up waiting for %s: %w", s.Node, context.Cause(ctx))
	}
	return transient(CodeInterrupted, s.Node, "lost the connection to %s: %w", s.Node, err)
}

// bind makes the end of ctx close the connection, which is how a call is cancelled.
func (s *session) bind(ctx context.Context) { s.unbind = context.AfterFunc(ctx, s.close) }

// release offers s to the next call.
func (s *session) release() {
	if !s.unbind() || !s.pool.putIdle(s) {
		s.close()
	}
}

func (s *session) discard() {
	s.unbind()
	s.close()
}

func (s *session) close() {
	p := s.pool
	p.mu.Lock()
	delete(p.open, s)
	if s.expiry != nil {
		s.expiry.Stop()
	}
	if i := slices.Index(p.idle[s.route], s); i >= 0 {
		p.setIdle(s.route, slices.Delete(p.idle[s.route], i, i+1))
	}
	p.mu.Unlock()
	s.Close()
}

func (p *pool) adopt(s *session) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open != nil {
		p.open[s] = struct{}{}
	}
	return p.open != nil
}

func (p *pool) putIdle(s *session) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, open := p.open[s]; !open || len(p.idle[s.route]) >= maxIdle {
		return false
	}
	s.released, s.expiry = time.Now(), time.AfterFunc(idleLifetime, s.close)
	p.idle[s.route] = append(p.idle[s.route], s)
	return true
}

func (p *pool) takeIdle(r route) *session {
	p.mu.Lock()
	defer p.mu.Unlock()
	idle := p.idle[r]
	if len(idle) == 0 {
		return nil
	}
	s := idle[len(idle)-1]
	s.expiry.Stop()
	p.setIdle(r, slices.Delete(idle, len(idle)-1, len(idle)))
	return s
}

func (p *pool) setIdle(r route, idle []*session) {
	if p.idle[r] = idle; len(idle) == 0 {
		delete(p.idle, r)
	}
}

// dropIdle closes the idle connections of a route on which one has broken.
func (p *pool) dropIdle(r route) {
	for s := p.takeIdle(r); s != nil; s = p.takeIdle(r) {
		s.close()
	}
}

func (p *pool) close() {
	p.mu.Lock()
	open := p.open
	p.open = nil
	p.mu.Unlock()
	for s := range open {
		s.close()
	}
}
