package hlc_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/tendril/tendril/internal/hlc"
)

var noon = time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)

func Example() {
	fast := hlc.New(func() time.Time { return noon.Add(30 * time.Second) })
	slow := hlc.New(func() time.Time { return noon })

	cause := fast.Tick()
	lead, _ := slow.Observe(cause)
	fmt.Println(lead, slow.Tick() > cause)
	// Output: 30s true
}

func TestPeersCannotWalkAClockAheadInSmallSteps(t *testing.T) {
	c := hlc.New(func() time.Time { return noon })
	for range 10 {
		c.Observe(c.Tick() + hlc.Stamp(4*time.Minute))
	}
	if lead := c.Tick().Time().Sub(noon); lead < 4*time.Minute || lead > hlc.MaxLead {
		t.Errorf("the clock is %v ahead", lead)
	}
}

func TestStampsComeBackFromTheFutureOnlyIfAPeerAgrees(t *testing.T) {
	nextYear := hlc.At(noon.AddDate(1, 0, 0))
	c := hlc.New(func() time.Time { return noon })
	c.Resume(nextYear)
	if _, reset := c.Observe(nextYear); reset || c.Tick() <= nextYear {
		t.Error("a clock that was set back took the stamps with it")
	}
	if _, reset := c.Observe(hlc.At(noon)); !reset || c.Tick() != hlc.At(noon)+1 {
		t.Error("the stamps stay in the future")
	}
}
