package linux

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/tools/internal/action"
)

const (
	defaultProbeTimeout = 500 * time.Millisecond
	maxProbeTimeout     = 10 * time.Second
	maxProbeCount       = 100
	maxProbeSize        = 65535
	// checkPatience covers a link that has just come up: IPv6 takes up to two
	// seconds to check its addresses, and neighbours must be found again.
	checkPatience = 4 * time.Second
	checkInterval = 50 * time.Millisecond
)

// Read answers one of the queries of this package.
func (t *Tool) Read(ctx context.Context, a icon.Action) (jsontext.Value, error) {
	switch a.Op {
	case opInterfaces:
		return answer(ctx, a, t.interfaces)
	case opState:
		return answer(ctx, a, t.state)
	case opLookup:
		return answer(ctx, a, t.lookup)
	case opProbe:
		return answer(ctx, a, t.probe)
	}
	return nil, fmt.Errorf("the tool %s has no read called %q; it has %s, %s, %s and %s", Name, a.Op, opInterfaces, opState, opLookup, opProbe)
}

func answer[In, Out any](ctx context.Context, a icon.Action, read func(context.Context, In) (Out, error)) (jsontext.Value, error) {
	in, err := action.Params[In](a, maxParams)
	if err != nil {
		return nil, err
	}
	out, err := read(ctx, in)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", a.Op, err)
	}
	return json.Marshal(out)
}

func (t *Tool) interfaces(ctx context.Context, _ struct{}) (s Snapshot, err error) {
	err = t.synced(ctx, func() error {
		s = t.mirror.rest.Only(KindLink, KindAddress)
		return nil
	})
	s.Links = slices.Clone(s.Links)
	for i := range s.Links {
		s.Links[i].Counters = Counters{}
	}
	return s, err
}

func (t *Tool) state(ctx context.Context, p stateParams) (s State, err error) {
	err = t.synced(ctx, func() error {
		var destinations []netip.Prefix
		if len(p.Toward) == 0 {
			destinations = t.mirror.routes.shortest(MaxListed + 1) // one more shows that some are left out
		} else {
			destinations = t.toward(p.Toward)
		}
		if s.Truncated = len(destinations) > MaxListed; s.Truncated {
			// The shortest prefixes say most about where packets go.
			slices.SortFunc(destinations, shortestFirst)
			destinations = append(destinations[:MaxListed], t.toward(nil)...)
		}
		listed := map[netip.Prefix]bool{}
		for _, d := range destinations {
			listed[d] = true
		}
		// A route that is gone is in no table, so only the drift can tell of it.
		s.Drift = t.drifted(func(c Change) bool {
			r, ok := c.Object().(Route)
			return !ok || r.Origin == OriginKernel || listed[r.Destination] ||
				c.After == nil && (len(p.Toward) == 0 || slices.ContainsFunc(p.Toward, r.Destination.Contains))
		})
		if over := len(s.Drift) - MaxListed; over > 0 {
			s.Truncated = true
			s.Drift = slices.DeleteFunc(s.Drift, func(c Change) bool { // the oldest routes first
				drop := over > 0 && c.Kind() == KindRoute
				over -= pick(drop, 1, 0)
				return drop
			})[over:]
		}
		s.History = slices.Clone(t.history)
		s.Now = t.mirror.part(destinations)
		return nil
	}, KindLink, KindSysctl, KindAddress, KindNeighbour, KindQdisc) // for counters, and what changes silently
	return s, err
}

// toward returns the destinations that hold one of the addresses, one of their
// next hops, or one of the router's subnets.
func (t *Tool) toward(addrs []netip.Addr) []netip.Prefix {
	routes := t.mirror.routes
	addrs = slices.Clone(addrs)
	for _, r := range routes.list(routes.covering(addrs...)) {
		for _, hop := range r.NextHops() {
			addrs = append(addrs, hop.Via)
		}
	}
	for _, a := range t.mirror.rest.Addresses {
		addrs = append(addrs, a.Subnet().Addr())
	}
	return distinct(routes.covering(addrs...), netip.Prefix.Compare)
}

