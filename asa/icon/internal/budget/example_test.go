package budget_test

import (
	"fmt"
	"time"

	"github.com/tendril/tendril/asa/icon/internal/budget"
)

func ExampleBook_Spend() {
	var book budget.Book
	limits, now := []budget.Limit{{Name: "domain", Rate: 5}, {Name: "device r1", Rate: 2}}, time.Now()
	for _, after := range []time.Duration{0, 100 * time.Millisecond, 500 * time.Millisecond} {
		full, wait := book.Spend(limits, now.Add(after))
		fmt.Printf("at %s: wait %s for %q\n", after, wait, full.Name)
	}
	// Output:
	// at 0s: wait 0s for ""
	// at 100ms: wait 400ms for "device r1"
	// at 500ms: wait 0s for ""
}

func ExampleBook_Enter() {
	var book budget.Book
	limits, now := []budget.Limit{{Name: "core routers", Tasks: 1}}, time.Now()
	enter := func(run string, at time.Time) {
		_, ok := book.Enter(run, limits, at, at.Add(30*time.Second))
		fmt.Println(run, ok)
	}
	enter("first", now)
	enter("second", now)
	enter("second", now.Add(time.Minute)) // the first has died and not renewed its seat
	// Output:
	// first true
	// second false
	// second true
}
