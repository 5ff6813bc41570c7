package linux_test

import (
	"context"
	"log/slog"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/asa/tools/linux"
)

func TestKernelEventsReachTheLogUnasked(t *testing.T) {
	l, _ := realLine(t)
	r := l.b.open()
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() { r.Run(ctx, slog.Default()) })

	for _, o := range []linux.Object{
		linux.Route{Destination: prefix("10.9.0.0/16"), Via: ip("10.2.3.3"), Link: "eth1"},
		linux.Address{Link: "eth1", Prefix: prefix("fd99::1/64")},
		linux.Rule{Priority: 9, Action: "prohibit", To: prefix("10.8.0.0/16")},
		linux.Neighbour{Link: "eth1", Address: ip("10.2.3.9"), MAC: "02:00:00:00:00:99"},
		linux.Sysctl{Name: linux.ReversePathFilter.On("eth1"), Value: 2},
		linux.Block(linux.Input, netip.Prefix{}, netip.Prefix{}, linux.TCP, 23),
		linux.Qdisc{Link: "eth1", Type: "tbf", Rate: 8e6},
		linux.Link{Name: "eth1", MTU: 1500},
	} {
		r.do(linux.Put(o))
		awaitEvent(ctx, r, o.Key())
	}
	awaitEvent(ctx, r, "route 10.9.0.0/16") // which went with the link, with no event of its own
}

// awaitEvent returns once the log's newest word on an object is how it now is.
func awaitEvent(ctx context.Context, r *router, key string) {
	r.t.Helper()
	present := r.snapshot().Find(key) != nil
	for e, err := range r.events.Follow(ctx, eventlog.Filter{}) {
		check(r.t, err)
		var c linux.Change
		if check(r.t, c.UnmarshalJSON(e.Body)); e.Object == key && (c.After != nil) == present {
			return
		}
	}
	r.t.Fatalf("no event for %s", key)
}

// The kernel refuses a route whose source is still being checked for duplicates.
func TestUndoWaitsForDuplicateAddressDetection(t *testing.T) {
	l, n := realLine(t)
	route := via("fd09::/64", "fd23::3")
	route.Source = ip("fd23::2")
	l.b.do(linux.AddRoute(route))
	n.Sysctl("net.ipv6.conf.eth1.accept_dad", "1")
	n.Sysctl("net.ipv6.conf.eth1.router_solicitation_delay", "0")
	n.Sysctl("net.ipv6.neigh.eth1.retrans_time_ms", "200")
	r := l.b.open()
	r.undo(r.apply(linux.SetLinkUp("eth1", false)))
	equal(t, "drift", r.drift())
}
