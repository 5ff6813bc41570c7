package policy

import (
	"strconv"
	"testing"
	"time"
)

func TestManyObjectsPushOutOnlyTheCountsOfFlaps(t *testing.T) {
	counted, twice, now := tallies{}, reaction{Count: 2, Within: time.Hour}, time.Now()
	refusal, flap := tally{"refusals", "r1", ""}, tally{"flaps", "r1", "link eth1"}
	counted.add(refusal, twice, now)
	counted.add(flap, twice, now)
	for i := range 50_000 {
		if counted.add(tally{"flaps", "r1", strconv.Itoa(i)}, twice, now); len(counted) > 10_000 {
			t.Fatalf("it keeps %d counts", len(counted))
		}
	}
	if counted.add(flap, twice, now) {
		t.Error("the first flap still counts")
	}
	if !counted.add(refusal, twice, now) {
		t.Error("the first refusal is forgotten")
	}
}
