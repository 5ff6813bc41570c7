//go:build !linux

package quickio

import "net"

// Unix returns conn as it is on this system.
func Unix(conn net.Conn) net.Conn { return conn }
