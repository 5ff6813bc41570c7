package linux

import (
	"net/netip"
	"reflect"
	"testing"
)

func TestEveryFieldTellsRoutesApart(t *testing.T) {
	addr := netip.MustParseAddr("192.0.2.0")
	prefix := netip.PrefixFrom(addr, 24)
	full := Route{prefix, prefix, 1, 1, 1, Local, addr, "eth1", true, []NextHop{{}}, 1, "bgp", "link", addr, 1, "low", []byte{1}, []byte{1}, true, true}
	for i := range reflect.TypeFor[Route]().NumField() {
		other := full
		reflect.ValueOf(&other).Elem().Field(i).SetZero()
		if full.identical(other) || !other.identical(other) {
			t.Errorf("%s is not compared", reflect.TypeFor[Route]().Field(i).Name)
		}
	}
}
