// Package socketpair makes two connected sockets. Unlike net.Pipe they have
// buffers and can be half closed.
package socketpair

import (
	"errors"
	"net"
	"os"
	"syscall"
)

// New returns the two ends.
func New() (a, b *net.UnixConn, err error) {
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	a, errA := adopt(fds[0])
	b, errB := adopt(fds[1])
	switch {
	case errA == nil && errB == nil:
		return a, b, nil
	case errA == nil:
		a.Close()
	case errB == nil:
		b.Close()
	}
	return nil, nil, errors.Join(errA, errB)
}

func adopt(fd int) (*net.UnixConn, error) {
	file := os.NewFile(uintptr(fd), "socketpair")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	return conn.(*net.UnixConn), nil
}
