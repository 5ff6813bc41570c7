package audit_test

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/audit"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/rendezvous/rpc"
)

func (l *lab) why(thing string) audit.Explanation {
	l.Helper()
	x, err := audit.OpWhy.Call(l.Context(), l.As(l.Alice, "r2"), audit.WhyInput{Thing: thing})
	l.Check(err)
	return x
}

func TestOBS7ARouteOrAnAlarmLeadsBackToItsTask(t *testing.T) {
	inLab(t, func(l *lab) {
		var seventh task
		for i := 1; i <= 20; i++ {
			if i != 7 {
				l.change("r1", "harmless", route("r4", fmt.Sprintf("203.0.11.%d/32", i)))
				continue
			}
			drop := linux.Route{Destination: netip.MustParsePrefix("203.0.113.0/24"), Type: linux.Blackhole}
			seventh = l.change("r5", "stop the attack", route("r3", "192.0.2.7/32"), icon.Step{Node: "r4", Action: linux.AddRoute(drop)})
		}
		alarm := l.submit(l.Alice, "r3", "no replies from 203.0.113.80", func(context.Context, nma.Job) (nma.Outcome, error) {
			return nma.Outcome{Summary: "noted"}, nil
		}).ends(a2u.Completed)

		for _, thing := range []string{
			"203.0.113.0/24", "route 203.0.113.0/24 on R4", "r4:203.0.113.0/24", "blackhole 203.0.113.0/24 proto static\r\n", "203.0.113.9",
			"ALARM: 100% loss from r1 to 203.0.113.80:443.", "alarm " + alarm.ID,
		} {
			x := l.why(thing)
			if len(x.Causes) != 1 {
				t.Errorf("%q: %+v", thing, x)
				continue
			}
			c := x.Causes[0]
			got := fmt.Sprintln(c.Tendril, c.Change.Node, c.Change.Task, c.Change.Step, c.Intent, "|", c.Inference, "|", c.StepReason, c.Confidence, c.Requester, c.Approvers)
			want := fmt.Sprintln("true r4", seventh.ID, "s2 script 7 stop the attack | inferred from stop the attack | reason 2 0.8 alice [bob]")
			if got != want || !strings.Contains(string(c.Call), "blackhole") {
				t.Errorf("%q:\n got %swant %scall %s", thing, got, want, c.Call)
			}
			if _, err := c.Proof.Verify(c.Change.Event, l.ca); err != nil {
				t.Errorf("%q: %v", thing, err)
			}
			c.Change.Task = "task-of-someone-else"
			if _, err := c.Proof.Verify(c.Change.Event, l.ca); err == nil {
				t.Errorf("%q: the proof fits another event", thing)
			}
		}
		for _, thing := range []string{"203.0.113.0/25", "203.0.113.0/24 on r3", "203.0.11.7", "to-r2", "default"} {
			if x := l.why(thing); len(x.Causes) > 0 {
				t.Errorf("%q is blamed on %s", thing, x.Causes[0].Change.Text)
			}
		}
		for _, thing := range []string{"is it all broken", "203.0.113.0/24 on r9", "203.0.113.999", "203.0.113/24", "203.0.113.0/33", "2001:db8::/129"} {
			if _, err := audit.OpWhy.Call(l.Context(), l.As(l.Alice, "r2"), audit.WhyInput{Thing: thing}); !rpc.Is(err, rpc.InvalidRequest) {
				t.Errorf("%q: %v", thing, err)
			}
		}
	})
}

func TestOBS7WhatWasDoneByHandIsNotTendrils(t *testing.T) {
	inLab(t, func(l *lab) {
		run := l.change("r1", "several", icon.Step{Node: "r2", Action: linux.AddAddress("to-r3", netip.MustParsePrefix("2001:db8::a/64"))},
			icon.Step{Node: "r2", Action: linux.SetLinkUp("to-r4", false)}, route("r2", "192.0.2.1/32"))
		l.Check(l.Configure(l.Context(), "r4", "ip route add 192.0.2.0/24 via 10.34.0.3"))
		l.Check(l.Configure(l.Context(), "r2", "ip link set to-r4 up"))
		time.Sleep(5 * time.Second)
		l.order(l.bob, icon.Undo, icon.Order{Target: icon.Target{Task: run.ID}, Steps: []string{"s3"}})

		l.inOrder(l.why("192.0.2.0/24").Causes[0].Change.Text, "is added from outside Tendril", "10.34.0.3")
		for thing, want := range map[string]string{
			"192.0.2.0/24 via 10.34.0.3 dev to-r3": "r4 by hand;",
			"address 2001:DB8:0::A":                "r2 s1;",
			"2001:db8::a/64 dev to-r3":             "r2 s1;",
			"2001:db8::a/64 dev to-r1":             "",
			"interface TO-R4 on r2":                "r2 by hand;r2 s2 superseded;",
			"192.0.2.1":                            "r2 s3 undone by bob;r4 by hand;",
		} {
			got := ""
			for _, c := range l.why(thing).Causes {
				switch got += c.Change.Node + " "; {
				case !c.Tendril:
					got += "by hand;"
				case c.Superseded:
					got += c.Change.Step + " superseded;"
				case c.UndoneBy != "":
					got += c.Change.Step + " undone by " + c.UndoneBy + ";"
				default:
					got += c.Change.Step + ";"
				}
			}
			if got != want {
				t.Errorf("%q: got %q, want %q", thing, got, want)
			}
		}
	})
}
