package linux_test

import (
	"fmt"
	"log"
	"net/netip"

	"github.com/tendril/tendril/asa/tools/linux"
)

// An agent tries a repair on a snapshot before it proposes it.
func Example() {
	now := linux.Snapshot{
		Links:     []linux.Link{{Name: "eth1", MTU: 1500}},
		Addresses: []linux.Address{{Link: "eth1", Prefix: netip.MustParsePrefix("10.1.2.1/24")}},
		Rules:     []linux.Rule{{Priority: 32766, Table: linux.MainTable}},
	}
	ping := linux.Packet{To: netip.MustParseAddr("10.1.2.2")}
	fmt.Println(now.Lookup(ping))

	repaired, err := now.After(linux.SetLinkUp("eth1", true))
	if err != nil {
		log.Fatal(err)
	}
	for _, change := range now.Compare(repaired) {
		fmt.Println(change)
	}
	fmt.Println(repaired.Lookup(ping))
	// Output:
	// dropped: no-route
	// link changed: eth1 up mtu 1500 (was eth1 down mtu 1500)
	// route added: 10.1.2.0/24 dev eth1 proto kernel scope link src 10.1.2.1
	// sent dev eth1
}
