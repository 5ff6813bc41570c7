package rpc

import (
	"cmp"
	"context"
	"io"
	"net"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/grasp"
)

// A Client signs requests and sends them to one node. It dials when it must
// and reuses connections. The clients derived from it share them.
type Client struct {
	pool       *pool
	credential func() pki.Credential
	node       string // empty: the node that is dialled
	under      Delegation
}

// NewClient returns a client of the node that dial connects to.
func NewClient(credential pki.Credential, dial func(context.Context) (net.Conn, error)) *Client {
	c := &Client{credential: func() pki.Credential { return credential }}
	c.pool = newPool(func(ctx context.Context, r route) (io.ReadWriteCloser, error) {
		if r.node == "" {
			return dial(ctx)
		}
		return relay.call(ctx, c, r.class, relayInput{r.node, r.class})
	})
	return c
}

// On returns a client of another node, reached across the ACP through the node
// that is dialled. An empty name is the dialled node itself.
func (c Client) On(node string) *Client {
	c.node = node
	return &c
}

// As returns a client that signs with another credential, which it asks for
// at each request so that renewal is followed.
func (c Client) As(credential func() pki.Credential) *Client {
	c.credential = credential
	return &c
}

// Identity returns who the node will take the caller to be.
func (c *Client) Identity() pki.Identity { return c.credential().Identity }

// Close ends the connections and calls of c and of every client that shares them.
func (c *Client) Close() error {
	c.pool.close()
	return nil
}

// begin sends a request and reads the first frame of the answer, which must be
// of the wanted kind. The session is bound to ctx until it is released or discarded.
func (c *Client) begin(ctx context.Context, r request, class grasp.Class, in any, want kind) (_ *session, _ []byte, err error) {
	if r.Input, err = encoding().Marshal(in); err != nil {
		return nil, nil, Errorf(InvalidRequest, "encode the input of %s: %w", r.Operation, err)
	}
	r.Under = c.under
	s, err := c.send(ctx, route{c.node, class}, r)
	if err != nil {
		return nil, nil, err
	}
	switch fr, err := s.read(); {
	case err != nil:
		return nil, nil, s.interrupted(ctx, err)
	case fr.Kind == want:
		return s, fr.Body, nil
	default:
		failure := AsError(fr.failure())
		if fr.Kind == kindError && failure.Type != Unauthorized && !Unanswered(failure) {
			s.release()
		} else {
			s.discard()
		}
		return nil, nil, failure
	}
}

func (c *Client) send(ctx context.Context, to route, r request) (*session, error) {
	var ahead func(*session) (Envelope, error)
	if r.repeatable {
		ahead = func(s *session) (Envelope, error) { return c.sealFor(s, r) }
	}
	for retried := false; ; retried = true {
		s, err := c.pool.get(ctx, to, ahead)
		if err != nil {
			return nil, err
		}
		s.bind(ctx)
		if s.sent {
			s.sent = false
			return s, nil
		}
		envelope, err := c.sealFor(s, r)
		if err != nil {
			s.discard()
			return nil, AsError(err)
		}
		if err = s.write(kindRequest, envelope); err == nil {
			return s, nil
		}
		if retried || ctx.Err() != nil {
			return nil, s.interrupted(ctx, err)
		}
		// Nothing acts on part of a request, so it is safe to send it on a new connection.
		s.discard()
		c.pool.dropIdle(to)
	}
}

// sealFor signs r as the next request of s.
func (c *Client) sealFor(s *session, r request) (Envelope, error) {
	s.requests++
	r.Target, r.Nonce = s.Node, nonce(s.Challenge, s.requests)
	if c.pool.clock != nil {
		r.stamp = c.pool.clock.Stamp()
	}
	return r.seal(c.credential())
}

func (r route) name() string { return cmp.Or(r.node, "the node") }
