package media_test

import (
	"fmt"

	"github.com/tendril/tendril/acp/media"
	"github.com/tendril/tendril/acp/media/memnet"
)

// Any Media is used the same way: list its interfaces, and open a port on one.
func Example() {
	network := memnet.New(1)
	wire := network.NewWire()
	open := func() media.Port {
		host := network.NewHost()
		host.Plug("eth1", wire)
		interfaces, _ := host.Interfaces(func(name string) bool { return name == "eth1" })
		port, err := host.Open(interfaces[0], nil)
		if err != nil {
			panic(err)
		}
		return port
	}
	a, b := open(), open()
	defer a.Close()
	defer b.Close()

	if err := a.Send([]byte("hello"), b.Addr()); err != nil {
		panic(err)
	}
	buf := make([]byte, media.MaxDatagram)
	n, from, _ := b.Receive(buf)
	fmt.Printf("%s from %s\n", buf[:n], from.Addr())
	// Output: hello from fe80::1
}
