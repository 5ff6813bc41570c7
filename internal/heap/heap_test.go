package heap_test

import (
	"context"
	"runtime"
	"runtime/metrics"
	"sync"
	"testing"
	"time"

	"github.com/tendril/tendril/internal/heap"
)

func percent() uint64 {
	sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func TestRoomIsGivenUnderLoadAndTakenBackAtRest(t *testing.T) {
	t.Setenv("GOGC", "")
	var pacing sync.WaitGroup
	t.Cleanup(pacing.Wait)
	pacing.Go(func() { heap.Pace(t.Context()) })
	await := func(want uint64, meanwhile func()) {
		for began := time.Now(); percent() != want; time.Sleep(time.Millisecond) {
			if meanwhile(); time.Since(began) > time.Minute {
				t.Fatalf("GOGC is %d, want %d", percent(), want)
			}
		}
	}
	await(800, runtime.GC)
	await(100, func() {})
}

func TestTheOperatorsSettingWins(t *testing.T) {
	t.Setenv("GOGC", "50")
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	if heap.Pace(ctx); ctx.Err() != nil {
		t.Error("Pace ran although GOGC is set")
	}
}
