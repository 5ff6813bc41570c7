package backup_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/backup"
	"github.com/tendril/tendril/internal/statedir"
	"github.com/tendril/tendril/internal/store"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newNode(t *testing.T) *statedir.Dir {
	return must(statedir.Init(t.TempDir(), must(pki.NewAuthority("example.net")), "r1"))
}

func save(t *testing.T, dir *statedir.Dir) string {
	path := filepath.Join(t.TempDir(), "r1.tar.gz")
	must(0, backup.Write(t.Context(), dir, path))
	return path
}

func TestABackupOfABusyNodeIsWholeAndPrivate(t *testing.T) {
	dir := newNode(t)
	must(0, dir.WriteFile("vault.key", []byte("a key that some part keeps")))
	db := must(store.Open(dir.Database()))
	defer db.Close()
	must(0, db.Migrate("test", `CREATE TABLE a (n); CREATE TABLE b (n)`))
	addPair := func(tx *store.Tx) error {
		must(tx.Exec(`INSERT INTO a VALUES (1)`))
		_, err := tx.Exec(`INSERT INTO b VALUES (1)`)
		return err
	}
	must(0, db.Write(t.Context(), addPair)) // acknowledged, and only in the WAL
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

	restored := must(backup.Restore(path, filepath.Join(t.TempDir(), "new")))
	for _, file := range []string{path, restored.File("ca.key"), restored.Database()} {
		if mode := must(os.Stat(file)).Mode().Perm(); mode != 0o600 {
			t.Errorf("%s has mode %o", file, mode)
		}
	}
	for _, name := range []string{"ca.key", "ledger.json", "node.key", "agent.key", "operator.key", "vault.key"} {
		if !bytes.Equal(must(os.ReadFile(dir.File(name))), must(os.ReadFile(restored.File(name)))) {
			t.Errorf("%s differs", name)
		}
	}
	must(must(must(statedir.Open(restored.Path())).Authority()).IssueNode("r2", false))
	copied := must(store.Open(restored.Database()))
	defer copied.Close()
	var a, b int
	if must(0, copied.QueryRow(t.Context(), `SELECT (SELECT count(*) FROM a), (SELECT count(*) FROM b)`).Scan(&a, &b)); a == 0 || a != b {
		t.Errorf("the tables have %d and %d rows", a, b)
	}
}

func TestNothingIsOverwritten(t *testing.T) {
	dir, other, cluttered := newNode(t), newNode(t), t.TempDir()
	path, key := save(t, dir), must(os.ReadFile(other.File("ca.key")))
	if err := backup.Write(t.Context(), other, path); err == nil || !strings.Contains(err.Error(), "already exists") {
		t.Errorf("a second backup: %v", err)
	}
	if _, err := backup.Restore(path, other.Path()); err == nil || !bytes.Equal(key, must(os.ReadFile(other.File("ca.key")))) {
		t.Errorf("a restore over a node: %v", err)
	}
	must(0, os.WriteFile(filepath.Join(cluttered, "tendril.db-wal"), nil, 0o600))
	if _, err := backup.Restore(path, cluttered); err == nil || !strings.Contains(err.Error(), "in the way") {
		t.Errorf("a restore beside an old log: %v", err)
	}
}

func archiveOf(header tar.Header) []byte {
	var b bytes.Buffer
	zipped := gzip.NewWriter(&b)
	archive := tar.NewWriter(zipped)
	must(0, archive.WriteHeader(&header))
	must(0, archive.Close())
	must(0, zipped.Close())
	return b.Bytes()
}

func TestABadBackupIsRefusedAndLeavesNothing(t *testing.T) {
	dir := newNode(t)
	good := save(t, dir)
	whole := must(os.ReadFile(good))
	altered := bytes.Clone(whole)
	altered[len(altered)-6] ^= 1
	must(0, dir.WriteFile("format", []byte("99\n")))
	for name, c := range map[string]struct {
		file []byte
		want string
	}{
		"newer":       {must(os.ReadFile(save(t, dir))), "upgrade Tendril"},
		"cut short":   {whole[:len(whole)/2], "whole file"},
		"altered":     {altered, "damaged"},
		"text":        {[]byte("this is not an archive"), "whole file"},
		"other files": {archiveOf(tar.Header{Name: "notes"}), "holds no node"},
		"a path":      {archiveOf(tar.Header{Name: "../node.key"}), "no part of"},
		"a link":      {archiveOf(tar.Header{Name: "node.key", Typeflag: tar.TypeSymlink, Linkname: "ca.key"}), "no part of"},
	} {
		t.Run(name, func(t *testing.T) {
			path, target := filepath.Join(t.TempDir(), "backup"), t.TempDir()
			must(0, os.WriteFile(path, c.file, 0o600))
			if _, err := backup.Restore(path, target); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Fatalf("got %v, want %q", err, c.want)
			}
			must(backup.Restore(good, target))
		})
	}
}
