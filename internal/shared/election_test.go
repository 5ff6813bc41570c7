package shared_test

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/shared"
)

// A candidate is a supervisor whose way to the store can fail.
type candidate struct {
	*shared.Election
	*link
	stop  func()
	unfit atomic.Bool
	terms chan *shared.Term
}

type link struct {
	inner
	cut atomic.Bool
	// frozen holds back pulses and the like, but not writes to the key "data".
	frozen sync.RWMutex
}

type inner = shared.Store

var errCut = errors.New("cut off")

func (c *link) List(ctx context.Context, prefix string) ([]shared.Entry, error) {
	if c.cut.Load() {
		return nil, errCut
	}
	return c.inner.List(ctx, prefix)
}

func (c *link) Commit(ctx context.Context, unchanged shared.Revisions, writes ...shared.Write) error {
	if c.cut.Load() {
		return errCut
	}
	if len(writes) > 0 && writes[0].Key != "data" {
		c.frozen.RLock()
		defer c.frozen.RUnlock()
	}
	return c.inner.Commit(ctx, unchanged, writes...)
}

func stand(t *testing.T, s shared.Store, name string, duties ...shared.Duty) *candidate {
	c := &candidate{link: &link{inner: s}, terms: make(chan *shared.Term, 100)}
	c.Election = shared.NewElection(c.link, name, func() error {
		if c.unfit.Load() {
			return errCut
		}
		return nil
	}, slog.New(slog.DiscardHandler))
	for _, d := range append(duties, shared.Duty{Serve: func(term *shared.Term) { c.terms <- term }}) {
		c.Assign(d)
	}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { c.Run(ctx) })
	c.stop = func() { cancel(); running.Wait() }
	t.Cleanup(c.stop)
	return c
}

// testFence freezes a leader, so that it goes on believing that it leads.
func testFence(t *testing.T, s shared.Store) {
	a := stand(t, s, "a")
	old := <-a.terms
	a.frozen.Lock()
	defer a.frozen.Unlock()
	next := <-stand(t, s, "b").terms
	if next.Number <= old.Number {
		t.Errorf("term %d follows %d", next.Number, old.Number)
	}
	must.Do(next.Put("data", "new"))
	if err := old.Put("data", "old"); !errors.Is(err, shared.ErrDeposed) || a.Term() != nil {
		t.Errorf("the deposed leader's write: %v", err)
	}
	if value, _, err := shared.Load[string](next, "data"); value != "new" {
		t.Error(value, err)
	}
}

func TestAnotherTakesOver(t *testing.T) {
	for name, c := range map[string]struct {
		fault       func(*candidate)
		least, most time.Duration
	}{
		"at once from one that stops":      {func(c *candidate) { c.stop() }, 0, 100 * time.Millisecond},
		"from one that loses the store":    {func(c *candidate) { c.cut.Store(true) }, time.Second, 1400 * time.Millisecond},
		"from one that no node can follow": {func(c *candidate) { c.unfit.Store(true) }, time.Second, 1400 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := openSQLite(t)
				a := stand(t, s, "a")
				old, b := <-a.terms, stand(t, s, "b")
				if time.Sleep(10 * time.Second); a.Term() != old || b.Term() != nil {
					t.Fatal("a sound leader was deposed")
				}
				c.fault(a)
				began := time.Now()
				<-b.terms
				if took := time.Since(began); took < c.least || took > c.most {
					t.Errorf("it took %v", took)
				}
				if time.Sleep(2 * time.Second); a.Term() != nil || old.Confirm() == nil {
					t.Error("two lead")
				}
			})
		})
	}
}

func TestAFailedWriteOrTakeOverEndsTheTerm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tries atomic.Int32
		a := stand(t, openSQLite(t), "a", shared.Duty{TakeOver: func(context.Context, *shared.Term) error {
			if tries.Add(1) == 1 {
				return errCut
			}
			return nil
		}})
		first := <-a.terms
		a.cut.Store(true)
		err := first.Put("data", 1)
		a.cut.Store(false)
		if tries.Load() != 2 || !errors.Is(err, shared.ErrDeposed) || first.Put("data", 2) == nil {
			t.Fatalf("after %d tries, the write gave %v", tries.Load(), err)
		}
		if second := <-a.terms; second.Number <= first.Number {
			t.Errorf("term %d follows %d", second.Number, first.Number)
		}
	})
}

func TestACloneIsReportedAndARestartIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openSQLite(t)
		original := stand(t, s, "a")
		<-original.terms
		clone := stand(t, s, "a")
		if time.Sleep(time.Second); !errors.Is(clone.Trouble(), shared.ErrCloned) || clone.Term() != nil {
			t.Errorf("the clone's trouble is %v", clone.Trouble())
		}
		clone.stop()
		original.cut.Store(true)
		restarted := stand(t, s, "a")
		if time.Sleep(time.Second); restarted.Trouble() != nil {
			t.Error(restarted.Trouble())
		}
		<-restarted.terms
	})
}

func TestAnEntryThatCannotBeTakenIsOfferedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openSQLite(t)
		put(t, s, "k/a", "1")
		put(t, s, "k/b", "1")
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		var offered string
		shared.Alone(s, slog.New(slog.DiscardHandler)).Follow(ctx, "k/", func(e shared.Entry) error {
			if offered += e.Key[2:]; offered == "a" {
				return errCut
			}
			return nil
		})
		if offered != "abab" {
			t.Errorf("it was offered %q", offered)
		}
	})
}
