package eventlog_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/internal/store"
)

func open(t *testing.T, path string) (*store.DB, *eventlog.Log) {
	t.Helper()
	db, err := store.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	events, err := eventlog.Open(db, "r1")
	if err != nil {
		t.Fatal(err)
	}
	return db, events
}

func read(t *testing.T, events *eventlog.Log, f eventlog.Filter) (all []eventlog.Event) {
	t.Helper()
	for e, err := range events.Read(t.Context(), f) {
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, e)
	}
	return all
}

func TestFollowerSeesEachStoredEventOnceInOrder(t *testing.T) {
	db, events := open(t, filepath.Join(t.TempDir(), "db"))
	const writers, each = 20, 50
	body := strings.Repeat("x", 2000) // outgrows the tail in memory
	var running sync.WaitGroup
	defer running.Wait()
	for range writers {
		running.Go(func() {
			for range each {
				if err := events.Record(t.Context(), eventlog.Event{Kind: "kept"}, body); err != nil {
					t.Error(err)
					return
				}
				_ = db.Write(t.Context(), func(tx *store.Tx) error {
					return errors.Join(events.Append(tx, eventlog.Event{Kind: "dropped"}, nil), errors.New("no"))
				})
			}
		})
	}
	var previous eventlog.Event
	for e, err := range events.Follow(t.Context(), eventlog.Filter{}) {
		if err != nil || e.Kind != "kept" || e.Seq != previous.Seq+1 || !e.Time.After(previous.Time) {
			t.Fatalf("after %d came %d (%s), %v", previous.Seq, e.Seq, e.Kind, err)
		}
		if previous = e; e.Seq == 10 {
			running.Wait() // fall far behind
		} else if e.Seq == writers*each {
			break
		}
	}
}

func TestTheEventsOfAWriteAppearTogether(t *testing.T) {
	db, events := open(t, filepath.Join(t.TempDir(), "db"))
	var seen []uint64
	err := db.Write(t.Context(), func(tx *store.Tx) (err error) {
		for range 3 {
			tx.OnCommit(func() { seen = append(seen, events.Last()) })
			err = errors.Join(err, events.Append(tx, eventlog.Event{Kind: "one of three"}, nil))
		}
		return err
	})
	if err != nil || !slices.Equal(seen, []uint64{0, 3, 3}) {
		t.Errorf("during the commit the log ended at %v, %v", seen, err)
	}
}

func TestFiltersAgreeInMemoryAndAfterRestart(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	db, events := open(t, path)
	for _, e := range []eventlog.Event{
		{Kind: "task.submitted", Task: "a"},
		{Kind: "step.applied", Task: "a", Object: "route"},
		{Kind: "task.submitted", Task: "b"},
		{Kind: "step.undone", Task: "b", Object: "route"},
	} {
		if err := events.Record(t.Context(), e, nil); err != nil {
			t.Fatal(err)
		}
	}
	third := read(t, events, eventlog.Filter{})[2].Time
	check := func() {
		for f, want := range map[eventlog.Filter][]uint64{
			{}:                           {1, 2, 3, 4},
			{After: 3}:                   {4},
			{After: 9}:                   nil,
			{Since: third}:               {3, 4},
			{Kind: "task."}:              {1, 3},
			{Task: "a"}:                  {1, 2},
			{Object: "route"}:            {2, 4},
			{Task: "b", Object: "route"}: {4},
		} {
			var got []uint64
			for _, e := range read(t, events, f) {
				got = append(got, e.Seq)
			}
			if !slices.Equal(got, want) {
				t.Errorf("%+v picks %v, want %v", f, got, want)
			}
		}
	}
	check()
	db.Close()
	_, events = open(t, path)
	check()
}

func TestPostedEventsKeepTheirOrderAndOutliveAFailedWrite(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	db, events := open(t, path)
	post := func(kind eventlog.Kind) {
		if err := events.Post(eventlog.Event{Kind: kind, Task: "a"}, nil); err != nil {
			t.Fatal(err)
		}
	}
	post("first")
	_ = db.Write(t.Context(), func(tx *store.Tx) error {
		return errors.Join(events.Append(tx, eventlog.Event{Kind: "dropped", Task: "a"}, nil), errors.New("no"))
	})
	post("second")
	if err := events.Record(t.Context(), eventlog.Event{Kind: "third", Task: "a"}, nil); err != nil {
		t.Fatal(err)
	}
	post("by itself")
	for e, err := range events.Follow(t.Context(), eventlog.Filter{}) {
		if err != nil {
			t.Fatal(err)
		}
		if e.Kind == "by itself" {
			break
		}
	}
	post("at close")
	if err := errors.Join(events.Close(), db.Close()); err != nil {
		t.Fatal(err)
	}

	_, events = open(t, path)
	var got []eventlog.Kind
	for _, e := range read(t, events, eventlog.Filter{}) {
		got = append(got, e.Kind)
	}
	if want := []eventlog.Kind{"first", "second", "third", "by itself", "at close"}; !slices.Equal(got, want) {
		t.Errorf("stored %q, want %q", got, want)
	}
}

func TestPostRefusesWhenTheLogCannotKeepUp(t *testing.T) {
	db, events := open(t, filepath.Join(t.TempDir(), "db"))
	defer events.Close()
	db.Close()
	big := eventlog.Event{Kind: "read", Body: make([]byte, 1<<20)}
	for range 1000 {
		if err := events.Post(big, nil); errors.Is(err, eventlog.ErrBacklog) {
			return
		}
	}
	t.Error("a gigabyte was queued for a database that is closed")
}

func Example() {
	dir, err := os.MkdirTemp("", "eventlog")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	db, _ := store.Open(filepath.Join(dir, "tendril.db"))
	defer db.Close()
	events, _ := eventlog.Open(db, "r3")

	ctx := context.Background()
	_ = events.Record(ctx, eventlog.Event{Kind: "step.applied", Task: "task-1", Actor: "operator"}, "route added")
	for e, err := range events.Read(ctx, eventlog.Filter{Task: "task-1"}) {
		if err != nil {
			fmt.Println(err)
		}
		fmt.Println(e.Seq, e.Node, e.Kind, e.Actor, e.Body)
	}
	// Output: 1 r3 step.applied operator "route added"
}
