package acp

import (
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/tendril/tendril/acp/media"
	"github.com/tendril/tendril/grasp/wire"
)

// This file is Discovery Unsolicited Link-Local GRASP (RFC 8990 §2.5.2,
// RFC 8994 §6.4). Nothing heard here is trusted: it only says whom to dial.

const (
	objectiveACP   = "AN_ACP"
	objectiveProxy = "AN_Proxy" // RFC 8995 §4.1.1
	channelMethod  = "QUIC"

	announcementTTL = 210 * time.Second
	// Announcements start fast, in case one is lost, and slow to one of these.
	lonelyPeriod = 2 * time.Second
	steadyPeriod = 15 * time.Second
	// minAnnounceGap bounds the answers that a noisy neighbour can draw.
	minAnnounceGap = 10 * time.Millisecond
)

func (a *attachment) keepAnnouncing() {
	n, asked := a.node, false
	for period := 50 * time.Millisecond; ; period *= 4 {
		n.mu.Lock()
		lonely := !n.hasChannelOn(a.Index)
		n.mu.Unlock()
		// Where there is a channel, a standby speaks only when spoken to.
		if lonely || asked || !a.standby {
			err := a.port.Send(a.announcement(), media.AllNeighbours())
			n.mu.Lock()
			a.problem = err
			n.mu.Unlock()
		}
		if period = min(period, steadyPeriod); lonely {
			period = min(period, lonelyPeriod)
		}
		pause(a.life, minAnnounceGap, nil)
		select {
		case <-a.life.Done():
			return
		case <-a.announce:
			asked = true
		case <-time.After(period):
			asked = false
		}
	}
}

// hasChannelOn is called with the lock held.
func (n *Node) hasChannelOn(index int) bool {
	for _, c := range n.channels {
		if c.attachment.Index == index {
			return true
		}
	}
	return false
}

func (a *attachment) announcement() []byte {
	offer := func(name, value string) wire.Tagged {
		text, _ := wire.ValueOf(value) // a string always encodes
		return wire.Tagged{
			Objective: wire.Objective{Name: name, Flags: wire.FlagSynchronization, LoopCount: 1, Value: text},
			Locator:   wire.IPLocator(wire.UDP, a.port.Addr()),
		}
	}
	m := wire.Message{
		Type: wire.Flood, Session: rand.Uint32(), Initiator: a.Address, TTL: announcementTTL,
		Flooded: []wire.Tagged{offer(objectiveACP, channelMethod)},
	}
	a.node.mu.Lock()
	defer a.node.mu.Unlock()
	if a.node.joins != nil {
		m.Flooded = append(m.Flooded, offer(objectiveProxy, ""))
	}
	return m.Append(nil)
}

// owns reports, with the lock held, whether a port is this node's. It hears its
// own when two of its interfaces are on one LAN.
func (n *Node) owns(at netip.AddrPort) bool {
	for _, a := range n.attachments {
		if a.open && a.port.Addr() == at {
			return true
		}
	}
	return false
}

// solicitProxies asks join proxies to announce themselves now.
func (a *attachment) solicitProxies() {
	m := wire.Message{
		Type: wire.Discovery, Session: rand.Uint32(), Initiator: a.Address,
		Objective: wire.Objective{Name: objectiveProxy, Flags: wire.FlagDiscovery, LoopCount: 1},
	}
	_ = a.port.Send(m.Append(nil), media.AllNeighbours()) // the caller repeats it
}

// heard handles a multicast from a neighbour.
func (a *attachment) heard(from netip.AddrPort, msg []byte) {
	m, err := wire.Parse(msg)
	if err != nil || m.Initiator != from.Addr() {
		return
	}
	n := a.node
	n.mu.Lock()
	defer n.mu.Unlock()
	if !a.open || n.owns(from) {
		return
	}
	if m.Type == wire.Discovery && m.Objective.Name == objectiveProxy && m.Objective.LoopCount == 1 && n.joins != nil {
		a.announce.raise()
	}
	for _, offer := range m.Flooded {
		if offer.Objective.LoopCount != 1 || offer.Locator.Addr != from.Addr() {
			continue
		}
		var method string
		speaksQUIC := offer.Objective.Value.Decode(&method) == nil && method == channelMethod && offer.Locator.Protocol == wire.UDP
		switch {
		case offer.Objective.Name == objectiveProxy && offer.Locator.Protocol == wire.UDP:
			n.foundProxy(Proxy{a, offer.Locator.AddrPort()})
		case offer.Objective.Name != objectiveACP || n.keyring == nil:
		case speaksQUIC:
			a.met(offer.Locator.AddrPort())
		default:
			a.metStranger(from.Addr(), offer.Objective.Value)
		}
	}
}
