package wire

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"time"
	"unicode/utf8"

	"github.com/tendril/tendril/internal/cborseq"
)

var (
	// ErrMalformed reports bytes that are not a GRASP message.
	ErrMalformed = errors.New("malformed GRASP message")
	// ErrUnknownType reports a message of a type that RFC 8990 does not define.
	ErrUnknownType = errors.New("unknown GRASP message type")
)

// Parse decodes the one message in b. The message's values point into b.
//
// With an error, Type and Session are still set if the message got that far,
// which is what an M_INVALID needs; otherwise Type is Noop.
func Parse(b []byte) (Message, error) {
	if !cborseq.IsItem(b) {
		return Message{}, fmt.Errorf("%w: not one well-formed CBOR item", ErrMalformed)
	}
	a := arrayOf(b)
	m := Message{Type: Type(a.uint(math.MaxUint8))}
	if m.Type != Noop {
		m.Session = uint32(a.uint(math.MaxUint32))
	}
	if a.bad {
		return Message{}, fmt.Errorf("%w: not an array that starts with a type and a session id", ErrMalformed)
	}
	missing := ""
	switch m.Type {
	case Noop:
	case Discovery, Response, Flood:
		missing = m.parseRelayed(&a)
	case RequestNegotiation, RequestSynchronization, Negotiate, Synch:
		missing = m.parseObjective(&a)
	case End:
		missing = m.parseVerdict(&a)
	case Wait:
		if m.TTL = a.millis(); a.bad {
			missing = "waiting time"
		}
	case Invalid:
		m.Info = a.next()
	default:
		return m, fmt.Errorf("%w %d", ErrUnknownType, uint8(m.Type))
	}
	if missing != "" {
		return Message{Type: m.Type, Session: m.Session}, fmt.Errorf("%w: %v has no valid %s", ErrMalformed, m.Type, missing)
	}
	return m, nil
}

// The parse methods pass over options that do not belong (RFC 8990 §2.8.2),
// and name what the message lacks.

func (m *Message) parseRelayed(a *array) (missing string) {
	if m.Initiator = a.addr(); a.bad {
		return "initiator"
	}
	if m.Type == Discovery {
		return m.parseObjective(a)
	}
	if m.TTL = a.millis(); a.bad {
		return "ttl"
	}
	if m.Type == Response {
		return m.parseResponse(a)
	}
	for item := a.next(); item != nil; item = a.next() {
		if t, ok := taggedOf(item); ok {
			m.Flooded = append(m.Flooded, t)
		}
	}
	if len(m.Flooded) == 0 {
		return "objective"
	}
	return ""
}

func (m *Message) parseObjective(a *array) (missing string) {
	for item := a.next(); item != nil; item = a.next() {
		if o, ok := objectiveOf(item); ok {
			m.Objective = o
			return ""
		}
	}
	return "objective"
}

func (m *Message) parseResponse(a *array) (missing string) {
	for item := a.next(); item != nil; item = a.next() {
		if l, ok := locatorOf(item); ok {
			m.Locators = append(m.Locators, l)
		} else if o, ok := objectiveOf(item); ok {
			m.Objective = o
		} else if option := arrayOf(item); option.uint(math.MaxUint8) == optionDivert {
			for item := option.next(); item != nil; item = option.next() {
				if l, ok := locatorOf(item); ok {
					m.Locators, m.Divert = append(m.Locators, l), true
				}
			}
		}
	}
	if len(m.Locators) == 0 {
		return "locator"
	}
	return ""
}

func (m *Message) parseVerdict(a *array) (missing string) {
	for item := a.next(); item != nil; item = a.next() {
		switch option := arrayOf(item); option.uint(math.MaxUint8) {
		case optionAccept:
			m.Accept = true
			return ""
		case optionDecline:
			m.Reason = option.text()
			return ""
		}
	}
	return "accept or decline option"
}

func objectiveOf(item []byte) (Objective, bool) {
	a := arrayOf(item)
	o := Objective{Name: a.text(), Flags: Flags(a.uint(math.MaxUint64)), LoopCount: uint8(a.uint(math.MaxUint8))}
	o.Value = a.next()
	return o, !a.bad && o.Name != ""
}

// taggedOf takes a locator that is absent, or of an unknown kind, as null.
func taggedOf(item []byte) (t Tagged, ok bool) {
	a := arrayOf(item)
	t.Objective, ok = objectiveOf(a.next())
	t.Locator, _ = locatorOf(a.next())
	return t, ok
}

func locatorOf(item []byte) (Locator, bool) {
	var l Locator
	a := arrayOf(item)
	kind := a.uint(math.MaxUint8)
	switch kind {
	case optionIPv6, optionIPv4:
		if l.Addr = a.addr(); l.Addr.Is4() != (kind == optionIPv4) {
			return Locator{}, false
		}
	case optionFQDN:
		l.FQDN = a.text()
	case optionURI:
		l.URI = a.text()
	}
	if kind != optionURI || !a.null() {
		l.Protocol = Protocol(a.uint(math.MaxUint8))
	}
	if kind != optionURI || !a.null() {
		l.Port = uint16(a.uint(math.MaxUint16))
	}
	if a.bad || l.IsZero() {
		return Locator{}, false
	}
	return l, true
}

// An array reads the elements of a well-formed CBOR array in turn. An element
// that is absent or of the wrong type reads as zero and sets bad.
type array struct {
	rest []byte
	bad  bool
}

func arrayOf(item []byte) array {
	h, err := cborseq.ParseHead(item)
	if err != nil || h.Major != cborseq.Array {
		return array{bad: true}
	}
	return array{rest: item[h.Size:]}
}

// next returns the next element, or nil after the last.
func (a *array) next() []byte {
	n, err := cborseq.Len(a.rest)
	if err != nil { // the end, or the break that stands for it
		return nil
	}
	item := a.rest[:n:n]
	a.rest = a.rest[n:]
	return item
}

// null takes the next element if it is null.
func (a *array) null() bool {
	if len(a.rest) == 0 || a.rest[0] != cborseq.Null {
		return false
	}
	a.rest = a.rest[1:]
	return true
}

func (a *array) uint(limit uint64) uint64 {
	h, err := cborseq.ParseHead(a.rest)
	if err != nil || h.Major != cborseq.Uint || h.Arg > limit {
		a.bad = true
		return 0
	}
	a.rest = a.rest[h.Size:]
	return h.Arg
}

func (a *array) millis() time.Duration {
	return time.Duration(a.uint(math.MaxUint32)) * time.Millisecond
}

func (a *array) text() string {
	s, ok := stringOf(a.next(), cborseq.Text)
	if !ok || !utf8.Valid(s) {
		a.bad = true
		return ""
	}
	return string(s)
}

func (a *array) addr() netip.Addr {
	s, _ := stringOf(a.next(), cborseq.Bytes)
	addr, ok := netip.AddrFromSlice(s)
	a.bad = a.bad || !ok
	return addr
}

// stringOf returns the content of a well-formed byte or text string.
func stringOf(item []byte, major cborseq.Major) (s []byte, ok bool) {
	h, err := cborseq.ParseHead(item)
	if err != nil || h.Major != major {
		return nil, false
	}
	if !h.Indefinite {
		return item[h.Size:], true
	}
	chunks := array{rest: item[h.Size:]}
	for chunk := chunks.next(); chunk != nil; chunk = chunks.next() {
		part, _ := stringOf(chunk, major)
		s = append(s, part...)
	}
	return s, true
}
