package frr

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A Protocol is a routing protocol.
type Protocol string

// The protocols that the tool knows. OSPF is version 2, for IPv4, and OSPF6 version 3.
const (
	BGP   Protocol = "bgp"
	OSPF  Protocol = "ospf"
	OSPF6 Protocol = "ospf6"
)

// Daemon returns the daemon that speaks the protocol.
func (p Protocol) Daemon() Daemon { return Daemon(p + "d") }

// Router returns the block that configures the protocol.
func (p Protocol) Router() string { return "router " + string(p) }

// OnLink returns the words that name one of OSPF's settings on a link.
func (p Protocol) OnLink(setting string) string {
	if p == OSPF6 {
		return "ipv6 ospf6 " + setting
	}
	return "ip ospf " + setting
}

// Title returns the protocol's name for people.
func (p Protocol) Title() string { return strings.Replace(strings.ToUpper(string(p)), "6", "v3", 1) }

// A Session is a BGP neighbour that is configured, or an OSPF neighbour that is heard.
type Session struct {
	Protocol Protocol `json:"protocol"`
	// Peer is a BGP neighbour's address or link, or an OSPF neighbour's router ID.
	Peer string `json:"peer,omitzero"`
	Link string `json:"link,omitzero"` // OSPF only
	// State is as FRR names it. Up is set if it is the state in which routes pass.
	State string `json:"state,omitzero"`
	Up    bool   `json:"up,omitzero"`

	// The rest is BGP's.
	LocalAS  uint32 `json:"local-as,omitzero"`
	RemoteAS uint32 `json:"remote-as,omitzero"`
	// IPv4 and IPv6 say which routes the session is set to carry.
	IPv4 bool `json:"ipv4,omitzero"`
	IPv6 bool `json:"ipv6,omitzero"`
	// Received counts the routes that were accepted.
	Received int `json:"received,omitzero"`
	// Authenticated is set if the session has a password.
	Authenticated bool `json:"authenticated,omitzero"`
	// Reason is why it last ended, if it is not up.
	Reason string `json:"reason,omitzero"`
}

func (s Session) String() string {
	switch {
	case s.Protocol != BGP:
		return fmt.Sprintf("%s %s on %s: %s", s.Protocol.Title(), s.Peer, s.Link, s.State)
	case s.Up:
		return fmt.Sprintf("BGP %s AS %d: %s, routes received: %d", s.Peer, s.RemoteAS, s.State, s.Received)
	}
	return fmt.Sprintf("BGP %s AS %d: %s (%s)", s.Peer, s.RemoteAS, s.State, cmp.Or(s.Reason, "never up"))
}

func (t *Tool) sessions(ctx context.Context, p Protocol) ([]Session, error) {
	switch p {
	case BGP:
		return t.bgpSessions(ctx)
	case OSPF:
		return t.ospfSessions(ctx)
	}
	return t.ospf6Sessions(ctx)
}

// show returns a daemon's answer in JSON. One with nothing configured may print nothing.
func show[T any](ctx context.Context, t *Tool, d Daemon, what string) (v T, err error) {
	output, err := t.talk(ctx, d, "show "+what+" json")
	if err == nil && strings.HasPrefix(strings.TrimSpace(string(output)), "{") {
		if err = json.Unmarshal(output, &v, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)); err != nil {
			err = fmt.Errorf("%s's answer to show %s: %w", d, what, err)
		}
	}
	return v, err
}

func (t *Tool) bgpSessions(ctx context.Context) (sessions []Session, err error) {
	peers, err := show[map[string]jsontext.Value](ctx, t, Bgpd, "bgp neighbors")
	for _, name := range slices.Sorted(maps.Keys(peers)) {
		var peer struct {
			State          string `json:"bgpState"`
			LocalAS        uint32 `json:"localAs"`
			RemoteAS       uint32 `json:"remoteAs"`
			Shut           bool   `json:"adminShutDown"`
			Authentication int    `json:"authenticationEnabled"`
			Reset          string `json:"lastResetDueTo"`
			Notification   string `json:"lastNotificationReason"`
			Families       map[string]struct {
				Accepted int `json:"acceptedPrefixCounter"`
			} `json:"addressFamilyInfo"`
		}
		if peers[name].Kind() != '{' {
			continue // a remark, such as that there are no neighbours
		}
		if err := json.Unmarshal(peers[name], &peer, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)); err != nil {
			return nil, fmt.Errorf("bgpd's account of %s: %w", name, err)
		}
		v4, has4 := peer.Families["ipv4Unicast"]
		v6, has6 := peer.Families["ipv6Unicast"]
		s := Session{
			Protocol: BGP, Peer: name, State: peer.State, Up: peer.State == "Established", LocalAS: peer.LocalAS, RemoteAS: peer.RemoteAS,
			IPv4: has4, IPv6: has6, Received: v4.Accepted + v6.Accepted, Authenticated: peer.Authentication != 0,
		}
		if peer.Shut {
			s.Reason = "shut down"
		} else if !s.Up {
			s.Reason = cmp.Or(peer.Notification, peer.Reset)
		}
		sessions = append(sessions, s)
	}
	return sessions, err
}

// adjacent reports whether an OSPF neighbour has got as far as it should. On a
// LAN, two routers that are not designated stay at 2-Way (RFC 2328 §10.4).
func adjacent(state string) bool {
	return strings.HasPrefix(state, "Full") || state == "2-Way/DROther" || state == "Twoway/DROther"
}

func (t *Tool) ospfSessions(ctx context.Context) (sessions []Session, err error) {
	answer, err := show[struct {
		Neighbours map[string][]struct {
			State string `json:"nbrState"`
			Link  string `json:"ifaceName"` // with a colon and the address
		} `json:"neighbors"`
	}](ctx, t, Ospfd, "ip ospf neighbor")
	for _, id := range slices.Sorted(maps.Keys(answer.Neighbours)) {
		for _, n := range answer.Neighbours[id] {
			link, _, _ := strings.Cut(n.Link, ":")
			sessions = append(sessions, Session{Protocol: OSPF, Peer: id, Link: link, State: n.State, Up: adjacent(n.State)})
		}
	}
	return sessions, err
}

func (t *Tool) ospf6Sessions(ctx context.Context) (sessions []Session, err error) {
	answer, err := show[struct {
		Neighbours []struct {
			ID    string `json:"neighborId"`
			State string `json:"state"`
			Role  string `json:"ifState"`
			Link  string `json:"interfaceName"`
		} `json:"neighbors"`
	}](ctx, t, Ospf6d, "ipv6 ospf6 neighbor")
	for _, n := range answer.Neighbours {
		state := n.State + "/" + n.Role
		sessions = append(sessions, Session{Protocol: OSPF6, Peer: n.ID, Link: n.Link, State: state, Up: adjacent(state)})
	}
	return sessions, err
}
