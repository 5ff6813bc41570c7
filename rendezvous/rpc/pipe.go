package rpc

import (
	"context"
	"io"
	"sync"

	"github.com/tendril/tendril/grasp"
)

// A Pipe is an operation that becomes a byte stream. It travels as [grasp.Bulk].
type Pipe[In any] string

// Handle registers the handler of p, once. The handler opens the far end, and
// the server copies both ways, passes on a half-close if the far end has
// CloseWrite, and closes it when the caller goes away or its credential lapses.
// Once the handler has succeeded, its context ends with the stream.
func (p Pipe[In]) Handle(m *Mux, open func(context.Context, Caller, In) (io.ReadWriteCloser, error)) {
	m.register(string(p), p.handler(open))
}

func (p Pipe[In]) handler(open func(context.Context, Caller, In) (io.ReadWriteCloser, error)) handler {
	return handler{serve: func(ctx context.Context, c *serverConn, caller Caller, input []byte) error {
		in, err := decodeInput[In](string(p), input)
		if err != nil {
			return err
		}
		far, err := open(ctx, caller, in)
		if err != nil {
			return err
		}
		defer far.Close()
		if err := c.write(kindAccepted, nil); err != nil {
			return err
		}
		return splice(ctx, &Stream{framer: c.framer, next: func() (frame, error) { return c.next(ctx) }}, far, c.end)
	}}
}

// splice copies both ways until ctx ends, which a failure brings about through end.
func splice(ctx context.Context, near *Stream, far io.ReadWriteCloser, end func(error)) error {
	var copies sync.WaitGroup
	copies.Go(func() {
		if _, err := io.Copy(far, near); err != nil {
			end(err)
		} else if half, ok := far.(interface{ CloseWrite() error }); ok {
			_ = half.CloseWrite() // a failure shows in the other direction
		}
	})
	copies.Go(func() {
		_, err := io.Copy(near, far)
		if err == nil {
			err = near.CloseWrite()
		}
		if err != nil {
			end(err)
		}
	})
	<-ctx.Done()
	far.Close()
	copies.Wait()
	return context.Cause(ctx)
}

// Call opens the stream. The context bounds the opening, not the stream.
func (p Pipe[In]) Call(ctx context.Context, c *Client, in In) (*Stream, error) {
	return p.call(ctx, c, grasp.Bulk, in)
}

func (p Pipe[In]) call(ctx context.Context, c *Client, class grasp.Class, in In) (*Stream, error) {
	s, _, err := c.begin(ctx, request{Operation: string(p)}, class, in, kindAccepted)
	if err != nil {
		return nil, err
	}
	if !s.unbind() {
		return nil, s.interrupted(ctx, ctx.Err())
	}
	return &Stream{framer: s.framer, close: s.discard, next: func() (frame, error) {
		fr, err := s.read()
		if err != nil {
			return fr, s.interrupted(context.Background(), err)
		}
		return fr, nil
	}}, nil
}

// A Stream is one end of a [Pipe]. One goroutine may read while another writes.
type Stream struct {
	framer *framer
	next   func() (frame, error)
	close  func()
	unread []byte
	err    error
}

// Read returns [io.EOF] only if the other end finished cleanly.
func (s *Stream) Read(p []byte) (int, error) {
	for len(s.unread) == 0 {
		if s.err != nil {
			return 0, s.err
		}
		switch fr, err := s.next(); {
		case err != nil:
			s.err = err
		case fr.Kind == kindData:
			s.unread = fr.Body
		case fr.Kind == kindEnd:
			s.err = io.EOF
		default:
			s.err = fr.failure()
		}
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

func (s *Stream) Write(p []byte) (n int, err error) {
	const chunk = 64 << 10
	for n < len(p) {
		next := min(n+chunk, len(p))
		if err := s.framer.write(kindData, p[n:next]); err != nil {
			return n, err
		}
		n = next
	}
	return n, nil
}

// CloseWrite ends this direction: the other end reads what was written, then [io.EOF].
func (s *Stream) CloseWrite() error { return s.framer.write(kindEnd, nil) }

// Close ends both directions. Call [Stream.CloseWrite] first if the last bytes matter.
func (s *Stream) Close() error {
	s.close()
	return nil
}
