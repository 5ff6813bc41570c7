package builtin_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/tools/linux"
)

func TestMoreThanOneReadOrAnswerHolds(t *testing.T) {
	const routes = linux.MaxListed + 100
	inLab(t, ring(), nil, func(t *testing.T, l *lab) {
		var deletions []string
		for i := range routes {
			route := linux.Route{Destination: netip.PrefixFrom(netip.AddrFrom4([4]byte{198, 18, byte(i >> 8), byte(i)}), 32), Link: linux.Loopback, Scope: "link"}
			l.check(l.Kernel("r1").Change(t.Context(), linux.Change{After: route}))
			deletions = append(deletions, fmt.Sprintf(`{"target-resource":"route","constraints":{"prefix":"%s"}}`, route.Destination))
		}
		changes := `{"changes":[` + strings.Join(deletions, ",") + `]}`
		l.want(l.submit(structured(a2u.Delete, "changes", changes)), a2u.AwaitingConfirmation, fmt.Sprint(routes, " changes"))

		listing := l.want(l.ask("show routes"), a2u.Completed, "only part of a large table", "more lines").Result.Summary
		if lines := strings.Count(listing, "\n"); lines != 200 {
			t.Errorf("%d lines come before the last", lines)
		}
		l.want(l.ask("show interfaces"+strings.Repeat(" ", 4080)+"."), a2u.Completed)
		l.want(l.ask("show interfaces"+strings.Repeat(" ", 4081)+"."), a2u.AwaitingClarification, "over 4096 bytes")
	})
}

func TestRepairAmongManyChanges(t *testing.T) {
	// prohibit puts a rule in the way of r4, and 119 more in the way of others.
	prohibit := func(l *lab, others string) {
		for i, to := 0, "10.0.0.4/32"; i < 120; i, to = i+1, others {
			l.put("r3", linux.Rule{Priority: uint32(100 + i), To: prefix(to), Action: "prohibit"})
		}
	}
	inLab(t, ring(), nil, func(t *testing.T, l *lab) {
		prohibit(l, "192.0.2.1/32")
		if nodes := l.approve(l.want(l.ask("fix r1 to 10.0.0.4"), a2u.AwaitingConfirmation)); nodes != "r3" || !l.pings("10.0.0.4") {
			t.Errorf("the repair has steps on %q, want one on r3 that lets the ping through", nodes)
		}
	})
	inLab(t, ring(), nil, func(_ *testing.T, l *lab) {
		prohibit(l, "10.0.0.4/32")
		l.want(l.ask("fix r1 to 10.0.0.4"), a2u.Failed, "on r3 it is dropped by rule 100", "no change")
	})
}
