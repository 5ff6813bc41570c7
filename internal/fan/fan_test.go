package fan_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tendril/tendril/internal/fan"
)

func TestResultsKeepTheirOrderAndCallsTheirLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sleep := func(seconds int) int {
			time.Sleep(time.Duration(seconds) * time.Second)
			return -seconds
		}
		for limit, want := range map[int]time.Duration{1: 10 * time.Second, 2: 5 * time.Second, 9: 4 * time.Second} {
			began := time.Now()
			if got := fan.Limited([]int{4, 3, 2, 1}, limit, sleep); !slices.Equal(got, []int{-4, -3, -2, -1}) || time.Since(began) != want {
				t.Errorf("%d at a time gave %v in %v, want %v", limit, got, time.Since(began), want)
			}
		}
		if got := fan.Out(nil, sleep); len(got) > 0 {
			t.Errorf("no items gave %v", got)
		}
	})
}
