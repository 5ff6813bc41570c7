package builtin_test

import (
	"slices"
	"testing"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/testnet/topology"
)

// chain returns the ring cut open between r5 and r1. r1 and r2 have no host routes to r3 or r4.
func chain() *topology.Topology {
	plan := faultyFromTheStart("r1: ip route add 10.0.0.0/24 via 10.1.2.2", "r2: ip route add 10.0.0.0/24 via 10.2.3.3",
		"r1: ip route del 10.0.0.3/32", "r1: ip route del 10.0.0.4/32", "r2: ip route del 10.0.0.3/32", "r2: ip route del 10.0.0.4/32")
	// Two more nodes take the loose ends.
	plan.Nodes = append(plan.Nodes, topology.Node{Name: "r6"}, topology.Node{Name: "r7"})
	last := plan.Links[4]
	plan.Links = slices.Concat(plan.Links[:4], []topology.Link{
		{A: last.A, B: topology.Endpoint{Node: "r6", Interface: "eth1"}, MTU: 1500},
		{A: topology.Endpoint{Node: "r7", Interface: "eth1"}, B: last.B, MTU: 1500},
	})
	return plan
}

func TestRepairsALinkThatHidesTheRestOfTheNetwork(t *testing.T) {
	for _, text := range []string{"fix r1 to r4", "fix r4 to r1", "fix r1 to 10.0.0.4"} {
		t.Run(text, func(t *testing.T) {
			inLab(t, chain(), nil, func(t *testing.T, l *lab) {
				sound := l.configuration()
				l.run("r2: ip link set eth1 down")
				time.Sleep(10 * time.Second)
				l.want(l.ask("what is wrong?"), a2u.Completed, "eth1 on r2 is down", "I changed nothing")
				task := l.want(l.ask(text), a2u.AwaitingConfirmation, "eth1 on r2 is down")
				l.approve(task)
				l.want(l.wait(task), a2u.Completed, "I put back the link on r2", "with 1500 bytes", "nothing is wrong")
				if got := l.configuration(); got != sound {
					t.Errorf("got:\n%s\nwant:\n%s", got, sound)
				}
			})
		})
	}
}

func TestRepairsAFaultBehindALinkThatHidesIt(t *testing.T) {
	inLab(t, chain(), nil, func(t *testing.T, l *lab) {
		l.run("r3: ip route del 10.0.0.4/32", "r2: ip link set eth1 down")
		broken := l.configuration()
		task := l.want(l.ask("fix r1 to 10.0.0.4"), a2u.AwaitingConfirmation, "eth1 on r2 is down")
		_, err := l.client.Resolve(t.Context(), a2u.ResolveInput{ConfirmationID: task.ConfirmationID, Action: a2u.Approve})
		l.check(err)
		l.approve(l.want(l.wait(task), a2u.AwaitingConfirmation, "r3 is missing the route"))
		if !l.pings("10.0.0.4") {
			t.Error("the ping still fails")
		}
		if l.undo(task); l.configuration() != broken {
			t.Errorf("after the undo:\n%s\nwant:\n%s", l.configuration(), broken)
		}
	})
}

func TestNamesTheWireThatHidesANode(t *testing.T) {
	inLab(t, chain(), nil, func(t *testing.T, l *lab) {
		l.want(l.ask("can r1 reach r4?"), a2u.Completed, "nothing is wrong")
		l.check(l.Cut(t.Context(), "r2", "r3"))
		l.want(l.ask("why can't r1 reach r4?"), a2u.Completed, "r4 does not answer", "r2:eth1 and r3 has no carrier")
		l.want(l.ask("fix r1 to r4"), a2u.Failed, "has no carrier")
	})
}
