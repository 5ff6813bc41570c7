package icon_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tendril/tendril/asa/icon"
)

func TestANameThatFitsNoObjectIsASlip(t *testing.T) {
	for name, want := range map[string]string{
		"routes": `did you mean "route"`, "Link eth1": `did you mean "link"`, "eth1": "what kind", "10.0.0.0/8": "what kind",
		"route 10.0.0.4": "its length", "route default": "its length", "route 10.0.0.4/24": "route 10.0.0.0/24", "route 2001:DB8::/32": "2001:db8::/32",
		"*": "<nil>", "route": "<nil>", "link eth1": "<nil>", "address 10.0.0.4/24": "<nil>", "route ::/0 table 7": "<nil>", "netconf sw1": "<nil>",
	} {
		if got := fmt.Sprint(icon.CheckObject(name)); !strings.Contains(got, want) {
			t.Errorf("%q gives %s, want %s", name, got, want)
		}
	}
}
