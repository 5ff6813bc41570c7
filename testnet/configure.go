package testnet

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/testnet/topology"
)

var errNeedsIP = errors.New("this line needs the ip program (iproute2) and a lab of namespaces")

// configure carries out the commands that [Lab.Configure] lists.
func configure(c topology.Command, do func(icon.Action) error) error {
	actions, _ := actionsOf(c.Args)
	if actions == nil {
		return commandError(c, errNeedsIP)
	}
	for _, action := range actions {
		if err := do(action); err != nil {
			return commandError(c, err)
		}
	}
	return nil
}

func doOn(ctx context.Context, kernel linux.Kernel) func(icon.Action) error {
	return func(a icon.Action) error { return linux.Do(ctx, kernel, a) }
}

func commandError(c topology.Command, err error) error {
	if c.Source == "" {
		return fmt.Errorf("%q: %w", c, err)
	}
	return fmt.Errorf("%s: %q: %w", c.Source, c, err)
}

// actionsOf returns nil unless it understands every word. It also returns the
// address or route, if the command only adds one.
func actionsOf(args []string) (actions []icon.Action, added linux.Object) {
	if len(args) > 0 && args[0] == "sysctl" {
		return sysctlActions(args[1:]), nil
	}
	ipv6 := slices.Contains(args, "-6")
	args = slices.DeleteFunc(slices.Clone(args), func(word string) bool { return word == "-4" || word == "-6" })
	if len(args) < 4 {
		return nil, nil
	}
	// A verb may be cut short.
	is := func(object, verb string) bool { return object == args[1] && strings.HasPrefix(verb, args[2]) }
	w := &words{rest: args[3:]}
	switch {
	case is("link", "set"):
		actions = w.link()
	case is("address", "add"):
		added = w.address()
		actions = append(actions, linux.Put(added))
	case is("address", "delete"):
		actions = append(actions, linux.Delete(w.address()))
	case is("route", "add"):
		route := w.route(ipv6)
		actions, added = append(actions, linux.AddRoute(route)), route
	case is("route", "replace"):
		actions = append(actions, linux.Put(w.route(ipv6)))
	case is("route", "delete"):
		actions = append(actions, linux.Delete(w.route(ipv6)))
	}
	if w.bad {
		return nil, nil
	}
	return actions, added
}

func sysctlActions(pairs []string) (actions []icon.Action) {
	for _, pair := range pairs {
		key, text, _ := strings.Cut(pair, "=")
		value, err := strconv.Atoi(text)
		if err != nil {
			return nil
		}
		actions = append(actions, linux.SetSysctl(key, value))
	}
	return actions
}

// words reads the arguments of an ip command, and remembers if one was bad.
type words struct {
	rest []string
	bad  bool
}

func (w *words) next() (word string) {
	if len(w.rest) == 0 {
		w.bad = true
		return ""
	}
	word, w.rest = w.rest[0], w.rest[1:]
	return word
}

func (w *words) take(keyword string) bool {
	found := len(w.rest) > 0 && w.rest[0] == keyword
	if found {
		w.next()
	}
	return found
}

func (w *words) number() int {
	n, err := strconv.ParseUint(w.next(), 10, 31)
	w.bad = w.bad || err != nil
	return int(n)
}

func (w *words) addr() netip.Addr {
	addr, err := netip.ParseAddr(w.next())
	w.bad = w.bad || err != nil
	return addr
}

func (w *words) prefix() netip.Prefix {
	word := w.next()
	if addr, err := netip.ParseAddr(word); err == nil {
		return netip.PrefixFrom(addr, addr.BitLen())
	}
	prefix, err := netip.ParsePrefix(word)
	w.bad = w.bad || err != nil
	return prefix
}

func (w *words) link() (actions []icon.Action) {
	w.take("dev")
	for name := w.next(); len(w.rest) > 0; {
		switch word := w.next(); word {
		case "up", "down":
			actions = append(actions, linux.SetLinkUp(name, word == "up"))
		case "mtu":
			actions = append(actions, linux.SetMTU(name, w.number()))
		default:
			w.bad = true
		}
	}
	return actions
}

func (w *words) address() (a linux.Address) {
	for len(w.rest) > 0 {
		if w.take("dev") {
			a.Link = w.next()
		} else {
			w.bad = w.bad || a.Prefix.IsValid()
			a.Prefix = w.prefix()
		}
	}
	return a
}

func (w *words) route(ipv6 bool) (r linux.Route) {
	for _, kind := range []linux.RouteType{linux.Blackhole, linux.Unreachable, linux.Prohibit} {
		if w.take(string(kind)) {
			r.Type = kind
		}
	}
	if !w.take("default") {
		r.Destination = w.prefix()
	}
	for len(w.rest) > 0 {
		switch w.next() {
		case "via":
			r.Via = w.addr()
		case "dev":
			r.Link = w.next()
		case "src":
			r.Source = w.addr()
		case "metric":
			r.Metric = uint32(w.number())
		default:
			w.bad = true
		}
	}
	switch {
	case r.Destination.IsValid():
	case ipv6 || r.Via.Is6():
		r.Destination = netip.PrefixFrom(netip.IPv6Unspecified(), 0)
	default:
		r.Destination = netip.PrefixFrom(netip.IPv4Unspecified(), 0)
	}
	return r
}