func (t *Tool) lookup(ctx context.Context, p Packet) (Decision, error) {
	if err := checkEnds(p.From, p.To); err != nil {
		return Decision{}, err
	}
	if p.In != "" && !p.From.IsValid() {
		return Decision{}, errors.New("a packet that arrives on a link needs a source")
	}
	var model Decision
	err := t.synced(ctx, func() error {
		if _, err := t.mirror.rest.link(p.In); p.In != "" && err != nil {
			return err
		}
		model = t.mirror.part(t.mirror.routes.covering(p.From, p.To)).Lookup(p)
		return nil
	}, KindSysctl)
	if err != nil {
		return Decision{}, err
	}
	kernel, err := t.kernel.Lookup(ctx, p)
	return reconcile(model, kernel), err
}

// reconcile keeps the model's reasons unless the kernel says otherwise.
func reconcile(model, kernel Decision) Decision {
	// The kernel's lookup does not get as far as these.
	beyondRouting := slices.Contains([]Reason{Filtered, TooBig, Ignored, NotForwarding, BadSource}, model.Drop)
	switch {
	case model.Drop != "" && (kernel.Drop != "" || beyondRouting):
		return model
	case model.Drop != "" || kernel.Drop != "" || model.Local != kernel.Local || !kernel.Local && !model.Route.Uses(kernel.Link):
		return kernel
	}
	model.Link, model.Via, model.Source = kernel.Link, kernel.Via, cmp.Or(kernel.Source, model.Source)
	return model
}

func checkEnds(from, to netip.Addr) error {
	switch {
	case !to.IsValid() || to.IsUnspecified() || to.IsMulticast() || to.Is4In6():
		return errors.New("the destination must be the IPv4 or IPv6 address of one host")
	case from.IsValid() && from.Is6() != to.Is6():
		return fmt.Errorf("%s and %s are not of one family", from, to)
	}
	return nil
}

func (t *Tool) probe(ctx context.Context, p Probe) (ProbeResult, error) {
	p = p.WithDefaults()
	err := checkEnds(p.From, p.To)
	switch {
	case p.Protocol != ICMP && !p.Protocol.hasPorts():
		err = fmt.Errorf("the protocol must be icmp, tcp or udp, not %q", p.Protocol)
	case p.Protocol.hasPorts() != (p.Port != 0):
		err = errors.New("tcp and udp need a port, and icmp has none")
	case p.Count < 1 || p.Count > maxProbeCount:
		err = fmt.Errorf("a count of %d is not between 1 and %d", p.Count, maxProbeCount)
	case p.Timeout < 0 || p.Timeout > Duration(maxProbeTimeout):
		err = fmt.Errorf("a timeout of %s is not between 0 and %s", p.Timeout, maxProbeTimeout)
	case p.Size != 0 && (p.Protocol == TCP || p.Size < p.headers() || p.Size > maxProbeSize):
		err = fmt.Errorf("a size is for icmp and udp, from %d to %d", p.headers(), maxProbeSize)
	}
	if err != nil {
		return ProbeResult{}, err
	}
	return t.kernel.Probe(ctx, p)
}

// Check passes once every packet of a probe is answered, or none if the probe
// is to be blocked. It tries again for a few seconds.
func (t *Tool) Check(ctx context.Context, a icon.Action) error {
	if a.Op != opProbe {
		return fmt.Errorf("the tool %s has no check called %q; it has %s", Name, a.Op, opProbe)
	}
	p, err := action.Params[Probe](a, maxParams)
	if err != nil {
		return err
	}
	for deadline := time.Now().Add(max(checkPatience, time.Duration(p.Patience))); ; pause(ctx, checkInterval) {
		result, err := t.probe(ctx, p)
		if err = cmp.Or(err, ctx.Err()); err != nil || result.Received == pick(p.Blocked, 0, result.Sent) {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("probe of %s: %s", p.To, result)
		}
	}
}
