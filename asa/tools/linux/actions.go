package linux

import (
	"net/netip"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/tools/internal/action"
)

// Name is the tool's name in an [icon.Action].
const Name = "linux"

// The operations that change a router. The parameters of each are the JSON of
// the value that its constructor takes.
const (
	opSetLink         = "set-link"
	opSetSysctl       = "set-sysctl"
	opAddAddress      = "add-address"
	opDeleteAddress   = "delete-address"
	opAddRoute        = "add-route"
	opReplaceRoute    = "replace-route"
	opDeleteRoute     = "delete-route"
	opAddRule         = "add-rule"
	opDeleteRule      = "delete-rule"
	opSetNeighbour    = "set-neighbour"
	opDeleteNeighbour = "delete-neighbour"
	opSetChain        = "set-chain"
	opDeleteChain     = "delete-chain"
	opAddFilter       = "add-filter"
	opDeleteFilter    = "delete-filter"
	opSetQdisc        = "set-qdisc"
	opDeleteQdisc     = "delete-qdisc"
)

// setLinkParams leaves what it does not name as it is.
type setLinkParams struct {
	Name string `json:"name"`
	Up   *bool  `json:"up,omitzero"`
	MTU  int    `json:"mtu,omitzero"`
}

// SetLinkUp sets a link up or down.
func SetLinkUp(link string, up bool) icon.Action {
	return action.New(Name, opSetLink, setLinkParams{Name: link, Up: &up})
}

// SetMTU sets the MTU of a link.
func SetMTU(link string, mtu int) icon.Action {
	return action.New(Name, opSetLink, setLinkParams{Name: link, MTU: mtu})
}

// SetSysctl sets one of the settings that [SysctlNames] lists.
func SetSysctl(name string, value int) icon.Action {
	return action.New(Name, opSetSysctl, Sysctl{name, value})
}

// AddAddress gives a link an address, such as 10.1.2.1/24.
func AddAddress(link string, address netip.Prefix) icon.Action {
	return Put(Address{Link: link, Prefix: address})
}

// AddRoute adds a route, and fails if a different one has its place. A next
// hop's link may be left out.
func AddRoute(r Route) icon.Action { return action.New(Name, opAddRoute, r) }

// Put returns the action that adds o, or replaces the object with its key. A
// filter goes in at its Position.
func Put(o Object) icon.Action {
	switch o := o.(type) {
	case Link:
		return action.New(Name, opSetLink, setLinkParams{o.Name, &o.Up, o.MTU})
	case Sysctl:
		return action.New(Name, opSetSysctl, o)
	case Address:
		return action.New(Name, opAddAddress, o)
	case Route:
		return action.New(Name, opReplaceRoute, o)
	case Rule:
		return action.New(Name, opAddRule, o)
	case Neighbour:
		return action.New(Name, opSetNeighbour, o)
	case Chain:
		return action.New(Name, opSetChain, o)
	case Filter:
		return action.New(Name, opAddFilter, o)
	}
	return action.New(Name, opSetQdisc, o)
}

// Delete returns the action that removes o, which is neither a link nor a
// sysctl. Like `ip route del`, it takes the first route that matches the
// fields that are set.
func Delete(o Object) icon.Action { return action.New(Name, "delete-"+string(kindOf(o.Key())), o) }

// Revert returns the action that takes the object of c back to what it was.
func (c Change) Revert() icon.Action {
	if c.Before == nil {
		return Delete(c.After)
	}
	return Put(c.Before)
}
