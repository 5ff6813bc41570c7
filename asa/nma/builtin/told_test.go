package builtin_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/testnet/topology"
)

// tell gives a task a supervisor's knowledge, and returns it with its next plan.
func (l *lab) tell(task a2u.Task, knowledge string) a2u.Task {
	conn, err := l.Client("r1")
	l.check(err)
	defer conn.Close()
	_, err = icon.Correct.Send(l.t.Context(), conn, icon.Order{Target: icon.Target{Task: task.ID}, Correction: icon.Correction{Knowledge: knowledge}})
	l.check(err)
	time.Sleep(time.Second)
	return l.wait(task)
}

func TestCorrectedTopologyShapesTheNextPlan(t *testing.T) {
	for _, knowledge := range []string{"the r2-r3 link is unreliable", "r3 is in maintenance", "don't use eth1 on r3", "r3 is not connected to r4"} {
		t.Run(knowledge, func(t *testing.T) {
			inLab(t, ring(), nil, func(t *testing.T, l *lab) {
				l.run("r3: ip route del 10.0.0.4/32")
				first := l.want(l.ask("fix r1 to 10.0.0.4"), a2u.AwaitingConfirmation, "r3 is missing the route")
				if steps := l.approve(l.want(l.tell(first, knowledge), a2u.AwaitingConfirmation, "As I was told")); strings.Contains(steps, "r3") {
					t.Errorf("the repair changed %s", steps)
				}
				if path := l.finding(l.ask("can r1 reach 10.0.0.4?")).Path; !slices.Equal(path, []string{"r1", "r5", "r4"}) {
					t.Errorf("the traffic takes %v", path)
				}
			})
		})
	}
}

func TestCorrectedOwnerShapesTheNextPlan(t *testing.T) {
	inLab(t, ring(), nil, func(t *testing.T, l *lab) {
		l.run("r2: ip address add 10.0.0.9/32 dev lo", "r4: ip address add 10.0.0.9/32 dev lo")
		first := l.want(l.ask("fix r1 to 10.0.0.9"), a2u.AwaitingConfirmation)
		l.want(l.tell(first, "the coffee is cold"), a2u.AwaitingConfirmation, "do not understand it")
		l.approve(l.want(l.tell(first, "10.0.0.9 is on r4"), a2u.AwaitingConfirmation, "belong to r4"))
		if path := l.finding(l.ask("can r1 reach 10.0.0.9?")).Path; !l.pings("10.0.0.9") || path[len(path)-1] != "r4" {
			t.Errorf("the traffic takes %v", path)
		}
	})
}

func TestIntentThatFitsTwoLinksAsks(t *testing.T) {
	plan := ring()
	plan.Links = append(plan.Links, topology.Link{A: topology.Endpoint{Node: "r2", Interface: "eth3"}, B: topology.Endpoint{Node: "r3", Interface: "eth3"}, MTU: 1500})
	inLab(t, plan, nil, func(t *testing.T, l *lab) {
		before := l.configuration()
		task := l.want(l.ask("shut down the link between r2 and r3"), a2u.AwaitingClarification, "eth1 or eth3")
		if l.configuration() != before {
			t.Fatal("something changed before the answer")
		}
		_, err := l.client.Clarify(t.Context(), a2u.ClarifyInput{TaskID: task.ID, Answer: "eth3"})
		l.check(err)
		l.approve(l.want(l.wait(task), a2u.AwaitingConfirmation, "eth3 down on r2"))
		if steps := l.approve(l.ask("set the MTU of the r4-r5 link to 1400")); steps != "r4 r5" {
			t.Errorf("the MTU changed on %s", steps)
		}
	})
}

func TestSummaryOfALongPlanIsShort(t *testing.T) {
	inLab(t, ring(), nil, func(_ *testing.T, l *lab) {
		var orders []string
		for i := range 40 {
			orders = append(orders, fmt.Sprintf("add a route to 10.9.%d.0/24 via 10.1.2.2 on r1", i))
		}
		if task := l.want(l.ask(strings.Join(orders, "; ")), a2u.AwaitingConfirmation, "40 changes on 1 node"); len(task.Result.Summary) > 200 {
			l.t.Error(task.Result.Summary)
		}
	})
}
