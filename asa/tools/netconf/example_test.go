package netconf_test

import (
	"fmt"

	"github.com/tendril/tendril/asa/tools/netconf"
)

// An agent puts actions into its plan, and the gate calls the tool.
func Example() {
	path := "/ietf-interfaces:interfaces/interface" + netconf.Key("name", "eth0") + "/description"
	action := netconf.Params{Device: "sw1", Path: path, Value: new("uplink")}.Action(netconf.OpSet)
	fmt.Println(action.Tool, action.Op, action.Params)
	// Output: netconf set {"device":"sw1","path":"/ietf-interfaces:interfaces/interface[name='eth0']/description","value":"uplink"}
}
