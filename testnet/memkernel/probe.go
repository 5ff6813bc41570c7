package memkernel

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/tendril/tendril/asa/tools/linux"
)

const (
	hopLimit = 64
	hopTime  = 10 * time.Microsecond
	// mtuSlack is what a veth takes beyond its MTU: room for a VLAN tag.
	mtuSlack   = 4
	usualSize  = 84
	sourcePort = 40000
)

// Probe implements [linux.Kernel].
func (k *Kernel) Probe(ctx context.Context, p linux.Probe) (total linux.ProbeResult, _ error) {
	p = p.WithDefaults()
	packet := linux.Packet{From: p.From, To: p.To.WithZone(""), Protocol: p.Protocol, Port: p.Port, Size: p.Size}
	if p.Port != 0 {
		packet.SourcePort = sourcePort
	}
	var longest time.Duration
	k.network.mu.Lock()
	for range p.Count {
		result, took := k.attempt(packet)
		if took > time.Duration(p.Timeout) || result.Received == 0 && result.Error == "" {
			result, took = linux.ProbeResult{}, time.Duration(p.Timeout)
		}
		result.Sent = 1
		total.Add(result)
		longest = max(longest, took)
	}
	k.network.mu.Unlock()
	select {
	case <-time.After(longest):
		return total, nil
	case <-ctx.Done():
		return total, ctx.Err()
	}
}

// attempt sends one packet and whatever comes back for it.
func (k *Kernel) attempt(p linux.Packet) (r linux.ProbeResult, took time.Duration) {
	out := k.send(p)
	p.From = out.decision.Source
	switch {
	case out.delivered():
		back := out.at.send(p.Answer())
		if took = out.took + back.took; back.delivered() && back.at == k {
			r = linux.ProbeResult{Received: 1, RTTs: []linux.Duration{linux.Duration(took)}, Closed: p.Port != 0}
		}
	case out.in == "":
		if r.Error = out.complaint(); out.decision.Drop == linux.TooBig {
			r.MTU = out.decision.MTU
		} else if r.Error == "" && out.decision.Drop != "" && !out.decision.Local {
			r.Error = "dropped by a route, rule or filter of this node"
		}
	case out.complaint() != "":
		// The ICMP error has to find its own way back.
		back := out.at.send(linux.Packet{To: p.From, Reply: true})
		if took = out.took + back.took; back.delivered() && back.at == k {
			r.Error, r.Reporter = out.complaint(), back.decision.Source
			if out.decision.Drop == linux.TooBig {
				r.MTU = out.decision.MTU
			}
		}
	}
	return r, took
}

// A journey is where and how a packet ended.
type journey struct {
	at       *Kernel
	in       string // the link it came in by, or empty if it never left
	decision linux.Decision
	expired  bool
	took     time.Duration
}

func (j journey) delivered() bool { return j.decision.Local && j.decision.Drop == "" }

// complaint returns the error that the sender is told of, if it is told.
func (j journey) complaint() string {
	d := j.decision
	switch {
	case d.Drop == linux.NoRoute:
		return "network is unreachable"
	case d.Drop == linux.TooBig:
		return "message too long"
	case d.Drop == linux.BadSource && j.in == "":
		return "cannot assign requested address"
	case d.Filter != nil && d.Filter.Verdict == "reject" && j.in != "":
		return "connection refused"
	case j.expired:
		return linux.Expired
	case d.Drop == linux.Discarded && d.Route != nil && d.Route.Type != linux.Blackhole:
		return "no route to host"
	}
	return ""
}

// send follows a packet from router to router until one takes or loses it.
func (k *Kernel) send(p linux.Packet) journey {
	j := journey{at: k, took: hopTime}
	for range hopLimit {
		j.decision = j.at.state.Lookup(p)
		out := j.at.ports[j.decision.Link]
		if j.decision.Drop != "" || out == nil {
			return j
		}
		in := out.transmit(cmp.Or(j.decision.Via, p.To), p.Size)
		if in == nil {
			return j
		}
		p.From, p.In = j.decision.Source, in.Link
		j.at, j.in, j.took = in.Kernel, in.Link, j.took+hopTime+out.wire.delay+time.Duration(out.qdisc().Delay)
	}
	j.expired = true
	return j
}

// transmit returns the port that receives a packet for a next hop, or nil.
func (p *port) transmit(next netip.Addr, size int) *port {
	if !p.link().Carrier {
		p.counters.TxDropped++
		return nil
	}
	bytes := uint64(cmp.Or(size, usualSize))
	p.counters.TxPackets++
	p.counters.TxBytes += bytes
	to := p.resolve(next)
	if to == nil || p.wire.network.chance.Float64() < 1-(1-p.wire.loss)*(1-p.qdisc().Loss/100) {
		return nil
	}
	if size > to.link().MTU+mtuSlack {
		to.counters.RxDropped++
		return nil
	}
	to.counters.RxPackets++
	to.counters.RxBytes += bytes
	return to
}

// qdisc returns the port's queueing discipline, or the zero one.
func (p *port) qdisc() linux.Qdisc {
	q, _ := p.Kernel.state.Find(linux.Qdisc{Link: p.Link}.Key()).(linux.Qdisc)
	return q
}

// resolve finds a neighbour's port, and keeps the neighbour cache.
func (p *port) resolve(addr netip.Addr) *port {
	entry := linux.Neighbour{Link: p.Link, Address: addr, State: "failed"}
	known, cached := p.Kernel.state.Find(entry.Key()).(linux.Neighbour)
	fixed := cached && known.Permanent()
	var found *port
	if i := slices.IndexFunc(p.wire.ports, func(other *port) bool {
		if other == p || p.cut != whole || other.cut != whole || !other.link().Carrier {
			return false
		}
		return fixed && other.mac == known.MAC || !fixed && other.answersFor(addr)
	}); i >= 0 {
		found = p.wire.ports[i]
		entry.MAC, entry.State = found.mac, "reachable"
	}
	if !fixed && entry != known {
		p.Kernel.state, _ = p.Kernel.state.With(linux.Change{After: entry}) // its link exists
	}
	return found
}

// answersFor follows Linux: ARP answers for an address of any link, and
// neighbour discovery only for those of its own.
func (p *port) answersFor(addr netip.Addr) bool {
	return slices.ContainsFunc(p.Kernel.state.Addresses, func(a linux.Address) bool {
		return a.Prefix.Addr() == addr && (addr.Is4() || a.Link == p.Link)
	})
}
