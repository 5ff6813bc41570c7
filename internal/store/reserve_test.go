package store_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/store"
)

func reserves(t testing.TB) (path string, open func() *store.Reserve[string]) {
	path = filepath.Join(t.TempDir(), "db")
	db := must.Get(store.Open(path))
	t.Cleanup(func() { db.Close() })
	return path + "-notes", func() *store.Reserve[string] { return must.Get(store.OpenReserve[string](db, "notes", 100)) }
}

func TestAReserveKeepsRecordsWithoutGrowing(t *testing.T) {
	path, open := reserves(t)
	r, long := open(), strings.Repeat("x", 60)
	must.Do(r.Add("first", 0))
	if r.Add(long, 50) == nil || r.Add(long, 0) != nil || r.Add(long, 0) == nil {
		t.Error("it must take a record only if that and the spare room fit")
	}
	if r.Drain(func([]string) error { return errors.New("no room yet") }) == nil {
		t.Error("a failure to drain went unreported")
	}
	if got := open().Records(); !slices.Equal(got, []string{"first", long}) {
		t.Errorf("after a restart it holds %q", got)
	}
	must.Do(r.Drain(func([]string) error { return nil }))
	if got, size := open().Records(), must.Get(os.Stat(path)).Size(); len(got) > 0 || size != 100 {
		t.Errorf("once drained it holds %q in %d bytes", got, size)
	}
}

// Whatever a crash has left, the next record is kept, and so are those that could be read.
func FuzzReserve(f *testing.F) {
	for _, seed := range []string{"", "\n\"whole\"\n\"to", "\n\"whole\"\x00\x00\x00rn\"\x00", "garbage\n"} {
		f.Add([]byte(seed))
	}
	path, open := reserves(f)
	f.Fuzz(func(t *testing.T, left []byte) {
		must.Do(os.WriteFile(path, left[:min(len(left), 80)], 0o600))
		r := open()
		want := append(r.Records(), "next")
		must.Do(r.Add("next", 0))
		if got := open().Records(); !slices.Equal(got, want) {
			t.Errorf("it holds %q, want %q", got, want)
		}
	})
}
