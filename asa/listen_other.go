//go:build !linux

package asa

import "syscall"

// bindFreely does nothing: only Linux listens on an address that it lacks.
func bindFreely(_, _ string, _ syscall.RawConn) error { return nil }
