package memkernel_test

import (
	"context"
	"fmt"
	"log"
	"net/netip"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/testnet/memkernel"
)

func Example() {
	ctx := context.Background()
	do := func(k linux.Kernel, a icon.Action) {
		if err := linux.Do(ctx, k, a); err != nil {
			log.Fatal(err)
		}
	}
	network := memkernel.New()
	r1, r2 := network.Add("r1"), network.Add("r2")
	network.Wire(r1.Port("eth1"), r2.Port("eth1"))
	do(r1, linux.AddAddress("eth1", netip.MustParsePrefix("10.1.2.1/24")))
	do(r2, linux.AddAddress("eth1", netip.MustParsePrefix("10.1.2.2/24")))
	do(r2, linux.AddAddress("lo", netip.MustParsePrefix("10.0.0.2/32")))

	ping := linux.Probe{To: netip.MustParseAddr("10.0.0.2")}
	fmt.Println(r1.Probe(ctx, ping))
	do(r1, linux.AddRoute(linux.Route{Destination: netip.MustParsePrefix("10.0.0.2/32"), Via: netip.MustParseAddr("10.1.2.2")}))
	fmt.Println(r1.Probe(ctx, ping))
	// Output:
	// 0 of 1 answered (network is unreachable) <nil>
	// 1 of 1 answered in 40µs <nil>
}
