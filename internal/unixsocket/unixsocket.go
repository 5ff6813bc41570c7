// Package unixsocket listens on and dials Unix sockets whose directory's path
// may be longer than a sockaddr_un holds.
package unixsocket

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
)

const longest = 103 // on macOS; Linux allows 107

// Listen makes a socket with the given permissions. Closing it removes it.
func Listen(path string, mode os.FileMode) (net.Listener, error) {
	short, release, err := shorten(path)
	if err != nil {
		return nil, err
	}
	defer release()
	l, err := net.ListenUnix("unix", &net.UnixAddr{Name: short, Net: "unix"})
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	l.SetUnlinkOnClose(false) // the short path is gone by then
	opened := listener{l, path}
	if err := os.Chmod(path, mode); err != nil {
		return nil, errors.Join(err, opened.Close())
	}
	return opened, nil
}

type listener struct {
	net.Listener
	path string
}

func (l listener) Close() error {
	if err := l.Listener.Close(); err != nil {
		return err
	}
	return os.Remove(l.path)
}

// Dial connects to a socket.
func Dial(ctx context.Context, path string) (net.Conn, error) {
	short, release, err := shorten(path)
	if err != nil {
		return nil, err
	}
	defer release()
	return new(net.Dialer).DialContext(ctx, "unix", short)
}

// Probe returns nil if a socket is listened on. That it exists says less: it
// does so a moment before its program listens, and after a crash.
func Probe(ctx context.Context, path string) error {
	conn, err := Dial(ctx, path)
	if err == nil {
		conn.Close()
	}
	return err
}

// shorten returns another name for path, which is good until release.
func shorten(path string) (short string, release func(), err error) {
	if len(path) <= longest {
		return path, func() {}, nil
	}
	dir, release, err := alias(filepath.Dir(path))
	if err != nil {
		return "", nil, err
	}
	if short = filepath.Join(dir, filepath.Base(path)); len(short) > longest {
		release()
		return "", nil, fmt.Errorf("the last part of %s is too long for a socket; keep it to %d bytes", path, longest-len(dir)-1)
	}
	return short, release, nil
}

// alias returns a short name for a directory.
func alias(dir string) (name string, release func(), err error) {
	if runtime.GOOS == "linux" {
		open, err := os.Open(dir)
		if err != nil {
			return "", nil, err
		}
		return fmt.Sprintf("/proc/self/fd/%d", open.Fd()), func() { open.Close() }, nil
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return "", nil, err
	}
	temp, err := os.MkdirTemp("/tmp", "tendril")
	if err != nil {
		return "", nil, err
	}
	name = filepath.Join(temp, "dir")
	if err := os.Symlink(dir, name); err != nil {
		return "", nil, errors.Join(err, os.Remove(temp))
	}
	return name, func() { os.RemoveAll(temp) }, nil
}
