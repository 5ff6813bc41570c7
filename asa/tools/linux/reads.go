package linux

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/tools/internal/action"
)

// The operations that only read.
const (
	opInterfaces = "interfaces"
	opState      = "state"
	opLookup     = "lookup"
	opProbe      = "probe"
)

// A Query is an action that only reads, with the type of its answer.
type Query[T any] struct{ icon.Action }

// Decode reads the tool's answer to the query. It passes err on, so that it
// can wrap the call: q.Decode(tool.Read(ctx, q.Action)).
func (q Query[T]) Decode(answer jsontext.Value, err error) (v T, _ error) {
	if err == nil {
		err = json.Unmarshal(answer, &v)
	}
	return v, err
}

// ReadInterfaces asks for links, without counters, and addresses. It is
// answered from memory.
func ReadInterfaces() Query[Snapshot] {
	return Query[Snapshot]{icon.Action{Tool: Name, Op: opInterfaces}}
}

// ReadState asks for everything: the present state and how it came about. If
// addresses are given, it leaves out the routes that do not lead to one of
// them, except those to the router's own subnets.
func ReadState(toward ...netip.Addr) Query[State] {
	return Query[State]{action.New(Name, opState, stateParams{toward})}
}

type stateParams struct {
	Toward []netip.Addr `json:"toward,omitempty"`
}

// State is the answer to [ReadState].
type State struct {
	Now Snapshot `json:"now"`
	// Drift holds each object that is not as in the baseline, oldest first.
	// Before is the baseline's object and Time that of the last change.
	Drift []Change `json:"drift,omitempty"`
	// History holds the latest changes, oldest first, those of carrier too.
	History []Change `json:"history,omitempty"`
	// Truncated is set if routes, or their drift, were left out for being more
	// than [MaxListed]. Ask again for certain addresses.
	Truncated bool `json:"truncated,omitzero"`
}

// MaxListed is the most routes, and the most drift, that one [State] holds.
const MaxListed = 2000

// Baseline returns the configuration that the router is meant to have.
func (s State) Baseline() Snapshot {
	base := s.Now
	// Routes are many, so they are swapped in one pass.
	drifted := map[string]bool{}
	var restored []Route
	for _, c := range s.Drift {
		if c.Kind() != KindRoute {
			base.swap(Change{Before: c.After, After: c.Before})
			continue
		}
		if drifted[c.Key()] = true; c.Before != nil {
			restored = append(restored, c.Before.(Route))
		}
	}
	if len(drifted) > 0 {
		routes := append(without(base.Routes, func(r Route) bool { return drifted[r.Key()] }), restored...)
		// Of routes that tie, tidy takes the first for the one in front.
		slices.SortStableFunc(routes, func(a, b Route) int {
			return cmp.Or(compareRoutes(a, b), pick(a.Appended, 1, 0)-pick(b.Appended, 1, 0))
		})
		base.Routes = routes
	}
	base.tidy()
	return base
}

// ReadLookup asks the kernel itself what it would do with a packet. The answer
// carries the reasons of [Snapshot.Lookup] wherever the two agree.
func ReadLookup(p Packet) Query[Decision] { return Query[Decision]{action.New(Name, opLookup, p)} }

// ReadProbe sends a probe. Its action is also the one that a plan's checks
// take: a check sends the probe again for a few seconds until it is answered.
func ReadProbe(p Probe) Query[ProbeResult] { return Query[ProbeResult]{action.New(Name, opProbe, p)} }

// A Probe tests a path with real packets.
type Probe struct {
	// From is an address of this router, or zero to let the kernel choose.
	From netip.Addr `json:"from,omitzero"`
	To   netip.Addr `json:"to"`
	// Protocol is empty for a ping. With TCP or UDP, a refusal from the
	// destination counts as an answer, since it shows that the path works.
	Protocol Protocol `json:"protocol,omitzero"`
	Port     uint16   `json:"port,omitzero"`
	// Size is the length of the IP packet, for ICMP and UDP. If it is set, the
	// packet is not fragmented.
	Size int `json:"size,omitzero"`
	// Count is how many are sent, all at once: 1 unless set.
	Count int `json:"count,omitzero"`
	// Timeout is how long to wait for the answers: 500 ms unless set.
	Timeout Duration `json:"timeout,omitzero"`
	// Patience is how long a check goes on trying, if that is more than 4 s.
	Patience Duration `json:"patience,omitzero"`
	// Blocked turns a check round: it passes only if the probe gets no answer.
	Blocked bool `json:"blocked,omitzero"`
}

// WithDefaults fills in the fields that were left zero.
func (p Probe) WithDefaults() Probe {
	p.Protocol, p.Count, p.Timeout = cmp.Or(p.Protocol, ICMP), cmp.Or(p.Count, 1), cmp.Or(p.Timeout, Duration(defaultProbeTimeout))
	return p
}

// headers is the size of a probe with no payload.
func (p Probe) headers() int { return pick(p.To.Is6(), 40, 20) + 8 }

// A ProbeResult is what came of a [Probe].
type ProbeResult struct {
	Sent     int        `json:"sent"`
	Received int        `json:"received"`
	RTTs     []Duration `json:"rtt,omitempty"`
	// Closed is set if the destination answered that nothing listens on the port.
	Closed bool `json:"closed,omitzero"`
	// Error is what this kernel or a router on the way said of a lost probe,
	// Reporter is that router, and MTU the size that it would take.
	Error    string     `json:"error,omitzero"`
	Reporter netip.Addr `json:"reporter,omitzero"`
	MTU      int        `json:"mtu,omitzero"`
}

// Expired is the Error of a probe that went through too many routers.
const Expired = "time to live exceeded"

// Add counts in the result of further packets.
func (r *ProbeResult) Add(more ProbeResult) {
	r.Sent, r.Received, r.RTTs = r.Sent+more.Sent, r.Received+more.Received, append(r.RTTs, more.RTTs...)
	r.Closed = r.Closed || more.Closed
	if r.Error == "" {
		r.Error, r.Reporter, r.MTU = more.Error, more.Reporter, more.MTU
	}
}

func (r ProbeResult) String() string {
	w := words{fmt.Sprintf("%d of %d answered", r.Received, r.Sent)}
	if len(r.RTTs) > 0 {
		w = append(w, "in", time.Duration(slices.Min(r.RTTs)).Round(time.Microsecond).String())
	}
	w.when(r.Closed, "(port closed)")
	w.when(r.Reporter.IsValid(), fmt.Sprintf("(%s reports: %s)", r.Reporter, r.Error))
	w.when(!r.Reporter.IsValid() && r.Error != "", "("+r.Error+")")
	return w.String()
}
