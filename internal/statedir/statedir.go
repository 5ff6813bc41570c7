// Package statedir is the directory in which a node keeps everything that must
// outlive it:
//
//	format                      the version of this layout, written last
//	ca.pem                      the domain's trust anchor
//	node.pem, node.key          proof of membership
//	agent.pem, agent.key        the built-in agent's credential
//	revoked.crl                 the latest revocation list, in DER
//	members.json                the other nodes, as far as known
//	operator.pem, operator.key  what commands sign with by default
//	ca.key, ledger.json         on a supervisor: the CA, and a copy of what it has issued
//	term.json                   which supervisor leads, if there have been several
//	tendril.db                  tasks, journal and event log
//	tendril.db-orders           room for the stops that a full disk would lose
//	database-begun              empty: says that tendril.db must be there
//	control.sock, lock          while the daemon runs
package statedir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/tendril/tendril/internal/store"
	"github.com/tendril/tendril/internal/textfile"
)

// format is the version of the layout that this build reads and writes.
const format = 1

const (
	formatFile      = "format"
	revocationsFile = "revoked.crl"
	ledgerFile      = "ledger.json"
)

// ErrNoNode means that a directory has been given no node.
var ErrNoNode = errors.New("no node")

// A Dir is a state directory. It holds nothing open.
type Dir struct{ path string }

// Default returns the directory to use when none is named: systemd's, the
// system's for root, or else the user's by the XDG rules.
func Default() string {
	if dirs := filepath.SplitList(os.Getenv("STATE_DIRECTORY")); len(dirs) > 0 {
		return dirs[0]
	}
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "tendril")
	}
	if home, err := os.UserHomeDir(); err == nil && os.Geteuid() != 0 {
		return filepath.Join(home, ".local", "state", "tendril")
	}
	return "/var/lib/tendril"
}

// Open returns the state directory at path, which [Init], [Create] or
// [Provision] has made.
func Open(path string) (*Dir, error) {
	d, err := at(path)
	if err != nil {
		return nil, err
	}
	if err := d.checkFormat(d.path); err != nil {
		return nil, err
	}
	return d, nil
}

// checkFormat calls the directory what.
func (d *Dir) checkFormat(what string) error {
	text, err := textfile.ReadFile(d.File(formatFile), 64)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("there is %w in %s: run `tendril init` for a new domain or `tendril join TOKEN` for an existing one, or name another --state-dir", ErrNoNode, d.path)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w: run as the owner of %s, or use --server with a credential of your own", err, d.path)
	case err != nil:
		return err
	}
	switch version, err := strconv.Atoi(strings.TrimSpace(string(text))); {
	case err != nil || version < 1:
		return fmt.Errorf("%s does not hold a version number: restore the directory from a backup", d.File(formatFile))
	case version > format:
		return fmt.Errorf("%s has format %d and this Tendril reads up to %d: upgrade Tendril", what, version, format)
	}
	return nil
}

func at(path string) (*Dir, error) {
	if path == "" {
		return nil, errors.New("the state directory has an empty name")
	}
	path, err := filepath.Abs(path)
	return &Dir{path}, err
}

// Path returns the directory's absolute path.
func (d *Dir) Path() string { return d.path }

// File returns the path of a file in the directory.
func (d *Dir) File(name string) string { return filepath.Join(d.path, name) }

// Database returns the path of the node's database.
func (d *Dir) Database() string { return d.File("tendril.db") }

// WriteFile replaces a file whole and durably, or not at all. Only the
// directory's owner can read it.
func (d *Dir) WriteFile(name string, data []byte) error {
	temp, err := os.CreateTemp(d.path, "."+name+".*")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	_, err = temp.Write(data)
	if err := errors.Join(err, d.giveToOwner(temp), temp.Sync(), temp.Close()); err != nil {
		return err
	}
	if err := os.Rename(temp.Name(), d.File(name)); err != nil {
		return err
	}
	return store.SyncDir(d.path)
}
