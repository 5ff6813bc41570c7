package frr

import (
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/tendril/tendril/asa/icon"
)

// impact says what a change may do to traffic. One that concerns only sessions
// that are down disturbs nothing; one that ends the last session strands everything.
func impact(c Change, state State) (i icon.Impact) {
	s := c.Statement()
	f, _ := formOf(s)
	if p := s.Prefix(); p.IsValid() && !f.opens {
		i.Disruptive, i.Prefixes = true, []netip.Prefix{p} // even a new one may draw traffic away
		discards := slices.ContainsFunc(strings.Fields(s.Line), func(w string) bool { return w == "blackhole" || w == "reject" || w == "Null0" })
		if discards == (c.After.Line != "") {
			i.Stranded = i.Prefixes
		}
		return i
	}
	up := slices.DeleteFunc(slices.Clone(state.Sessions), func(s Session) bool { return !s.Up })
	touched := 0
	for _, session := range up {
		if link := linkOf(session); slices.Contains(f.daemons, session.Protocol.Daemon()) && touches(s, session, link, state) {
			if touched++; link != "" && !slices.Contains(i.Links, link) {
				i.Links = append(i.Links, link)
			}
		}
	}
	ends := f.shuts && c.After.Line != "" || f.opens && c.Before.Line != "" || renumbers(c)
	i.Disruptive = touched > 0 || f.opens && c.Before.Line != "" && s.Peer() == ""
	if ends && touched > 0 && touched == len(up) {
		i.Stranded = []netip.Prefix{netip.PrefixFrom(netip.IPv4Unspecified(), 0), netip.PrefixFrom(netip.IPv6Unspecified(), 0)}
		i.Prefixes = i.Stranded
	}
	return i
}

func touches(s Statement, session Session, link string, state State) bool {
	if name, ok := strings.CutPrefix(s.Under, UnderInterface("")); ok {
		return name == link
	}
	if p := s.Prefix(); p.IsValid() {
		return slices.ContainsFunc(subnetsOf(link), func(own netip.Prefix) bool { return p.Contains(own.Addr()) })
	}
	_, isGroup := state.Config.Find(UnderBGP, "neighbor "+s.Peer()+" peer-group")
	return s.Peer() == "" || s.Peer() == session.Peer || isGroup && state.Config.Value(UnderBGP, "neighbor "+session.Peer+" peer-group") == s.Peer()
}

// linkOf returns the link that a session's peer is on, or "" if it is further away.
func linkOf(s Session) string {
	peer, err := netip.ParseAddr(s.Peer)
	if s.Protocol != BGP {
		return s.Link
	} else if err != nil {
		return s.Peer
	}
	links, _ := net.Interfaces() // without them, no link is named
	for _, l := range links {
		if slices.ContainsFunc(subnetsOf(l.Name), func(p netip.Prefix) bool { return p.Contains(peer) }) {
			return l.Name
		}
	}
	return ""
}

func subnetsOf(link string) (subnets []netip.Prefix) {
	l, err := net.InterfaceByName(link)
	if err != nil {
		return nil
	}
	addrs, _ := l.Addrs()
	for _, a := range addrs {
		if p, err := netip.ParsePrefix(a.String()); err == nil {
			subnets = append(subnets, p)
		}
	}
	return subnets
}
