package grasptest

import (
	"bytes"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

// window is how much a writer may be ahead of the reader.
const window = 256 << 10

var errSevered = errors.New("the link was cut")

// A stream is one end of a buffered, two-way pipe.
type stream struct {
	local, remote *Node
	other         *stream
	changed       *sync.Cond // shared by both ends; its lock guards the rest

	incoming        bytes.Buffer
	closed, severed bool
	writeClosed     bool
	readBy, writeBy deadline
}

type deadline struct {
	at    time.Time
	timer *time.Timer
}

func (d *deadline) passed() bool { return !d.at.IsZero() && !time.Now().Before(d.at) }

func newStreams(from, to *Node) (near, far *stream) {
	changed := sync.NewCond(new(sync.Mutex))
	near = &stream{local: from, remote: to, changed: changed}
	far = &stream{local: to, remote: from, changed: changed, other: near}
	near.other = far
	return near, far
}

func (s *stream) Read(p []byte) (int, error) {
	s.changed.L.Lock()
	defer s.changed.L.Unlock()
	for ; ; s.changed.Wait() {
		switch {
		case s.closed:
			return 0, net.ErrClosed
		case s.readBy.passed():
			return 0, os.ErrDeadlineExceeded
		case s.incoming.Len() > 0:
			s.changed.Broadcast()
			return s.incoming.Read(p)
		case s.severed:
			return 0, errSevered
		case s.other.writeClosed:
			return 0, io.EOF
		}
	}
}

func (s *stream) Write(p []byte) (n int, err error) {
	s.changed.L.Lock()
	defer s.changed.L.Unlock()
	for ; ; s.changed.Wait() {
		switch {
		case s.writeClosed:
			return n, net.ErrClosed
		case s.writeBy.passed():
			return n, os.ErrDeadlineExceeded
		case s.severed:
			return n, errSevered
		case s.other.closed:
			return n, io.ErrClosedPipe
		}
		if fits := min(len(p)-n, window-s.other.incoming.Len()); fits > 0 {
			s.other.incoming.Write(p[n : n+fits])
			n += fits
			s.changed.Broadcast()
		}
		if n == len(p) {
			return n, nil
		}
	}
}

// change applies f under the lock, and wakes whoever waits.
func (s *stream) change(f func()) error {
	s.changed.L.Lock()
	defer s.changed.L.Unlock()
	f()
	s.changed.Broadcast()
	return nil
}

func (s *stream) Close() error {
	_ = s.SetDeadline(time.Time{}) // stops the timers
	return s.change(func() { s.closed, s.writeClosed = true, true })
}

func (s *stream) CloseWrite() error { return s.change(func() { s.writeClosed = true }) }

func (s *stream) sever() { _ = s.change(func() { s.severed, s.other.severed = true, true }) }

func (s *stream) isClosed() bool {
	s.changed.L.Lock()
	defer s.changed.L.Unlock()
	return s.closed
}

func (s *stream) SetDeadline(t time.Time) error {
	return errors.Join(s.SetReadDeadline(t), s.SetWriteDeadline(t))
}

func (s *stream) SetReadDeadline(t time.Time) error  { return s.set(&s.readBy, t) }
func (s *stream) SetWriteDeadline(t time.Time) error { return s.set(&s.writeBy, t) }

func (s *stream) set(d *deadline, t time.Time) error {
	return s.change(func() {
		if d.timer != nil {
			d.timer.Stop()
		}
		if *d = (deadline{at: t}); !t.IsZero() && !d.passed() {
			d.timer = time.AfterFunc(time.Until(t), func() { _ = s.change(func() {}) })
		}
	})
}

func (s *stream) LocalAddr() net.Addr     { return net.TCPAddrFromAddrPort(s.local.addr) }
func (s *stream) RemoteAddr() net.Addr    { return net.TCPAddrFromAddrPort(s.remote.addr) }
func (s *stream) Peer() *x509.Certificate { return s.remote.certificate }
