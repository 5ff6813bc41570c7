package wire

import (
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"unicode"
)

// Protocol is an IANA protocol number. RFC 8990 names TCP and UDP; RFC 8994
// and RFC 8995 use others.
type Protocol uint8

// The protocols that RFC 8990 names.
const (
	TCP Protocol = 6
	UDP Protocol = 17
)

// String returns "tcp", "udp" or the number.
func (p Protocol) String() string {
	switch p {
	case TCP:
		return "tcp"
	case UDP:
		return "udp"
	}
	return strconv.Itoa(int(p))
}

// A Locator says where an agent or a service can be reached (RFC 8990 §2.9.5).
// One of Addr, FQDN and URI is set; the zero Locator is the null locator.
// Locators can be compared with ==.
type Locator struct {
	Addr netip.Addr // IPv6 or IPv4; its zone stays on this node
	FQDN string
	URI  string

	// With a URI, zero stands for null in either of these.
	Protocol Protocol
	Port     uint16
}

// IPLocator returns the locator of an IPv6 or IPv4 address and a port.
func IPLocator(p Protocol, at netip.AddrPort) Locator {
	return Locator{Addr: at.Addr(), Protocol: p, Port: at.Port()}
}

// IsZero reports whether l is the null locator.
func (l Locator) IsZero() bool { return !l.Addr.IsValid() && l.FQDN == "" && l.URI == "" }

// AddrPort returns the address and port of an IP locator.
func (l Locator) AddrPort() netip.AddrPort { return netip.AddrPortFrom(l.Addr, l.Port) }

// String returns the form that [ParseLocator] reads, quoted if a peer has put
// anything unprintable in it.
func (l Locator) String() string {
	s := l.text()
	if strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(s)
	}
	return s
}

func (l Locator) text() string {
	switch {
	case l.Addr.IsValid():
		return fmt.Sprintf("%v/%v", l.AddrPort(), l.Protocol)
	case l.FQDN != "":
		return fmt.Sprintf("%s:%d/%v", l.FQDN, l.Port, l.Protocol)
	case l.URI != "" && (l.Protocol != 0 || l.Port != 0):
		return fmt.Sprintf("%s %d/%v", l.URI, l.Port, l.Protocol)
	}
	return l.URI
}

// ParseLocator reads HOST:PORT or HOST:PORT/PROTOCOL, where the protocol is
// TCP unless given, or a URI, which a space and PORT/PROTOCOL may follow:
//
//	[fd00::1]:443    192.0.2.1:53/udp    ntp.example.org:123/udp
//	https://example.org/agent    coap://example.org 5683/udp
func ParseLocator(s string) (Locator, error) {
	l, ok := parseHostLocator(s)
	if !ok {
		l, ok = parseURILocator(s)
	}
	if !ok {
		return Locator{}, fmt.Errorf("locator %q: want HOST:PORT, HOST:PORT/udp or a URI, with an IPv6 address in brackets", s)
	}
	return l, nil
}

func parseHostLocator(s string) (l Locator, ok bool) {
	host, service, err := net.SplitHostPort(s)
	if err != nil || host == "" || !l.parseService(service) {
		return l, false
	}
	if l.Addr, err = netip.ParseAddr(host); err != nil {
		l.FQDN = host
	}
	return l, !strings.ContainsAny(l.FQDN, " /:")
}

func parseURILocator(s string) (l Locator, ok bool) {
	uri, service, hasService := strings.Cut(s, " ")
	u, err := url.Parse(uri)
	// A scheme with a dot, or a number after it, is a mistyped HOST:PORT.
	if err != nil || u.Scheme == "" || u.Host == "" && strings.Contains(u.Scheme, ".") ||
		u.Opaque != "" && strings.ContainsAny(u.Opaque[:1], ":0123456789") {
		return l, false
	}
	l.URI = uri
	ok = !hasService || l.parseService(service)
	return l, ok
}

// parseService reads PORT or PORT/PROTOCOL.
func (l *Locator) parseService(s string) bool {
	port, protocol, _ := strings.Cut(s, "/")
	n, err := strconv.ParseUint(port, 10, 16)
	if err != nil {
		return false
	}
	l.Port = uint16(n)
	switch strings.ToLower(protocol) {
	case "", "tcp":
		l.Protocol = TCP
	case "udp":
		l.Protocol = UDP
	default:
		n, err = strconv.ParseUint(protocol, 10, 8)
		l.Protocol = Protocol(n)
	}
	return err == nil
}

// MarshalText returns the form that [ParseLocator] reads.
func (l Locator) MarshalText() ([]byte, error) { return []byte(l.text()), nil }

// UnmarshalText reads what [ParseLocator] reads, and no text as the null locator.
func (l *Locator) UnmarshalText(text []byte) (err error) {
	if *l = (Locator{}); len(text) > 0 {
		*l, err = ParseLocator(string(text))
	}
	return err
}
