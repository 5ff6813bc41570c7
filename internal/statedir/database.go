package statedir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/tendril/tendril/internal/store"
)

// begunFile says that the node has had a database, which SQLite cannot tell from one that is gone.
const begunFile = "database-begun"

// OpenDatabase opens the node's database, which it makes at the first start only.
func (d *Dir) OpenDatabase() (*store.DB, error) {
	if err := d.CheckDatabase(); err != nil {
		return nil, err
	}
	// Made here for the directory's owner. SQLite gives its other files to the owner of this one.
	if file, err := os.OpenFile(d.Database(), os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600); err == nil {
		if err := errors.Join(d.giveToOwner(file), file.Close()); err != nil {
			return nil, err
		}
	}
	db, err := store.Open(d.Database())
	if err == nil && !d.hasBegun() {
		_ = d.WriteFile(begunFile, nil) // a node must start on a full disk, and the next start tries again
	}
	return db, err
}

// CheckDatabase returns an error if the node had a database that is now missing or empty.
func (d *Dir) CheckDatabase() error {
	info, err := os.Stat(d.Database())
	if lost := errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0; !lost || !d.hasBegun() {
		return nil
	}
	return fmt.Errorf("%s is missing or empty, though this node has run before: restore it from a backup, "+
		"or remove %s to go on without its policy, stops, history and undo", d.Database(), d.File(begunFile))
}

func (d *Dir) hasBegun() bool {
	_, err := os.Stat(d.File(begunFile))
	return err == nil
}
