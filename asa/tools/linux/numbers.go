package linux

import (
	"fmt"
	"strconv"
)

// An enum names some of the kernel's numbers. The others are written in decimal.
type enum[T ~string] []struct {
	number uint8
	name   T
}

var (
	routeTypes = enum[RouteType]{{1, Unicast}, {2, Local}, {3, "broadcast"}, {4, "anycast"}, {5, "multicast"},
		{6, Blackhole}, {7, Unreachable}, {8, Prohibit}, {9, Throw}}
	origins = enum[Origin]{{3, ""}, {3, "boot"}, {0, "unspec"}, {1, "redirect"}, {2, OriginKernel}, {4, "static"}, {9, "ra"}, {11, "zebra"},
		{12, "bird"}, {16, "dhcp"}, {42, "babel"}, {186, "bgp"}, {187, "isis"}, {188, "ospf"}, {189, "rip"}, {192, "eigrp"}}
	scopes      = enum[Scope]{{0, ""}, {0, "global"}, {200, "site"}, {253, "link"}, {254, "host"}}
	preferences = enum[string]{{0, ""}, {0, "medium"}, {1, "high"}, {3, "low"}}
	ruleActions = enum[string]{{1, ""}, {2, "goto"}, {3, "nop"}, {6, "blackhole"}, {7, "unreachable"}, {8, "prohibit"}}
	protocols   = enum[Protocol]{{0, ""}, {1, ICMP}, {6, TCP}, {17, UDP}, {47, "gre"}, {50, "esp"}, {58, icmp6}, {89, "ospf"}, {132, "sctp"}}
)

func (e enum[T]) name(number uint8) T {
	for _, entry := range e {
		if entry.number == number {
			return entry.name
		}
	}
	return T(strconv.Itoa(int(number)))
}

// number returns the number of a name that [enum.spell] has passed.
func (e enum[T]) number(name T) uint8 {
	number, _ := e.parse(name)
	return number
}

func (e enum[T]) parse(name T) (uint8, bool) {
	for _, entry := range e {
		if entry.name == name {
			return entry.number, true
		}
	}
	number, err := strconv.ParseUint(string(name), 10, 8)
	return uint8(number), err == nil
}

// spell rewrites a name or number as the kernel's objects will have it.
func (e enum[T]) spell(what string, name *T) error {
	number, ok := e.parse(*name)
	if !ok {
		return fmt.Errorf("%q is not a known %s, nor a number below 256", *name, what)
	}
	*name = e.name(number)
	return nil
}
