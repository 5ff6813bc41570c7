package eventlog_test

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/internal/hlc"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/store"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fill(t *testing.T, log *eventlog.Log, n int, body string) {
	t.Helper()
	for range n {
		check(t, log.Post(eventlog.Event{Kind: "filler"}, body))
	}
	check(t, log.Flush(t.Context()))
}

func sound(t *testing.T, h *eventlog.History) eventlog.Scan {
	t.Helper()
	scan := must.Get(h.Scan(t.Context(), h.Size()))
	if scan.Damage != "" || scan.Roots[h.Size()] != must.Get(h.Tree(t.Context(), h.Size())).Root() {
		t.Fatalf("the history of %s, with %d events: %+v", h.Node(), h.Size(), scan)
	}
	return scan
}

// The oracle is tlog's own tree, with every hash kept in memory.
func TestTreeAndProofsAgreeWithTlogThroughRollbacksRestartsAndExpiry(t *testing.T) {
	path, random := filepath.Join(t.TempDir(), "db"), rand.New(rand.NewPCG(1, 2))
	db, log := open(t, path)
	var stored []tlog.Hash
	var size int64
	oracle := tlog.HashReaderFunc(func(indexes []int64) (hashes []tlog.Hash, _ error) {
		for _, i := range indexes {
			hashes = append(hashes, stored[i])
		}
		return hashes, nil
	})
	for range 60 {
		switch random.IntN(5) {
		case 0:
			_ = db.Write(t.Context(), func(tx *store.Tx) error {
				return errors.Join(log.Append(tx, eventlog.Event{Kind: "dropped"}, nil), errors.New("no"))
			})
		case 1:
			check(t, db.Close())
			db, log = open(t, path)
		case 2:
			check(t, log.Expire(t.Context(), eventlog.Retention{Bytes: 5000 + random.Int64N(20_000)}))
		}
		fill(t, log, 1+random.IntN(20), "")
		for _, e := range read(t, log, eventlog.Filter{After: uint64(size)}) {
			stored, size = append(stored, must.Get(tlog.StoredHashesForRecordHash(size, e.Hash(), oracle))...), size+1
		}
		h, root := log.History("r1"), must.Get(tlog.TreeHash(size, oracle))
		scan := sound(t, h)
		if scan.Roots[uint64(size)] != root {
			t.Fatalf("at %d events the root is not tlog's", size)
		}
		seq := scan.Expired + 1 + random.Uint64N(scan.Checked)
		check(t, tlog.CheckRecord(must.Get(h.ProveEvent(t.Context(), h.Size(), seq)), size, root, int64(seq-1), stored[tlog.StoredHashIndex(0, int64(seq-1))]))
		check(t, tlog.CheckTree(must.Get(h.ProveGrowth(t.Context(), h.Size(), seq)), size, root, int64(seq), must.Get(tlog.TreeHash(int64(seq), oracle))))
	}
	if sound(t, log.History("r1")).Expired == 0 {
		t.Error("nothing expired")
	}
}

func TestEventsOfTheFirstReleaseAreRedactedAndSealed(t *testing.T) {
	for name, first := range map[string]uint64{"whole": 1, "trimmed": 1025} {
		t.Run(name, func(t *testing.T) {
			const events = 5000 // more than one write seals
			path := filepath.Join(t.TempDir(), "db")
			db := must.Get(store.Open(path))
			check(t, db.Migrate("events", `CREATE TABLE events (seq INTEGER PRIMARY KEY, time INTEGER NOT NULL, kind TEXT NOT NULL,
				task TEXT NOT NULL, step TEXT NOT NULL, actor TEXT NOT NULL, object TEXT NOT NULL, body BLOB)`))
			check(t, db.Write(t.Context(), func(tx *store.Tx) error {
				_, err := tx.Exec(`WITH RECURSIVE n(i) AS (SELECT ?1 UNION ALL SELECT i + 1 FROM n WHERE i < ?1 + ?2 - 1)
					INSERT INTO events SELECT i, 1700000000000000000 + i, 'old', 'task-1', '', 'alice', '',
					CASE i - ?1 WHEN 0 THEN CAST('{"password":"madeUp1"}' AS BLOB) END FROM n`, first, events)
				return err
			}))
			check(t, db.Close())

			_, log := open(t, path)
			fill(t, log, 1, "new")
			old := read(t, log, eventlog.Filter{Kind: "old"})
			if e := old[0]; len(old) != events || e.Seq != first || e.Actor != "alice" || e.Stamp != hlc.At(e.Time) || string(e.Body) != `{"password":"[REDACTED]"}` {
				t.Errorf("%d events, from %+v", len(old), e)
			}
			if scan := sound(t, log.History("r1")); scan.Expired != first-1 {
				t.Errorf("%+v", scan)
			}
		})
	}
}

