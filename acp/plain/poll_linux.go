package plain

import (
	"io"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// An answer from a nearby node takes less time than it takes to put a thread
// to sleep and wake it. So a stream whose answers have been coming that fast
// polls for the next one before it sleeps, as the kernel's busy polling does.
const (
	pollFor     = 100 * time.Microsecond
	longestRest = 1024 // reads
)

// polling lets one stream of the process poll at a time.
var polling atomic.Bool

// A poller is one Read, and what the stream has learnt from those before it.
type poller struct {
	buf  []byte
	n    int
	err  error
	rest int // reads to go without polling
	back int // what rest becomes after a failure
}

// Read implements io.Reader.
func (s *stream) Read(p []byte) (int, error) {
	s.reading.Lock()
	defer s.reading.Unlock()
	if s.poller.rest > 0 {
		s.poller.rest--
	} else if len(p) > 0 && s.spoke.Swap(false) && polling.CompareAndSwap(false, true) {
		s.poller.buf = p
		err := s.raw.Read(s.poller.poll)
		polling.Store(false)
		if s.poller.buf = nil; err != nil {
			return 0, err
		} else if s.poller.err != unix.EAGAIN { //nolint:errorlint // straight from the system call
			return s.poller.result()
		}
	}
	return s.conn.Read(p)
}

// Write implements io.Writer. Only a stream that has spoken expects an answer.
func (s *stream) Write(p []byte) (int, error) {
	s.spoke.Store(true)
	return s.conn.Write(p)
}

func (p *poller) poll(fd uintptr) (done bool) {
	for start := time.Now(); ; {
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) // the peer may be on this core
		p.n, p.err = unix.Read(int(fd), p.buf)
		switch {
		case time.Since(start) > pollFor: // also if another program took the core
			p.back = min(2*p.back+1, longestRest)
			p.rest = p.back
			return true
		case p.err != unix.EAGAIN: //nolint:errorlint // straight from the system call
			p.back /= 2
			return true
		}
	}
}

func (p *poller) result() (int, error) {
	switch {
	case p.err != nil:
		return 0, os.NewSyscallError("read", p.err)
	case p.n == 0:
		return 0, io.EOF
	}
	return p.n, nil
}
