package linux

import (
	"errors"
	"fmt"
	"strings"

	"github.com/tendril/tendril/asa/icon"
)

const maxParams = 64 << 10

// After returns the snapshot as an action would leave it, side effects
// included, or the reason why the action would fail.
func (s Snapshot) After(a icon.Action) (Snapshot, error) {
	r, err := parse(a)
	if err != nil {
		return s, err
	}
	_, after, err := s.carryOut(r)
	return after, err
}

// carryOut returns what a request asks for, and the snapshot that results.
func (s Snapshot) carryOut(r request) (asked []Change, after Snapshot, err error) {
	if asked, err = s.resolve(r); err != nil {
		return nil, s, err
	}
	after = s
	for _, c := range asked {
		if after, err = after.With(c); err != nil {
			return nil, s, err
		}
	}
	return asked, after, nil
}

// A request is an action with its parameters decoded.
type request struct {
	op string
	// object is nil for a link, which is set field by field.
	object Object
	link   setLinkParams
}

func (r request) deletes() bool { return strings.HasPrefix(r.op, "delete-") }

func (r request) kind() Kind {
	if r.object == nil {
		return KindLink
	}
	return kindOf(r.object.Key())
}

func parse(a icon.Action) (r request, err error) {
	r.op = a.Op
	if len(a.Params) > maxParams {
		return r, fmt.Errorf("%s: the parameters are over %d bytes", a.Op, maxParams)
	}
	switch a.Op {
	case opSetLink:
		r.link, err = decode[setLinkParams](a.Params)
	case opSetSysctl, opAddAddress, opDeleteAddress, opAddRoute, opReplaceRoute, opDeleteRoute, opAddRule, opDeleteRule,
		opSetNeighbour, opDeleteNeighbour, opSetChain, opDeleteChain, opAddFilter, opDeleteFilter, opSetQdisc, opDeleteQdisc:
		_, kind, _ := strings.Cut(a.Op, "-")
		if r.object, err = decodeObject(kind, a.Params); err == nil && r.object == nil {
			err = errors.New("it has no parameters")
		}
	default:
		return r, fmt.Errorf("the tool %s makes no change called %q", Name, a.Op)
	}
	if err != nil {
		return r, fmt.Errorf("%s: %w", a.Op, err)
	}
	return r, nil
}

// resolve returns the changes that a request asks for in so many words, with
// the defaults that the kernel would fill in. There are none if it is in effect.
func (s Snapshot) resolve(r request) ([]Change, error) {
	want, err := s.complete(r)
	if err != nil || want == nil {
		return nil, err
	}
	have := s.Find(want.Key())
	if have != nil && !configured(have) {
		if _, learnt := have.(Neighbour); !learnt {
			return nil, fmt.Errorf("%s is the kernel's own, or expires, so a change to it could not be undone", have.Key())
		}
		have = nil
	}
	switch {
	case r.deletes() && have == nil, !r.deletes() && same(have, want):
		return nil, nil
	case r.deletes():
		return []Change{{Before: have}}, nil
	case have != nil && r.op == opAddAddress:
		return nil, nil // the kernel cannot alter most options of an address
	}
	c := Change{Before: have, After: want}
	if route, ok := want.(Route); ok {
		return s.displace(r, c, route)
	}
	return []Change{c}, nil
}

// displace deals with the route that holds the place which want is to take.
func (s Snapshot) displace(r request, c Change, want Route) ([]Change, error) {
	holder, held := find(s.Routes, func(other Route) bool { return compareRoutes(other, want) == 0 })
	switch {
	case !held || want.Appended || want.Origin == OriginKernel && holder.Origin == OriginKernel:
		return []Change{c}, nil
	case r.op == opAddRoute:
		return nil, fmt.Errorf("the route %s is in the way; replace it, or give the new one another metric", holder)
	case holder.Key() != want.Key():
		return []Change{{Before: holder}, c}, nil
	}
	return []Change{c}, nil
}
