package acp

import (
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"

	"github.com/quic-go/quic-go"
)

// A stream is a QUIC stream that behaves as a net.Conn.
type stream struct {
	*quic.Stream
	conn    *quic.Conn
	cert    *atomic.Pointer[x509.Certificate] // nil if the peer is not authenticated
	release func()                            // called at the first Close

	mu      sync.Mutex
	writers int
	closed  bool
}

// QUIC does not mention a stream to the peer until it has data, so the dialler
// starts with one of these bytes, padded so that a peer that has restarted may
// answer it with a stateless reset (RFC 9000 §10.3).
const (
	greetingSize = 4

	greetOnly    = 0
	greetAndWait = 1 // for the same back, which shows that the peer is there
)

func greet(s *quic.Stream, greeting byte) error {
	b := (&[greetingSize]byte{greeting})[:]
	_, err := s.Write(b)
	if err == nil && greeting == greetAndWait {
		_, err = io.ReadFull(s, b)
	}
	return err
}

func answerGreeting(s *quic.Stream) error {
	b := make([]byte, greetingSize)
	_, err := io.ReadFull(s, b)
	if err == nil && b[0] == greetAndWait {
		_, err = s.Write(b)
	}
	return err
}

func abandon(s *quic.Stream) {
	s.CancelRead(0)
	s.CancelWrite(0)
}

func (s *stream) Read(p []byte) (int, error) {
	n, err := s.Stream.Read(p)
	return n, s.translate(err)
}

func (s *stream) Write(p []byte) (int, error) {
	s.mu.Lock()
	s.writers++
	s.mu.Unlock()
	n, err := s.Stream.Write(p)
	s.mu.Lock()
	s.writers--
	s.mu.Unlock()
	return n, s.translate(err)
}

// CloseWrite ends the stream after what has been written. A Write that is still
// under way is cut short, and the peer then reads an error instead of the end.
func (s *stream) CloseWrite() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.writers > 0 {
		s.CancelWrite(0)
	}
	_ = s.Stream.Close() // fails only if either end has already given up on this half
	return nil
}

func (s *stream) Close() error {
	s.mu.Lock()
	first := !s.closed
	s.closed = true
	s.mu.Unlock()
	if first {
		s.CancelRead(0)
		defer s.release()
	}
	return s.CloseWrite()
}

func (s *stream) translate(err error) error {
	if err == nil || errors.Is(err, io.EOF) {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return net.ErrClosed
	case errors.Is(err, os.ErrDeadlineExceeded):
		return os.ErrDeadlineExceeded
	case errors.As(err, new(*quic.StreamError)):
		return fmt.Errorf("%s closed the stream: %w", s.RemoteAddr(), io.ErrClosedPipe)
	}
	return fmt.Errorf("lost the connection to %s: %w", addrPort(s.RemoteAddr()).Addr(), explain(err))
}

func (s *stream) LocalAddr() net.Addr  { return s.conn.LocalAddr() }
func (s *stream) RemoteAddr() net.Addr { return s.conn.RemoteAddr() }

func (s *stream) Peer() *x509.Certificate {
	if s.cert == nil {
		return nil
	}
	return s.cert.Load()
}
