package statedir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
)

const controlSocket = "control.sock"

// ErrNotRunning means that no daemon listens on the control socket.
var ErrNotRunning = errors.New("not running")

// ListenControl opens the control socket, replacing one that a crash left
// behind. Call [Dir.Lock] first.
func (d *Dir) ListenControl() (net.Listener, error) {
	if err := os.Remove(d.File(controlSocket)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	path, release, err := d.socketPath()
	if err != nil {
		return nil, err
	}
	defer release()
	l, err := net.ListenUnix("unix", &net.UnixAddr{Name: path, Net: "unix"})
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", d.File(controlSocket), err)
	}
	l.SetUnlinkOnClose(false) // the short path is gone by then
	if err := os.Chmod(d.File(controlSocket), 0o600); err != nil {
		l.Close()
		return nil, err
	}
	return controlListener{l, d.File(controlSocket)}, nil
}

type controlListener struct {
	net.Listener
	path string
}

func (l controlListener) Close() error {
	if err := l.Listener.Close(); err != nil {
		return err
	}
	return os.Remove(l.path)
}

// DialControl connects to the daemon.
func (d *Dir) DialControl(ctx context.Context) (net.Conn, error) {
	path, release, err := d.socketPath()
	if err != nil {
		return nil, err
	}
	defer release()
	conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
		return nil, fmt.Errorf("it is %w in %s: start it with `tendril run`", ErrNotRunning, d.path)
	}
	return conn, err
}

// socketPath returns a name for the control socket that fits a sockaddr_un,
// however long the directory's is. The name is good until release.
func (d *Dir) socketPath() (path string, release func(), err error) {
	const longest = 103 // on macOS; Linux allows 107
	if path := d.File(controlSocket); len(path) <= longest {
		return path, func() {}, nil
	}
	if runtime.GOOS == "linux" {
		dir, err := os.Open(d.path)
		if err != nil {
			return "", nil, err
		}
		return fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), controlSocket), func() { dir.Close() }, nil
	}
	temp, err := os.MkdirTemp("/tmp", "tendril")
	if err != nil {
		return "", nil, err
	}
	link := filepath.Join(temp, "dir")
	if err := os.Symlink(d.path, link); err != nil {
		return "", nil, errors.Join(err, os.Remove(temp))
	}
	return filepath.Join(link, controlSocket), func() { os.RemoveAll(temp) }, nil
}
