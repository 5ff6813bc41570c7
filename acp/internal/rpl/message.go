package rpl

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
)

// RPL control messages are ICMPv6 messages (RFC 6550 §6).
const (
	icmpType = 155
	codeDIS  = 0x00
	codeDIO  = 0x01
	codeDAO  = 0x02

	optionPad1      = 0x00
	optionConfig    = 0x04
	optionTarget    = 0x05
	optionTransit   = 0x06
	optionSolicited = 0x07

	instance      = 0    // RFC 8994 §6.12.1.2
	storingMode   = 2    // RFC 8994 §6.12.1.3
	allPredicates = 0xe0 // V, I and D of the Solicited Information option
	forever       = 0xff // as a lifetime; a route ends with its link or with a No-Path
	noPath        = 0x00

	targetsPerDAO = 56 // so that a DAO would fit an IPv6 packet of 1,280 bytes
)

var errMalformed = errors.New("malformed RPL message")

// A dio is a node's place in a DODAG (RFC 6550 §6.3).
type dio struct {
	root       netip.Addr // DODAGID
	preference Preference
	version    sequence
	rank       uint16
}

// A dis asks the root for a DODAG Version newer than the one it names
// (RFC 6550 §6.2, with a Solicited Information option).
type dis struct {
	root    netip.Addr
	version sequence
}

// A dao reports prefixes that can, or can no longer, be reached through its
// sender (RFC 6550 §6.4).
type dao struct {
	sequence    sequence
	reached     []netip.Prefix
	unreachable []netip.Prefix
}

// header leaves the checksum zero: the message travels on an authenticated
// stream, with no IPv6 header to sum.
func header(code byte) []byte { return []byte{icmpType, code, 0, 0} }

func (m dio) encode() []byte {
	b := append(header(codeDIO), instance, byte(m.version))
	b = binary.BigEndian.AppendUint16(b, m.rank)
	b = append(b, storingMode<<3|byte(m.preference), 0, 0, 0)
	b = append(b, m.root.AsSlice()...)

	b = append(b, optionConfig, 14, 0, 0, 0, 0) // no Trickle
	b = binary.BigEndian.AppendUint16(b, infiniteRank)
	b = binary.BigEndian.AppendUint16(b, minHopRankIncrease)
	return append(b, 0, 0, 0, forever, 0xff, 0xff) // OF0
}

func (m dis) encode() []byte {
	b := append(header(codeDIS), 0, 0, optionSolicited, 19, instance, allPredicates)
	return append(append(b, m.root.AsSlice()...), byte(m.version))
}

func (m dao) encode() []byte {
	b := append(header(codeDAO), instance, 0, 0, byte(m.sequence))
	group := func(targets []netip.Prefix, lifetime byte) {
		for _, t := range targets {
			b = append(append(b, optionTarget, 18, 0, byte(t.Bits())), t.Addr().AsSlice()...)
		}
		if len(targets) > 0 {
			b = append(b, optionTransit, 4, 0, 0x80, byte(m.sequence), lifetime)
		}
	}
	group(m.reached, forever)
	group(m.unreachable, noPath)
	return b
}

func parseDIO(b []byte) (dio, error) {
	if len(b) < 24 {
		return dio{}, errMalformed
	}
	if mode := b[4] >> 3 & 7; b[0] != instance || mode != storingMode {
		return dio{}, fmt.Errorf("RPL instance %d in mode %d is not the ACP's", b[0], mode)
	}
	return dio{
		version:    sequence(b[1]),
		rank:       binary.BigEndian.Uint16(b[2:]),
		preference: Preference(b[4] & 7),
		root:       netip.AddrFrom16([16]byte(b[8:])),
	}, nil
}

// parseDIS returns the zero dis for a plain solicitation.
func parseDIS(b []byte) (m dis, err error) {
	if len(b) < 2 {
		return m, errMalformed
	}
	err = eachOption(b[2:], func(kind byte, body []byte) bool {
		if kind == optionSolicited && len(body) == 19 && body[1]&allPredicates == allPredicates {
			m = dis{root: netip.AddrFrom16([16]byte(body[2:])), version: sequence(body[18])}
		}
		return true
	})
	return m, err
}

func parseDAO(b []byte) (m dao, err error) {
	const hasDODAGID = 0x40
	base := 4
	if len(b) >= base && b[1]&hasDODAGID != 0 {
		base += 16
	}
	if len(b) < base {
		return m, errMalformed
	}
	m.sequence = sequence(b[3])
	var targets []netip.Prefix // those that the next Transit Information option describes
	err = eachOption(b[base:], func(kind byte, body []byte) bool {
		switch kind {
		case optionTarget:
			if len(body) < 2 || body[1] > 128 || 8*len(body[2:]) < int(body[1]) {
				return false
			}
			var addr [16]byte
			copy(addr[:], body[2:])
			targets = append(targets, netip.PrefixFrom(netip.AddrFrom16(addr), int(body[1])).Masked())
		case optionTransit:
			if len(body) < 4 {
				return false
			}
			if body[3] == noPath {
				m.unreachable = append(m.unreachable, targets...)
			} else {
				m.reached = append(m.reached, targets...)
			}
			targets = nil
		}
		return true
	})
	return m, err
}

// eachOption visits options (RFC 6550 §6.7.1). visit reports whether the option
// was well formed.
func eachOption(b []byte, visit func(kind byte, body []byte) bool) error {
	for len(b) > 0 {
		if b[0] == optionPad1 {
			b = b[1:]
			continue
		}
		if len(b) < 2 || len(b)-2 < int(b[1]) {
			return errMalformed
		}
		end := 2 + int(b[1])
		if !visit(b[0], b[2:end]) {
			return errMalformed
		}
		b = b[end:]
	}
	return nil
}
