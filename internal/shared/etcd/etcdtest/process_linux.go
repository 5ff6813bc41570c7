package etcdtest

import (
	"math/rand/v2"
	"net"
	"syscall"
)

func dieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

// loopback is an address for one cluster alone, so that no other test takes a
// port between the moment that it is found free and the moment that etcd binds it.
func loopback() net.IP {
	return net.IPv4(127, 1+rand.N[byte](254), rand.N[byte](255), 1+rand.N[byte](254))
}
