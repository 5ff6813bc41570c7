package wire

import (
	"fmt"
	"math"
	"net/netip"
	"time"

	"github.com/tendril/tendril/internal/cborseq"
)

// Append appends the message's encoding to b. It writes the fields that
// belong to m.Type as they are, and ignores the rest.
func (m Message) Append(b []byte) []byte {
	start := len(b)
	b = appendUint(append(b, 0), uint64(m.Type)) // the array's head is filled in last
	if m.Type == Noop {
		b[start] = 0x81
		return b
	}
	b = appendUint(b, uint64(m.Session))
	n := 3
	switch m.Type {
	case Discovery:
		b, n = m.Objective.append(appendAddr(b, m.Initiator)), 4
	case Response:
		b, n = m.appendResponse(b)
	case Flood:
		b, n = appendMillis(appendAddr(b, m.Initiator), m.TTL), 4+len(m.Flooded)
		for _, t := range m.Flooded {
			b = t.Locator.append(t.Objective.append(appendArray(b, 2)))
		}
	case RequestNegotiation, RequestSynchronization, Negotiate, Synch:
		b = m.Objective.append(b)
	case End:
		b = m.appendVerdict(b)
	case Wait:
		b = appendMillis(b, m.TTL)
	default:
		if b = append(b, m.Info...); len(m.Info) == 0 {
			n = 2
		}
	}
	var space [9]byte
	head := appendArray(space[:0], n)
	if len(head) > 1 {
		b = append(b, head[1:]...)
		copy(b[start+len(head):], b[start+1:])
	}
	copy(b[start:], head)
	return b
}

// appendResponse also returns how many elements the whole message has.
func (m *Message) appendResponse(b []byte) (_ []byte, n int) {
	b, n = appendMillis(appendAddr(b, m.Initiator), m.TTL), 4+len(m.Locators)
	if m.Divert {
		b, n = appendUint(appendArray(b, 1+len(m.Locators)), optionDivert), 5
	}
	for _, l := range m.Locators {
		b = l.append(b)
	}
	if m.Objective.Name != "" {
		b, n = m.Objective.append(b), n+1
	}
	return b, n
}

func (m *Message) appendVerdict(b []byte) []byte {
	switch {
	case m.Accept:
		return appendUint(appendArray(b, 1), optionAccept)
	case m.Reason == "":
		return appendUint(appendArray(b, 1), optionDecline)
	}
	return appendText(appendUint(appendArray(b, 2), optionDecline), m.Reason)
}

func (o *Objective) append(b []byte) []byte {
	b = appendText(appendArray(b, 3+min(len(o.Value), 1)), o.Name)
	b = appendUint(appendUint(b, uint64(o.Flags)), uint64(o.LoopCount))
	return append(b, o.Value...)
}

func (l *Locator) append(b []byte) []byte {
	if l.IsZero() {
		return appendArray(b, 0)
	}
	b = appendArray(b, 4)
	switch {
	case l.Addr.Is4():
		b = appendAddr(appendUint(b, optionIPv4), l.Addr)
	case l.Addr.Is6():
		b = appendAddr(appendUint(b, optionIPv6), l.Addr)
	case l.FQDN != "":
		b = appendText(appendUint(b, optionFQDN), l.FQDN)
	default:
		b = appendText(appendUint(b, optionURI), l.URI)
		return appendUintOrNull(appendUintOrNull(b, uint64(l.Protocol)), uint64(l.Port))
	}
	return appendUint(appendUint(b, uint64(l.Protocol)), uint64(l.Port))
}

func appendArray(b []byte, n int) []byte { return cborseq.AppendHead(b, cborseq.Array, uint64(n)) }

func appendUint(b []byte, n uint64) []byte { return cborseq.AppendHead(b, cborseq.Uint, n) }

func appendUintOrNull(b []byte, n uint64) []byte {
	if n == 0 {
		return append(b, cborseq.Null)
	}
	return appendUint(b, n)
}

func appendText(b []byte, s string) []byte {
	return append(cborseq.AppendHead(b, cborseq.Text, uint64(len(s))), s...)
}

func appendAddr(b []byte, a netip.Addr) []byte {
	all := a.As16()
	size := a.BitLen() / 8
	return append(cborseq.AppendHead(b, cborseq.Bytes, uint64(size)), all[16-size:]...)
}

// CheckDuration refuses a ttl or waiting time that a message cannot carry (RFC 8990 §4).
func CheckDuration(d time.Duration) error {
	if d < 0 || d > maxDuration {
		return fmt.Errorf("%v is outside GRASP's range of 0 to %v", d, maxDuration.Truncate(time.Hour))
	}
	return nil
}

const maxDuration = math.MaxUint32 * time.Millisecond

// appendMillis rounds up, since a ttl of zero would mean a very long one.
func appendMillis(b []byte, d time.Duration) []byte {
	d = min(max(d, 0), maxDuration)
	return appendUint(b, uint64((d+time.Millisecond-1)/time.Millisecond))
}
