//go:build !linux

package etcdtest

import (
	"net"
	"syscall"
)

func dieWithParent() *syscall.SysProcAttr { return nil }

func loopback() net.IP { return net.IPv4(127, 0, 0, 1) }
