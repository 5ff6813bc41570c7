package shared_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/need"
	"github.com/tendril/tendril/internal/shared"
	"github.com/tendril/tendril/internal/shared/etcd"
	"github.com/tendril/tendril/internal/shared/etcd/etcdtest"
	"github.com/tendril/tendril/internal/store"
)

func openSQLite(t *testing.T) shared.Store {
	db := must.Get(store.Open(filepath.Join(t.TempDir(), "db")))
	t.Cleanup(func() { db.Close() })
	return must.Get(shared.OpenSQLite(db))
}

func TestSQLite(t *testing.T) { conform(t, openSQLite) }

func TestEtcd(t *testing.T) {
	cluster := must.Get(etcdtest.Start(t.Context(), need.Program(t, "etcd"), t.TempDir()))
	defer cluster.Close()
	open := func(t *testing.T) shared.Store {
		s := must.Get(etcd.Open(cluster.Endpoints, cluster.TLS, t.Name()+"/"))
		t.Cleanup(func() { s.Close() })
		return s
	}
	conform(t, open)

	t.Run("a value past the limit is refused", func(t *testing.T) {
		noise := make([]byte, 2<<20)
		rand.Read(noise)
		if err := open(t).Commit(t.Context(), nil, shared.Write{Key: "a", Value: noise}); !errors.Is(err, shared.ErrTooLarge) {
			t.Fatal(err)
		}
	})
	t.Run("a client with no certificate is refused", func(t *testing.T) {
		anonymous := cluster.TLS.Clone()
		anonymous.Certificates = nil
		s := must.Get(etcd.Open(cluster.Endpoints, anonymous, "/"))
		defer s.Close()
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		defer cancel()
		if _, err := s.Get(ctx, "a"); err == nil {
			t.Fatal("it could read")
		}
	})
	t.Run("a member that hangs is left", func(t *testing.T) {
		s := open(t)
		put(t, s, "a", "1")
		must.Do(cluster.Freeze(0, true))
		for range 100 {
			ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
			e, err := s.Get(ctx, "a")
			if cancel(); err == nil && string(e.Value) == "1" {
				return
			}
		}
		t.Fatal("the other two members were never asked")
	})
}

func put(t *testing.T, s shared.Store, key, value string) int64 {
	must.Do(s.Commit(t.Context(), nil, shared.Write{Key: key, Value: []byte(value)}))
	return must.Get(s.Get(t.Context(), key)).Revision
}

func contents(t *testing.T, s shared.Store, prefix string) (pairs []string) {
	for _, e := range must.Get(s.List(t.Context(), prefix)) {
		pairs = append(pairs, fmt.Sprintf("%s=%s", e.Key, e.Value))
	}
	return pairs
}

// conform is what every store must do.
func conform(t *testing.T, open func(*testing.T) shared.Store) {
	for name, test := range map[string]func(*testing.T, shared.Store){
		"revisions only rise": func(t *testing.T, s shared.Store) {
			absent, first, second := must.Get(s.Get(t.Context(), "a")).Revision, put(t, s, "a", "1"), put(t, s, "a", "1")
			deleted, again := put(t, s, "a", ""), put(t, s, "a", "1")
			if absent != 0 || deleted != 0 || first == 0 || second <= first || again <= second {
				t.Fatal(absent, first, second, deleted, again)
			}
		},
		"a list is of one prefix, in order": func(t *testing.T, s shared.Store) {
			for _, key := range []string{"a/é", "a/2", "a", "a0", "b/1", "a/1", "A/3", "a_4"} {
				put(t, s, key, "x")
			}
			if got := contents(t, s, "a/"); !slices.Equal(got, []string{"a/1=x", "a/2=x", "a/é=x"}) {
				t.Fatal(got)
			}
		},
		"a commit is all or nothing": testCommit,
		"any bytes come back": func(t *testing.T, s shared.Store) {
			for _, value := range [][]byte{[]byte("\x1f\x8b\x00"), bytes.Repeat([]byte("route "), 1<<19)} {
				if put(t, s, "a", string(value)); !bytes.Equal(must.Get(s.Get(t.Context(), "a")).Value, value) {
					t.Fatalf("%d bytes were changed", len(value))
				}
			}
		},
		"no update is lost": func(t *testing.T, s shared.Store) {
			var writers sync.WaitGroup
			for range 20 {
				writers.Go(func() { must.Do(shared.Update(t.Context(), s, "n", func(n *int) error { *n++; return nil })) })
			}
			writers.Wait()
			if n, _, err := shared.Read[int](t.Context(), s, "n"); n != 20 {
				t.Fatal(n, err)
			}
		},
		"a watch yields the present, then each write": testWatch,
		"a term fences the one before":                testFence,
	} {
		t.Run(name, func(t *testing.T) { test(t, open(t)) })
	}
}

func testCommit(t *testing.T, s shared.Store) {
	a := put(t, s, "k/a", "1")
	writes := []shared.Write{{Key: "k/a"}, {Key: "k/b", Value: []byte("2")}}
	for _, stale := range []shared.Revisions{{"k/a": a - 1}, {"k/a": 0}, {"k/a": a, "k/b": a}} {
		if err := s.Commit(t.Context(), stale, writes...); !errors.Is(err, shared.ErrChanged) || !slices.Equal(contents(t, s, "k/"), []string{"k/a=1"}) {
			t.Fatal(stale, err, contents(t, s, "k/"))
		}
	}
	must.Do(s.Commit(t.Context(), shared.Revisions{"k/a": a, "k/b": 0}, writes...))
	if got := contents(t, s, "k/"); !slices.Equal(got, []string{"k/b=2"}) {
		t.Fatal(got)
	}
}

func testWatch(t *testing.T, s shared.Store) {
	put(t, s, "w/a", "1")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var got []string
	for e, err := range s.Watch(ctx, "w/") {
		if err != nil {
			got = append(got, "end")
			break
		}
		if got = append(got, e.Key); e.Key == "w/a" {
			put(t, s, "x", "1")
			put(t, s, "w/a", "")
			put(t, s, "w/b", "1")
		} else {
			cancel()
		}
	}
	if !slices.Equal(got, []string{"w/a", "w/b", "end"}) {
		t.Fatal(got)
	}
}
