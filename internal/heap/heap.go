// Package heap gives a busy daemon room to allocate, and takes it back at rest.
//
// A node's live heap is a few megabytes, so under load Go's default collects
// dozens of times a second. A fixed higher GOGC would make every idle node pay.
package heap

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	usual = 100      // GOGC
	most  = 800      // GOGC
	room  = 48 << 20 // the most garbage that a raised GOGC lets gather

	busyWithin = 500 * time.Millisecond // from one collection to the next
	restAfter  = 5 * time.Second        // with no collection
)

// Pace adjusts the process's collector until ctx ends, unless GOGC is set.
func Pace(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	defer debug.SetGCPercent(usual)
	percent, last, collected := usual, time.Now(), nextCollection()
	rest := time.NewTimer(restAfter) // starting leaves garbage too
	for {
		select {
		case <-collected:
			wanted := percent
			if time.Since(last) < busyWithin {
				wanted *= 2
			}
			if wanted = max(usual, min(wanted, most, 100*room/max(live(), 1))); wanted != percent {
				percent = wanted
				debug.SetGCPercent(percent)
			}
			if percent > usual || time.Since(last) < restAfter {
				rest.Reset(restAfter)
			}
		case <-rest.C:
			percent = usual
			debug.SetGCPercent(percent)
			debug.FreeOSMemory()
		case <-ctx.Done():
			return
		}
		last, collected = time.Now(), nextCollection()
	}
}

// nextCollection returns a channel that closes after the next collection.
func nextCollection() <-chan struct{} {
	done := make(chan struct{})
	runtime.AddCleanup(new(*byte), func(done chan struct{}) { close(done) }, done)
	return done
}

func live() int {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return int(sample[0].Value.Uint64())
}
