package budget_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/tendril/tendril/asa/icon/internal/budget"
)

func TestInventedLimitsNeitherFillTheBookNorPushOutRealOnes(t *testing.T) {
	var (
		book     budget.Book
		invented []budget.Limit
	)
	for i := range 10_000 {
		invented = append(invented, budget.Limit{Name: fmt.Sprint(i), Rate: 1e-9})
	}
	global, now := []budget.Limit{{Name: "global", Rate: 1}}, time.Now()
	book.Spend(global, now)
	book.Spend(invented, now)
	if _, wait := book.Spend(global, now); wait != time.Second || len(book.Next) > 4096 {
		t.Errorf("the book has %d rates, and the real one waits %s", len(book.Next), wait)
	}
}
