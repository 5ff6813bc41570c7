package intent_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tendril/tendril/asa/nma/builtin/internal/intent"
)

func TestFacts(t *testing.T) {
	for want, wordings := range map[string][]string{
		"r2-r4": {
			"the r2-r4 link is unreliable", "The link between R2 and R4 keeps dropping packets.", "r2 to r4 is not reliable", "avoid the r2/r4 link",
			"there is no link between r2 and r4", "do not use the link from r2 to r4",
		},
		"r3":          {"r3 is in maintenance", "r3 is being upgraded", "r3 is down for maintenance until Friday", "don't use r3"},
		"r3:eth1":     {"eth1 on r3 is faulty", "r3:eth1 is flaky"},
		"r2 r3":       {"r2 and r3 are in maintenance"},
		"r3 r2-r4":    {"r3 is in maintenance and the r2-r4 link is bad", "r3 is drained // r2-r4 is lossy"},
		"r4=10.0.0.4": {"10.0.0.4 is on r4", "r4 owns 10.0.0.4", "10.0.0.4 has moved to r4", "10.0.0.4 is on r4, not r3", "10.0.0.4 is on r3 // 10.0.0.4 is on r4", "10.0.0.4 moved from r3 to r4"},
		"":            {"r3 is in maintenance // r3 is no longer in maintenance", "r2-r4 is flaky // the r4-r2 link is fine again", "r3 is in maintenance // maintenance on r3 is over"},
		"?":           {"r9 is in maintenance", "10.0.0.4 is not on r4", "r3 is our busiest router", "it is raining", "r2 can't reach 10.0.0.4", "r1 routes 10.0.0.4 wrongly"},
	} {
		for _, wording := range wordings {
			facts, unread := intent.Facts(strings.Split(wording, " // "), nodes)
			got := strings.Fields(strings.Repeat("? ", len(unread)))
			for _, f := range facts {
				text := fmt.Sprintf("%s-%s:%s", f.Node, f.Peer, f.Interface)
				if f.Addr.IsValid() {
					text = fmt.Sprintf("%s=%s", f.Node, f.Addr)
				}
				got = append(got, strings.Trim(strings.Replace(text, "-:", ":", 1), ":"))
			}
			if strings.Join(got, " ") != want {
				t.Errorf("%s: got %q, want %q", wording, got, want)
			}
		}
	}
}
