package rpc

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/x509"
	"runtime/debug"
	"sync"
	"time"

	"github.com/tendril/tendril/acp/pki"
)

// lastWords is how long a connection that is ending may take to say why.
const lastWords = 200 * time.Millisecond

// A serverConn is a connection as its server sees it. Handlers run on its own
// goroutine while a second one reads, and so notices a caller going away.
type serverConn struct {
	*framer
	server *Server
	via    string
	load   *load
	frames chan frame
	end    func(cause error)

	challenge []byte
	requests  uint64
	signer    *x509.Certificate // of the latest request
	unwatch   func()
}

func (c *serverConn) serve() {
	ctx, end := context.WithCancelCause(c.server.ctx)
	c.end, c.frames, c.challenge, c.unwatch = end, make(chan frame), []byte(rand.Text()), func() {}
	finished := make(chan struct{})
	var helpers sync.WaitGroup
	helpers.Go(func() { c.readFrames(ctx) })
	helpers.Go(func() {
		<-ctx.Done()
		select {
		case <-finished:
		case <-time.After(lastWords):
		}
		c.Close()
	})

	end(c.answer(ctx))
	c.unwatch()
	close(finished)
	helpers.Wait()
}

func (c *serverConn) readFrames(ctx context.Context) {
	for {
		fr, err := c.read()
		if err != nil {
			c.end(err)
			return
		}
		select {
		case c.frames <- fr:
		case <-ctx.Done():
			return
		}
	}
}

func (c *serverConn) next(ctx context.Context) (frame, error) {
	select {
	case fr := <-c.frames:
		return fr, nil
	case <-ctx.Done():
		return frame{}, context.Cause(ctx)
	}
}

// answer serves one request after another until the connection is of no more use.
func (c *serverConn) answer(ctx context.Context) error {
	const timeout = 2 * idleLifetime
	idle := time.AfterFunc(timeout, func() { c.end(nil) })
	defer idle.Stop()
	err := c.writeValue(kindHello, hello{Node: c.server.name(), Challenge: c.challenge})
	for err == nil && ctx.Err() == nil {
		var fr frame
		switch fr, err = c.next(ctx); {
		case err != nil:
		case fr.Kind == kindPing:
			err = c.write(kindPing, nil)
		case fr.Kind == kindRequest:
			idle.Stop()
			failure := c.call(ctx, fr.Body)
			idle.Reset(timeout) // also bounds the wait for a caller that does not read its refusal
			if failure != nil {
				err = c.writeValue(kindError, AsError(cmp.Or(context.Cause(ctx), failure)))
			}
		default:
			err = fr.failure()
		}
	}
	return err
}

func (c *serverConn) call(ctx context.Context, envelope Envelope) (err error) {
	r, err := c.authenticate(envelope)
	if err != nil {
		c.server.log.Debug("refused a request", "via", c.via, "error", err)
		return err
	}
	h, err := c.server.mux.lookup(r.Operation)
	if err != nil {
		return err
	}
	if !h.urgent {
		done, err := c.server.admit(c.load)
		if err != nil {
			return err
		}
		defer done()
	}
	defer func() {
		// One broken handler must not take down the node, and with it the means to stop and undo.
		if p := recover(); p != nil {
			c.server.log.Error("a handler panicked", "operation", r.Operation, "panic", p, "stack", string(debug.Stack()))
			err = Errorf(InternalError, "%s failed on %s: see that node's log", r.Operation, c.server.name())
		}
	}()
	return h.serve(ctx, c, r.caller, r.Input)
}

func (c *serverConn) authenticate(envelope Envelope) (opened, error) {
	c.requests++
	self := c.server.name()
	r, err := envelope.open(c.server.keyring, c.via)
	switch {
	case err != nil:
		return r, err
	case r.Target != self:
		return r, Errorf(Unauthorized, "the request is addressed to %.80q, and this is %s", r.Target, self)
	case !bytes.Equal(r.Nonce, nonce(c.challenge, c.requests)):
		return r, Errorf(Unauthorized, "the request is a replay: its nonce is not the one that %s expects", self)
	}
	c.observe(r)
	if err := r.checkAge(self, MaxClockSkew); err != nil {
		return r, err
	}
	if r.grant != nil { // by this node's clock too, since the delegate dates its own requests
		if err := r.grant.covers(time.Now()); err != nil {
			return r, err
		}
	}
	if c.via == viaSocket && r.caller.Name == self {
		// Whoever can read a node's key and open its socket may look at that node.
		r.caller.Roles = append(r.caller.Roles, pki.ReadOnly)
	}
	if r.signer != c.signer {
		c.unwatch()
		c.signer = r.signer
		c.unwatch = c.server.keyring.Trust().Watch(r.signer, func(err error) { c.end(Errorf(Unauthorized, "%w", err)) })
	}
	return r, nil
}
