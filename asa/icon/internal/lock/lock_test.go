package lock_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/tendril/tendril/asa/icon/internal/lock"
)

var noon = time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)

func Example() {
	var table lock.Table
	until := noon.Add(time.Minute)
	agent, _, _ := table.Acquire(lock.Lock{ID: "1", Owner: "agent", Rank: 1, Scope: []string{"route"}, Expires: until}, noon)

	_, _, err := table.Acquire(lock.Lock{ID: "2", Owner: "rival", Rank: 1, Scope: []string{"route 10.0.0.0/8"}, Expires: until}, noon)
	fmt.Println(err)

	_, _, _ = table.Acquire(lock.Lock{ID: "3", Owner: "operator", Rank: 4, Scope: []string{lock.Everything}, Expires: until}, noon)
	fmt.Println(table.Renew(agent.ID, agent.Token, until))
	// Output:
	// agent holds route until 2027-01-02T12:01:00Z
	// it was preempted by operator, who ranks higher
}

// However locks are taken, expire and are released, no two holders of one object
// both pass the check that comes before a write.
func TestOneWriterAtATime(t *testing.T) {
	scopes := []string{lock.Everything, "route", "route a", "route a metric 5", "route ab", "link a"}
	overlap := func(a, b string) bool {
		return a == lock.Everything || b == lock.Everything || strings.HasPrefix(a+" ", b+" ") || strings.HasPrefix(b+" ", a+" ")
	}
	var table lock.Table
	random, now, newest, shared := rand.New(rand.NewPCG(1, 2)), noon, uint64(0), 0
	believed := map[string]lock.Lock{}
	for range 5000 {
		now = now.Add(time.Duration(random.IntN(3)) * time.Second)
		id := fmt.Sprint(random.IntN(6))
		want := lock.Lock{ID: id, Task: id, Rank: uint8(random.IntN(3)), Scope: []string{scopes[random.IntN(len(scopes))]}, Expires: now.Add(5 * time.Second)}
		if random.IntN(3) == 0 {
			table.Release(id)
		} else if got, _, err := table.Acquire(want, now); err == nil {
			if got.Token <= newest {
				t.Fatalf("token %d follows %d", got.Token, newest)
			}
			believed[id], newest = got, got.Token
		}
		var writers []lock.Lock
		for _, l := range believed {
			if table.Renew(l.ID, l.Token, l.Expires) != nil {
				continue
			}
			for _, other := range writers {
				if shared++; overlap(l.Scope[0], other.Scope[0]) {
					t.Fatalf("both may write: %+v and %+v", l, other)
				}
			}
			writers = append(writers, l)
		}
	}
	if shared == 0 {
		t.Error("locks on different objects were never held together")
	}
}

func TestAFullTableMakesRoomOnlyFromLapsedLocks(t *testing.T) {
	var table lock.Table
	take := func(n int, now time.Time) error {
		_, _, err := table.Acquire(lock.Lock{ID: fmt.Sprint(n), Expires: now.Add(time.Minute)}, now)
		return err
	}
	for n := range lock.Max {
		if err := take(n, noon); err != nil {
			t.Fatal(err)
		}
	}
	if err := take(-1, noon); !errors.Is(err, lock.ErrFull) {
		t.Errorf("got %v, want the table full", err)
	}
	if err := take(-1, noon.Add(time.Hour)); err != nil {
		t.Error(err)
	}
}
