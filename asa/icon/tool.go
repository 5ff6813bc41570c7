package icon

import (
	"context"
	"net/netip"

	"github.com/go-json-experiment/json/jsontext"
)

// A Tool reads and changes one kind of device. Only the gate calls it.
//
// The gate runs one Apply or Undo at a time, but may call the other methods
// concurrently. A Diff is stored as JSON and may come back after a restart, so
// it must hold all that Verify and Undo need.
type Tool interface {
	// Name is what an Action's Tool field says, such as "linux".
	Name() string
	// Read answers a question or sends a probe. It never changes anything, and
	// refuses an Op that would.
	Read(ctx context.Context, a Action) (jsontext.Value, error)
	// Diff works out what a would change now, and changes nothing. An action
	// that is already in effect has no changes. Diff refuses a malformed
	// action, but not one that an earlier step of a plan may yet make possible,
	// such as a route over a link that is still down.
	Diff(ctx context.Context, a Action) (Diff, error)
	// Apply makes the changes of a Diff that was just computed. If it fails
	// halfway, the gate finds out what stands with Verify and undoes that.
	Apply(ctx context.Context, d Diff) error
	// Verify reads the device and returns one Standing for each change, in
	// order. It uses only d.Changes, which may come from several actions.
	Verify(ctx context.Context, d Diff) ([]Standing, error)
	// Undo takes each change from After back to Before, in whatever order the
	// device needs. The gate passes only changes that still stand as After.
	Undo(ctx context.Context, d Diff) error
	// Check runs one of a plan's final checks, such as a ping.
	Check(ctx context.Context, a Action) error
}

// A Previewer is a Tool that can work out several actions in a row, each on the
// state that the earlier ones would leave. The gate reviews plans with it.
type Previewer interface {
	Preview(ctx context.Context, actions []Action) ([]Diff, error)
}

// A Committer is a Tool that wants to know which changes are there to stay, to
// move its baseline or confirm a commit. A crash may repeat either call.
type Committer interface {
	Commit(ctx context.Context, d Diff) error
	// Retract is given those changes of a committed Diff that were later undone.
	Retract(ctx context.Context, d Diff) error
}

// A Restorer is a Tool that can put an object back over whatever has taken its
// place. Of any other tool, the gate proposes the action that first made the change.
type Restorer interface {
	// Restore returns the action that leaves c's object as c.After.
	Restore(c Change) (Action, error)
}

// A Pruner is a Tool whose reads return a tree of YANG nodes. Where policy
// forbids only part of what a read asks for, the gate has that part left out and
// does not refuse the read (ICON CTL-7).
type Pruner interface {
	// ReadPruned is Read, but keeps only the nodes that sight shows whole, and
	// those that lead to them. A path names a list's entry by its keys, as in
	// /ietf-interfaces:interfaces/interface[name='eth0'].
	ReadPruned(ctx context.Context, a Action, sight func(path string) Sight) (jsontext.Value, error)
}

// Sight is how much of a YANG node an agent may read.
type Sight uint8

// The degrees of sight.
const (
	Hidden Sight = iota
	Partly       // ask again for each child
	Whole
)

// An Action is one call of a tool.
type Action struct {
	Tool   string         `json:"tool"`
	Op     string         `json:"op"`
	Params jsontext.Value `json:"params,omitzero"`
}

// A Diff is what an Action changes on a device.
type Diff struct {
	// Action is filled in by the gate.
	Action Action `json:"action,omitzero"`
	// Changes includes side effects, such as the routes that go with a link.
	// The same state of the device must give the same changes in the same order.
	Changes []Change `json:"change,omitempty"`
	Impact  Impact   `json:"impact,omitzero"`
}

// Inverse returns the diff that leads back.
func (d Diff) Inverse() Diff {
	changes := make([]Change, len(d.Changes))
	for i, c := range d.Changes {
		changes[len(changes)-1-i] = Change{Object: c.Object, Before: c.After, After: c.Before}
	}
	d.Changes = changes
	return d
}

// A Change takes one object from one state to another.
type Change struct {
	// Object is a stable key: a kind, then what tells it from others of that
	// kind, joined by spaces, as in "route 10.0.0.4/32" or "link eth1".
	Object string `json:"object"`
	// Before and After are nil where the object is absent.
	Before *State `json:"before,omitzero"`
	After  *State `json:"after,omitzero"`
}

// A State is the configuration of one object, without counters or timers.
type State struct {
	// Text is one line for people, as the device's own tools would print it.
	// The gate takes states with equal Text to be equal.
	Text string `json:"text"`
	// Data is whatever the tool needs to restore the object.
	Data jsontext.Value `json:"data,omitzero"`
}

// Equal reports whether s and t, either of which may be nil, are the same state.
func (s *State) Equal(t *State) bool {
	if s == nil || t == nil {
		return s == t
	}
	return s.Text == t.Text
}

// Impact holds the facts from which policy works out risk and blast radius
// (ICON CTL-1, CTL-2). They come from the device, never from the agent.
type Impact struct {
	// Disruptive is set if traffic that flows now may stop or be diverted.
	Disruptive bool `json:"disruptive,omitzero"`
	// Links names the interfaces whose traffic is affected.
	Links []string `json:"link,omitempty"`
	// Prefixes are the destinations whose forwarding changes.
	Prefixes []netip.Prefix `json:"prefix,omitempty"`
	// Stranded are those of Prefixes that are left with no route.
	Stranded []netip.Prefix `json:"stranded,omitempty"`
	// Traffic is what the disrupted links carry, in bits a second.
	Traffic uint64 `json:"traffic,omitzero,string"`
	// Downed names the interfaces that stop carrying packets altogether, the
	// control plane's included. From it the gate sees that a node is cut off.
	Downed []string `json:"downed,omitempty"`
	// Raised names the interfaces that begin to carry packets, and that an undo
	// would therefore take down.
	Raised []string `json:"raised,omitempty"`
	// Irreversible is set if Undo cannot bring the old state back.
	Irreversible bool `json:"irreversible,omitzero"`
}

// Standing says how an object compares with a Change made to it.
type Standing uint8

// The standings of an object.
const (
	AsBefore Standing = iota // the change is not in effect
	AsAfter                  // the change is in effect
	Other                    // someone else has changed the object
)

// Standing compares the present state of c's object, nil if absent, with c.
func (c Change) Standing(now *State) Standing {
	switch {
	case now.Equal(c.After):
		return AsAfter
	case now.Equal(c.Before):
		return AsBefore
	}
	return Other
}
