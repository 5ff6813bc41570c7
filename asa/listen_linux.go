package asa

import (
	"errors"
	"syscall"
)

// bindFreely lets a socket listen on an address that the machine lacks for now.
func bindFreely(_, _ string, conn syscall.RawConn) (err error) {
	failed := conn.Control(func(fd uintptr) { err = syscall.SetsockoptInt(int(fd), syscall.SOL_IP, syscall.IP_FREEBIND, 1) })
	return errors.Join(failed, err)
}
