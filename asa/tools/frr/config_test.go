package frr_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tendril/tendril/asa/tools/frr"
)

func ExampleSet() {
	s := frr.Statement{Under: frr.UnderBGP, Line: "neighbor 192.0.2.2 remote-as 65002"}
	fmt.Println(s.Key())
	fmt.Println(string(frr.Set(s).Params))
	fmt.Println(frr.Statement{Line: "log file /tmp/x"}.Check())
	// Output:
	// frr router bgp > neighbor 192.0.2.2 remote-as
	// {"under":"router bgp","line":"neighbor 192.0.2.2 remote-as 65002"}
	// "log file /tmp/x" is not a statement that the tool frr can change
}

func TestOnlyKnownFormsBecomeCommands(t *testing.T) {
	for _, s := range []frr.Statement{
		{Under: frr.UnderBGP, Line: "neighbor 192.0.2.2 shutdown\nno router bgp"},
		{Under: frr.UnderBGP, Line: "neighbor 192.0.2.2 shutdown\n"},
		{Under: frr.UnderBGP, Line: "neighbor 192.0.2.2\x00end shutdown"},
		{Under: frr.UnderBGP, Line: "neighbor 192.0.2.2 password hunter2"},
		{Under: frr.UnderBGP, Line: "neighbor 2001:DB8::2 shutdown"},
		{Under: frr.UnderFamily(false), Line: "network 192.0.2.1/24"},
		{Under: "interface eth1 > end", Line: "ip ospf passive"},
		{Under: frr.UnderBGP, Line: "ip ospf passive"},
		{},
	} {
		if err := s.Check(); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", s, err)
		}
	}
}

func FuzzStatement(f *testing.F) {
	f.Add("interface eth1", "ip ospf area 0")
	f.Add(frr.UnderFamily(true), "network 2001:db8::/32")
	f.Fuzz(func(t *testing.T, under, line string) {
		if (frr.Statement{Under: under, Line: line}).Check() == nil && strings.ContainsAny(under+line, "\x00\n\r\t|?!#") {
			t.Errorf("%q under %q would be sent", line, under)
		}
	})
}
