// Package wire turns GRASP messages (RFC 8990 §2.8 and §4) into CBOR and back.
// It does no I/O and keeps no state.
//
// [Message.Append] writes the shortest encoding. [Parse] takes any well-formed
// one, and drops options that do not belong to the message's type.
package wire

import (
	"fmt"
	"net/netip"
	"strings"
	"time"
)

// The constants of RFC 8990 §2.6.
const (
	Port             = 7017             // GRASP_LISTEN_PORT
	AllNeighbors     = "ff02::13"       // ALL_GRASP_NEIGHBORS
	DefaultTimeout   = 60 * time.Second // GRASP_DEF_TIMEOUT
	DefaultLoopCount = 6                // GRASP_DEF_LOOPCT
	DefaultMaxSize   = 2048             // GRASP_DEF_MAX_SIZE
)

// MaxMulticastSize is the longest message that fits, with its UDP header, in
// an IPv6 packet of 1,280 bytes (RFC 8990 §2.5.3).
const MaxMulticastSize = 1280 - 40 - 8

// Type is a message type.
type Type uint8

// The message types.
const (
	Noop                   Type = 0
	Discovery              Type = 1
	Response               Type = 2
	RequestNegotiation     Type = 3
	RequestSynchronization Type = 4
	Negotiate              Type = 5
	End                    Type = 6
	Wait                   Type = 7
	Synch                  Type = 8
	Flood                  Type = 9
	Invalid                Type = 99
)

var typeNames = [...]string{
	"M_NOOP", "M_DISCOVERY", "M_RESPONSE", "M_REQ_NEG", "M_REQ_SYN",
	"M_NEGOTIATE", "M_END", "M_WAIT", "M_SYNCH", "M_FLOOD",
}

// String returns the type's name in RFC 8990.
func (t Type) String() string {
	switch {
	case int(t) < len(typeNames):
		return typeNames[t]
	case t == Invalid:
		return "M_INVALID"
	}
	return fmt.Sprintf("type %d", uint8(t))
}

// The option types (RFC 8990 §2.9).
const (
	optionDivert  = 100
	optionAccept  = 101
	optionDecline = 102
	optionIPv6    = 103
	optionIPv4    = 104
	optionFQDN    = 105
	optionURI     = 106
)

// A Message is any GRASP message. Type says which other fields it uses.
type Message struct {
	Type      Type
	Session   uint32     // all but Noop
	Initiator netip.Addr // Discovery, Response, Flood

	// TTL is the ttl of a Response or Flood, or the waiting time of a Wait.
	// It travels as whole milliseconds, rounded up.
	TTL time.Duration

	// Objective belongs to Discovery, both requests, Negotiate and Synch.
	// A Response has one only if Name is set.
	Objective Objective

	Locators []Locator // Response
	Divert   bool      // Response: the locators are inside O_DIVERT
	Flooded  []Tagged  // Flood
	Accept   bool      // End
	Reason   string    // End, when declining
	Info     Value     // Invalid
}

// Flags say what an objective is valid for (RFC 8990 §2.10.2).
type Flags uint64

// The objective flags.
const (
	FlagDiscovery       Flags = 1 << iota // F_DISC
	FlagNegotiation                       // F_NEG
	FlagSynchronization                   // F_SYNCH
	FlagDryRun                            // F_NEG_DRY
)

// An Objective is an objective option (RFC 8990 §2.10.1).
type Objective struct {
	Name      string
	Flags     Flags
	LoopCount uint8
	Value     Value // left out if empty
}

// Tagged is a flooded objective, with a locator unless that is zero.
type Tagged struct {
	Objective Objective
	Locator   Locator
}

// String describes the message on one line, with the names of RFC 8990 and
// with values in CBOR diagnostic notation. Text from a peer is quoted.
func (m Message) String() string {
	if m.Type == Noop {
		return m.Type.String()
	}
	var b strings.Builder
	fmt.Fprintf(&b, "%v session=%d", m.Type, m.Session)
	if m.Initiator.IsValid() {
		fmt.Fprintf(&b, " initiator=%v", m.Initiator)
	}
	switch m.Type {
	case Response, Flood:
		fmt.Fprintf(&b, " ttl=%v", m.TTL)
	case Wait:
		fmt.Fprintf(&b, " %v", m.TTL)
	case Invalid:
		fmt.Fprintf(&b, " %v", m.Info)
	case End:
		if m.Accept {
			b.WriteString(" O_ACCEPT")
		} else {
			fmt.Fprintf(&b, " O_DECLINE %q", m.Reason)
		}
	}
	if m.Divert {
		b.WriteString(" O_DIVERT")
	}
	for _, l := range m.Locators {
		fmt.Fprintf(&b, " %v", l)
	}
	if m.Objective.Name != "" {
		fmt.Fprintf(&b, " %v", m.Objective)
	}
	for _, t := range m.Flooded {
		fmt.Fprintf(&b, " %v", t.Objective)
		if !t.Locator.IsZero() {
			fmt.Fprintf(&b, " at %v", t.Locator)
		}
	}
	return b.String()
}

// String describes the objective on one line.
func (o Objective) String() string {
	s := fmt.Sprintf("%q flags=%v loop=%d", o.Name, o.Flags, o.LoopCount)
	if len(o.Value) > 0 {
		s += " value=" + o.Value.String()
	}
	return s
}

// String joins the flags' names with "|".
func (f Flags) String() string {
	var names []string
	for bit, name := range [...]string{"F_DISC", "F_NEG", "F_SYNCH", "F_NEG_DRY"} {
		if f&(1<<bit) != 0 {
			names = append(names, name)
			f &^= 1 << bit
		}
	}
	if f != 0 || len(names) == 0 {
		names = append(names, fmt.Sprintf("%#x", uint64(f)))
	}
	return strings.Join(names, "|")
}
