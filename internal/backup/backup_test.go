package backup_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/backup"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/statedir"
	"github.com/tendril/tendril/internal/store"
)

func newNode(t *testing.T) *statedir.Dir {
	return must.Get(statedir.Init(t.TempDir(), must.Get(pki.NewAuthority("example.net")), "r1"))
}

func save(t *testing.T, dir *statedir.Dir) string {
	path := filepath.Join(t.TempDir(), "r1.tar.gz")
	must.Do(backup.Write(t.Context(), dir, path))
	return path
}

func TestABackupOfABusyNodeIsWholeAndPrivate(t *testing.T) {
	dir := newNode(t)
	must.Do(dir.WriteFile("vault.key", []byte("a key that some part keeps")))
	db := must.Get(store.Open(dir.Database()))
	defer db.Close()
	must.Do(db.Migrate("test", `CREATE TABLE a (n); CREATE TABLE b (n)`))
	addPair := func(tx *store.Tx) error {
		must.Get(tx.Exec(`INSERT INTO a VALUES (1)`))
		_, err := tx.Exec(`INSERT INTO b VALUES (1)`)
		return err
	}
	must.Do(db.Write(t.Context(), addPair)) // acknowledged, and only in the WAL
	ctx, stop := context.WithCancel(t.Context())
	var writer sync.WaitGroup
	writer.Go(func() {
		for ctx.Err() == nil {
			_ = db.Write(ctx, addPair)
		}
	})
	path := save(t, dir)
	stop()
	writer.Wait()

	restored := must.Get(backup.Restore(path, filepath.Join(t.TempDir(), "new")))
	for _, file := range []string{path, restored.File("ca.key"), restored.Database()} {
		if mode := must.Get(os.Stat(file)).Mode().Perm(); mode != 0o600 {
			t.Errorf("%s has mode %o", file, mode)
		}
	}
	for _, name := range []string{"ca.key", "ledger.json", "node.key", "agent.key", "operator.key", "vault.key"} {
		if !bytes.Equal(must.Get(os.ReadFile(dir.File(name))), must.Get(os.ReadFile(restored.File(name)))) {
			t.Errorf("%s differs", name)
		}
	}
	must.Get(must.Get(must.Get(statedir.Open(restored.Path())).Authority()).IssueNode("r2", false))
	copied := must.Get(store.Open(restored.Database()))
	defer copied.Close()
	var a, b int
	if must.Do(copied.QueryRow(t.Context(), `SELECT (SELECT count(*) FROM a), (SELECT count(*) FROM b)`).Scan(&a, &b)); a == 0 || a != b {
		t.Errorf("the tables have %d and %d rows", a, b)
	}
}

func TestNothingIsOverwritten(t *testing.T) {
	dir, other, cluttered := newNode(t), newNode(t), t.TempDir()
	path, key := save(t, dir), must.Get(os.ReadFile(other.File("ca.key")))
	if err := backup.Write(t.Context(), other, path); err == nil || !strings.Contains(err.Error(), "already exists") {
		t.Errorf("a second backup: %v", err)
	}
	if _, err := backup.Restore(path, other.Path()); err == nil || !bytes.Equal(key, must.Get(os.ReadFile(other.File("ca.key")))) {
		t.Errorf("a restore over a node: %v", err)
	}
	must.Do(os.WriteFile(filepath.Join(cluttered, "tendril.db-wal"), nil, 0o600))
	if _, err := backup.Restore(path, cluttered); err == nil || !strings.Contains(err.Error(), "in the way") {
		t.Errorf("a restore beside an old log: %v", err)
	}
}

func archiveOf(header tar.Header) []byte {
	var b bytes.Buffer
	zipped := gzip.NewWriter(&b)
	archive := tar.NewWriter(zipped)
	must.Do(archive.WriteHeader(&header))
	must.Do(archive.Close())
	must.Do(zipped.Close())
	return b.Bytes()
}

func TestABadBackupIsRefusedAndLeavesNothing(t *testing.T) {
	dir := newNode(t)
	good := save(t, dir)
	whole := must.Get(os.ReadFile(good))
	altered := bytes.Clone(whole)
	altered[len(altered)-6] ^= 1
	must.Do(dir.WriteFile("format", []byte("99\n")))
	for name, c := range map[string]struct {
		file []byte
		want string
	}{
		"newer":       {must.Get(os.ReadFile(save(t, dir))), "upgrade Tendril"},
		"cut short":   {whole[:len(whole)/2], "whole file"},
		"altered":     {altered, "damaged"},
		"text":        {[]byte("this is not an archive"), "whole file"},
		"other files": {archiveOf(tar.Header{Name: "notes"}), "holds no node"},
		"a path":      {archiveOf(tar.Header{Name: "../node.key"}), "no part of"},
		"a link":      {archiveOf(tar.Header{Name: "node.key", Typeflag: tar.TypeSymlink, Linkname: "ca.key"}), "no part of"},
	} {
		t.Run(name, func(t *testing.T) {
			path, target := filepath.Join(t.TempDir(), "backup"), t.TempDir()
			must.Do(os.WriteFile(path, c.file, 0o600))
			if _, err := backup.Restore(path, target); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Fatalf("got %v, want %q", err, c.want)
			}
			must.Get(backup.Restore(good, target))
		})
	}
}

// Whatever an archive holds, nothing is written beside the state directory, and no node comes of it.
func FuzzRestore(f *testing.F) {
	for _, name := range []string{"format", "../outside", "/outside", "a/b", "lock"} {
		f.Add(name, byte(tar.TypeReg), []byte("1\n"))
	}
	f.Fuzz(func(t *testing.T, name string, kind byte, contents []byte) {
		var b bytes.Buffer
		zipped := gzip.NewWriter(&b)
		archive := tar.NewWriter(zipped)
		if archive.WriteHeader(&tar.Header{Name: name, Typeflag: kind, Linkname: "..", Size: int64(len(contents))}) == nil {
			_, _ = archive.Write(contents) // some kinds take none
		}
		_ = errors.Join(archive.Close(), zipped.Close())
		home := t.TempDir()
		must.Do(os.WriteFile(filepath.Join(home, "backup"), b.Bytes(), 0o600))
		_, err := backup.Restore(filepath.Join(home, "backup"), filepath.Join(home, "state"))
		if beside, inside := must.Get(os.ReadDir(home)), must.Get(os.ReadDir(filepath.Join(home, "state"))); err == nil || len(beside) != 2 || len(inside) != 1 {
			t.Errorf("got %v, and left %v and %v", err, beside, inside)
		}
	})
}
