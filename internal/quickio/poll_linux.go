package quickio

import (
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// An answer from a nearby process takes less time than it takes to put a thread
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

// poll tries for a moment, if that is likely to pay, and reports whether a try succeeded.
func (p *poller) poll(try func() bool) bool {
	if p.rest > 0 {
		p.rest--
		return false
	}
	if !polling.CompareAndSwap(false, true) {
		return false
	}
	defer polling.Store(false)
	for start := time.Now(); ; {
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) // the peer may be on this core
		switch ok := try(); {
		case time.Since(start) > pollFor: // also if another program took the core
			p.backoff = min(2*p.backoff+1, longestRest)
			p.rest = p.backoff
			return ok
		case ok:
			p.backoff /= 2
			return true
		}
	}
}
