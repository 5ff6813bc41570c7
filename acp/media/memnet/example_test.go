package memnet_test

import (
	"fmt"

	"github.com/tendril/tendril/acp/media/memnet"
)

func Example() {
	network := memnet.New(1)
	a, b, wire := network.NewHost(), network.NewHost(), network.NewWire()
	a.Plug("eth1", wire)
	b.Plug("eth1", wire)
	show := func(when string) {
		interfaces, _ := a.Interfaces(func(string) bool { return true })
		fmt.Printf("%s: up=%t\n", when, interfaces[0].Up)
	}
	wire.Set(memnet.Conditions{Cut: true})
	show("cut")
	wire.Set(memnet.Conditions{Silent: true})
	show("silent")
	b.SetUp("eth1", false)
	show("far end down")
	// Output:
	// cut: up=false
	// silent: up=true
	// far end down: up=false
}
