// Package fan calls a function for many items at once, such as every node of a domain.
package fan

import (
	"sync"
	"sync/atomic"
)

// Out calls f for all items at once, and returns the results in their order.
func Out[Item, Result any](items []Item, f func(Item) Result) []Result {
	return Limited(items, len(items), f)
}

// Limited is [Out] with no more than limit calls at a time.
func Limited[Item, Result any](items []Item, limit int, f func(Item) Result) []Result {
	results := make([]Result, len(items))
	var taken atomic.Int64
	work := func() {
		for i := int(taken.Add(1)) - 1; i < len(items); i = int(taken.Add(1)) - 1 {
			results[i] = f(items[i])
		}
	}
	var others sync.WaitGroup
	for range min(limit, len(items)) - 1 {
		others.Go(work)
	}
	work() // so that one item costs no goroutine
	others.Wait()
	return results
}
