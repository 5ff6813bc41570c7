package grasp

import (
	"cmp"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/tendril/tendril/grasp/wire"
)

type (
	// A Value is an objective's value as one CBOR item.
	Value = wire.Value
	// A Locator says where a responder is. Where a call takes one, the zero
	// Locator stands for any responder that discovery finds.
	Locator = wire.Locator
)

// MaxLoopCount lets a discovery or flood cross a domain of any size.
const MaxLoopCount = 255

const maxNameSize = 255

// An Objective is a thing that agents discover, synchronize or negotiate.
// Only Name is required.
type Objective struct {
	// Name is compared byte by byte. Unless IANA has registered it, it starts
	// with something of yours and a colon: "example.org:clock".
	Name string

	// LoopCount bounds the hops of a discovery or flood and the steps of a
	// negotiation. Zero means 6; 1 keeps to the link.
	LoopCount uint8

	// DryRun marks a request for negotiation as a trial. In a [Service] it says
	// that the handler can tell a trial from the real thing; without it the
	// engine declines trials.
	DryRun bool

	// Rapid lets a discovery carry the request, and its response the answer
	// (RFC 8990 §2.5.4.5). It takes effect if both sides set it.
	Rapid bool

	// Class is the class of the streams that this side dials.
	Class Class

	// OwnStream gives each session a new stream, which [Negotiation.Detach]
	// needs. Otherwise, sessions with a busy Tendril peer follow each other on
	// one stream.
	OwnStream bool

	// MaxSize is the longest unicast message. Zero means 2,048 bytes, and more
	// works only if both sides allow it (RFC 8990 §2.8.3).
	MaxSize int

	// Timeout is how long to wait for each answer. Zero means 60 s.
	Timeout time.Duration

	// DiscoveryTimeout is how long a discovery lasts. Zero means 100 ms for
	// each hop of LoopCount, up to 3 s.
	DiscoveryTimeout time.Duration
}

func (o *Objective) check() error {
	switch {
	case o.Name == "":
		return errors.New("an objective needs a name, such as example.org:clock")
	case len(o.Name) > maxNameSize:
		return fmt.Errorf("objective name of %d bytes: the limit is %d", len(o.Name), maxNameSize)
	case !utf8.ValidString(o.Name):
		return fmt.Errorf("objective name %q is not UTF-8", o.Name)
	}
	return nil
}

func (o *Objective) loopCount() uint8 { return cmp.Or(o.LoopCount, wire.DefaultLoopCount) }

func (o *Objective) maxSize() int { return max(o.MaxSize, wire.DefaultMaxSize) }

func (o *Objective) timeout() time.Duration { return cmp.Or(o.Timeout, wire.DefaultTimeout) }

func (o *Objective) discoveryTimeout() time.Duration {
	return cmp.Or(o.DiscoveryTimeout, min(time.Duration(o.loopCount())*100*time.Millisecond, 3*time.Second))
}

// option returns the objective as it goes into a message. An absent value is
// sent as null, which every implementation takes.
func (o *Objective) option(use wire.Flags, v Value) wire.Objective {
	if o.DryRun && use == wire.FlagNegotiation {
		use |= wire.FlagDryRun
	}
	if len(v) == 0 {
		v = null
	}
	return wire.Objective{Name: o.Name, Flags: wire.FlagDiscovery | use, LoopCount: o.loopCount(), Value: v}
}

var null = Value{0xf6}

// encode turns what an agent gives into a Value that is present.
func encode(v any) (Value, error) {
	value, err := wire.ValueOf(v)
	if err != nil {
		return nil, fmt.Errorf("encode the value: %w", err)
	}
	if len(value) == 0 {
		return null, nil
	}
	return value, nil
}
