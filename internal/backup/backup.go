// Package backup copies a node's state directory to one file, and back.
//
// The file is a gzipped tar archive, so common tools can look into it. It holds
// every key of the node, and on a supervisor the CA's.
package backup

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tendril/tendril/internal/statedir"
	"github.com/tendril/tendril/internal/store"
)

// Write stores a state directory in a new file that only its owner can read.
// The node may be running, in another process. The file appears whole or not at all.
func Write(ctx context.Context, dir *statedir.Dir, path string) error {
	taken := fmt.Errorf("%s already exists: move it away, or name another file", path)
	if _, err := os.Lstat(path); err == nil {
		return taken
	}
	if err := dir.CheckDatabase(); err != nil {
		return err
	}
	work, err := os.MkdirTemp(filepath.Dir(path), ".tendril-backup-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	draft, err := os.OpenFile(filepath.Join(work, "archive"), os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(pack(ctx, dir, draft, work), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	// Claimed first, since a rename would replace a file that has appeared meanwhile.
	claim, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return taken
	} else if err != nil {
		return err
	}
	return errors.Join(claim.Close(), os.Rename(draft.Name(), path), store.SyncDir(filepath.Dir(path)))
}

// pack reads the databases before the keys and the ledger, so that whatever a
// database refers to is in the archive too.
func pack(ctx context.Context, dir *statedir.Dir, w io.Writer, work string) error {
	zipped := gzip.NewWriter(w)
	archive := tar.NewWriter(zipped)
	for _, databases := range []bool{true, false} {
		entries, err := os.ReadDir(dir.Path())
		if err != nil {
			return err
		}
		for _, entry := range entries {
			name, source := entry.Name(), dir.File(entry.Name())
			if info, err := os.Stat(source); err != nil || !info.Mode().IsRegular() || passing(name) || databases != isDatabase(name) {
				continue
			}
			if databases {
				source = filepath.Join(work, name)
				err = snapshot(ctx, dir.File(name), source)
			}
			if err == nil {
				err = add(archive, name, source)
			}
			if err != nil {
				return fmt.Errorf("back up %s: %w", dir.File(name), err)
			}
		}
	}
	return errors.Join(archive.Close(), zipped.Close())
}

func isDatabase(name string) bool { return strings.HasSuffix(name, ".db") }

// passing reports whether a file means something only to a running process, or is an earlier backup.
func passing(name string) bool {
	return name == "lock" || strings.HasPrefix(name, ".") ||
		slices.Contains([]string{".lock", ".db-wal", ".db-shm", ".db-journal", ".gz", ".tgz"}, filepath.Ext(name))
}

// snapshot copies a database as of one moment, and holds up no writer.
func snapshot(ctx context.Context, source, target string) error {
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: source, RawQuery: "mode=rw&_pragma=busy_timeout(5000)"}).String())
	if err != nil {
		return err
	}
	target, err = filepath.Abs(target)
	if err == nil {
		_, err = db.ExecContext(ctx, `VACUUM INTO ?`, target)
	}
	return errors.Join(err, db.Close())
}

func add(archive *tar.Writer, name, source string) error {
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: info.Size(), ModTime: info.ModTime()}); err != nil {
		return err
	}
	_, err = io.CopyN(archive, file, info.Size())
	return err
}
