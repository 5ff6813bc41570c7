package statedir

import (
	"errors"
	"fmt"
	"os"
	"syscall"
)

// ErrLocked means that a daemon is running on the directory.
var ErrLocked = errors.New("in use")

// Lock claims the directory for one daemon, until unlock or the end of the process.
func (d *Dir) Lock() (unlock func() error, err error) {
	unlock, err = d.flock("lock", syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, fmt.Errorf("%s is %w by a node that is already running: stop it, or name another --state-dir", d.path, ErrLocked)
	}
	return unlock, err
}

func (d *Dir) flock(name string, flags int) (unlock func() error, err error) {
	file, err := os.OpenFile(d.File(name), os.O_CREATE|os.O_RDWR|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	for err = syscall.EINTR; errors.Is(err, syscall.EINTR); {
		err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|flags)
	}
	if err == nil {
		err = d.giveToOwner(file)
	}
	if err != nil {
		file.Close()
		return nil, fmt.Errorf("lock %s: %w", file.Name(), err)
	}
	// A child between fork and exec shares the descriptor, so closing it is not enough.
	return func() error { return errors.Join(syscall.Flock(int(file.Fd()), syscall.LOCK_UN), file.Close()) }, nil
}

// giveToOwner keeps a command run with sudo from leaving files that the daemon's own user cannot read.
func (d *Dir) giveToOwner(file *os.File) error {
	info, err := os.Stat(d.path)
	if err != nil {
		return err
	}
	owner, ok := info.Sys().(*syscall.Stat_t)
	if !ok || os.Geteuid() != 0 || owner.Uid == 0 {
		return nil
	}
	return file.Chown(int(owner.Uid), int(owner.Gid))
}