func TestOBS9RetentionBoundsTheFileAndExpiresByAge(t *testing.T) {
	path, now := filepath.Join(t.TempDir(), "db"), time.Now()
	db := must.Get(store.Open(path))
	log := must.Get(eventlog.OpenWithClock(db, "r1", func() time.Time { return now }))
	const limit = 1 << 20
	for range 8 {
		fill(t, log, 500, strings.Repeat("x", 700))
		check(t, log.Expire(t.Context(), eventlog.Retention{Bytes: limit}))
	}
	if scan := sound(t, log.History("r1")); scan.Checked < 800 || scan.Checked > 1100 {
		t.Errorf("a megabyte holds %d events of a kilobyte", scan.Checked)
	}

	now = now.Add(2 * time.Hour)
	fill(t, log, 3, "young")
	for range 2 {
		check(t, log.Expire(t.Context(), eventlog.Retention{Age: time.Hour}))
	}
	if sound(t, log.History("r1")); len(read(t, log, eventlog.Filter{Kind: "filler"})) != 3 {
		t.Error("not just the young events are kept")
	}
	check(t, errors.Join(log.Close(), db.Close()))
	if size := must.Get(os.Stat(path)).Size(); size > limit/4 {
		t.Errorf("the file still has %d bytes", size)
	}
}

func TestACopyTakesEachEventOnceAndOnlyUnderItsRoot(t *testing.T) {
	_, origin := open(t, filepath.Join(t.TempDir(), "db"))
	db := must.Get(store.Open(filepath.Join(t.TempDir(), "db")))
	defer db.Close()
	supervisor, h := must.Get(eventlog.Open(db, "r0")), origin.History("r1")
	send := func(after uint64, change func(*eventlog.Run)) (uint64, error) {
		run := must.Get(h.RunAfter(t.Context(), after))
		root := must.Get(h.Tree(t.Context(), run.End())).Root()
		change(&run)
		return supervisor.Copy(t.Context(), "r1", run, root, []byte("checkpoint"))
	}
	asItIs := func(*eventlog.Run) {}
	fill(t, origin, 10, "a")
	fill(t, supervisor, 1, "between")
	if held := must.Get(send(4, asItIs)); held != 0 {
		t.Errorf("a run that begins too late leaves %d", held)
	}
	must.Get(send(0, asItIs))
	fill(t, origin, 5, "b")
	for name, change := range map[string]func(*eventlog.Run){
		"altered":  func(r *eventlog.Run) { r.Events[2].Actor = "bob" },
		"shuffled": func(r *eventlog.Run) { slices.Reverse(r.Events) },
		"not JSON": func(r *eventlog.Run) { r.Events[0].Body = []byte("{") },
		"bad edge": func(r *eventlog.Run) { r.Edge = make([]tlog.Hash, 7) },
	} {
		if _, err := send(10, change); err == nil || supervisor.Heads()["r1"] != 10 {
			t.Errorf("%s: %v, with %v held", name, err, supervisor.Heads())
		}
	}
	must.Get(send(3, asItIs))
	must.Get(send(0, asItIs))

	var got []string
	for e, err := range must.Get(eventlog.Open(db, "r0")).FollowDomain(t.Context(), eventlog.Cursor{"r1": 8}, eventlog.Filter{}) {
		if got = append(got, must.Get(e, err).Node+string(e.Body)); e.Seq == 15 {
			break
		}
	}
	if want := `r1"a" r1"a" r0"between" r1"b" r1"b" r1"b" r1"b" r1"b"`; strings.Join(got, " ") != want {
		t.Errorf("got %s", got)
	}
	sound(t, supervisor.History("r1"))
}

func TestABodyPastTheLimitLeavesItsDigest(t *testing.T) {
	_, log := open(t, filepath.Join(t.TempDir(), "db"))
	fill(t, log, 1, strings.Repeat("1", eventlog.MaxBody))
	if body := string(read(t, log, eventlog.Filter{})[0].Body); !strings.HasPrefix(body, `{"omitted-bytes":8388610,"sha256":"`) {
		t.Errorf("%.80s", body)
	}
}
