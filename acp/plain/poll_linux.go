package plain

import (
	"errors"
	"io"
	"net"
	"sync/atomic"
	"syscall"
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

// A poller learns from a stream's reads whether polling pays.
type poller struct {
	rest    int // reads to go without polling
	backoff int // what rest became after the last failure
}

// read reports whether it has read, or the caller must wait in the usual way.
func (p *poller) read(socket syscall.RawConn, buf []byte) (n int, ok bool, err error) {
	if p.rest > 0 {
		p.rest--
		return 0, false, nil
	}
	if !polling.CompareAndSwap(false, true) {
		return 0, false, nil
	}
	defer polling.Store(false)
	failed := socket.Read(func(fd uintptr) bool {
		n, err = p.poll(int(fd), buf)
		return true
	})
	switch {
	case failed != nil, errors.Is(err, unix.EAGAIN):
		return 0, false, nil
	case err != nil:
		return 0, true, &net.OpError{Op: "read", Net: "tcp", Err: err}
	case n == 0:
		return 0, true, io.EOF
	}
	return n, true, nil
}

func (p *poller) poll(fd int, buf []byte) (n int, err error) {
	for start := time.Now(); ; {
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) // the peer may be on this core
		n, err = unix.Read(fd, buf)
		switch {
		case time.Since(start) > pollFor: // also if another program took the core
			p.backoff = min(2*p.backoff+1, longestRest)
			p.rest = p.backoff
			return n, err
		case !errors.Is(err, unix.EAGAIN):
			p.backoff /= 2
			return n, err
		}
	}
}
