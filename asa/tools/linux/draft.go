package linux

import (
	"net/netip"

	"github.com/tendril/tendril/asa/icon"
)

// A Draft is a router on which actions are tried in turn. Unlike with
// [Snapshot.After], a change of one route costs the same however many there are.
type Draft struct{ mirror mirror }

// Draft returns a draft that begins as s is.
func (s Snapshot) Draft() *Draft { return &Draft{mirrorOf(s)} }

// Try carries out an action, and reports whether that changes anything. It
// refuses what the kernel would.
func (d *Draft) Try(a icon.Action) (changes bool, err error) {
	r, err := parse(a)
	if err != nil {
		return false, err
	}
	asked, _, _, err := d.try(r)
	return len(asked) > 0, err
}

// try also returns the part of the router that the request concerns, before and after.
func (d *Draft) try(r request) (asked []Change, before, after Snapshot, err error) {
	before = d.mirror.around(r.object)
	if asked, after, err = before.carryOut(r); err == nil {
		d.mirror.merge(before, after)
	}
	return asked, before, after, err
}

// Toward returns the router as it now is, with only the routes that lead to an address.
func (d *Draft) Toward(addr netip.Addr) Snapshot {
	return d.mirror.part(d.mirror.routes.covering(addr))
}
