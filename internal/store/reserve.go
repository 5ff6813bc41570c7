package store

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/go-json-experiment/json"
)

// A Reserve is disk space that is set aside beside the database, for the few
// records that must be kept even when that takes no write. It is a file of zeros,
// overwritten in place with lines of JSON, and is safe for concurrent use.
type Reserve[T any] struct {
	path string

	mu      sync.Mutex
	size    int
	used    int
	records []T
}

// OpenReserve reads a reserve, and sets aside its size in bytes if the disk has room.
func OpenReserve[T any](db *DB, name string, size int) (*Reserve[T], error) {
	r := &Reserve[T]{path: db.path + "-" + name, size: size}
	text, err := os.ReadFile(r.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	r.used = len(bytes.TrimRight(text, "\x00"))
	for line := range bytes.Lines(text[:r.used]) {
		// A line that a crash has torn holds zeros or ends early, and was never acknowledged.
		if record := new(T); json.Unmarshal(line, record) == nil {
			r.records = append(r.records, *record)
		}
	}
	if len(text) < size {
		_ = r.writeAt(make([]byte, size-len(text)), len(text), false) // a node must start on a full disk
	}
	return r, nil
}

// Add returns once a record is on disk. It fails rather than leave fewer than spare bytes.
func (r *Reserve[T]) Add(record T, spare int) error {
	text, err := json.Marshal(record)
	if err != nil {
		return err
	}
	line := fmt.Appendf(nil, "\n%s", text)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.used+len(line)+spare > r.size {
		return fmt.Errorf("%s is used up", r.path)
	}
	if err := r.writeAt(line, r.used, true); err != nil {
		return err
	}
	r.used, r.records = r.used+len(line), append(r.records, record)
	return nil
}

// Records returns what the reserve holds, oldest first.
func (r *Reserve[T]) Records() []T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.records
}

// Drain empties the reserve once keep has stored its records elsewhere. After a
// crash, keep may be given the same ones again.
func (r *Reserve[T]) Drain(keep func([]T) error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.used == 0 {
		return nil
	}
	if err := keep(r.records); err != nil {
		return err
	}
	if err := r.writeAt(make([]byte, r.used), 0, true); err != nil {
		return err
	}
	r.used, r.records = 0, nil
	return nil
}

func (r *Reserve[T]) writeAt(data []byte, offset int, durably bool) error {
	file, err := os.OpenFile(r.path, os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	if _, err = file.WriteAt(data, int64(offset)); err == nil && durably {
		err = errors.Join(file.Sync(), SyncDir(filepath.Dir(r.path)))
	}
	return errors.Join(err, file.Close())
}

// SyncDir makes the names in a directory durable.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
