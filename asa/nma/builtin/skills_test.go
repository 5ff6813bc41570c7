package builtin_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/asa/nma/builtin"
	"github.com/tendril/tendril/asa/tools/linux"
)

func TestQueries(t *testing.T) {
	inLab(t, ring(), nil, func(t *testing.T, l *lab) {
		l.run("r3: ip route del 10.0.0.4/32")
		time.Sleep(time.Hour)
		l.run("r2: ip link set eth1 mtu 1400")
		l.put("r2", linux.Block(linux.Input, prefix("10.6.0.0/16"), prefix("10.0.0.2/32"), "", 0))
		for _, c := range []struct{ text, has, lacks string }{
			{"show interfaces", "10.1.2.1/24 fd00:12::1/64", "r2"},
			{"what is the mtu of eth1 on r2?", "mtu 1400", "eth2"},
			{"show ipv6 addresses on r4", "fd00::4/128 dev lo", "10.0.0.4"},
			{"who has the address 10.3.4.4?", "r4 addresses:\n  10.3.4.4/24 dev eth2", "10.3.4.3"},
			{"show the route to 10.0.0.4 on r2", "10.0.0.4/32 via 10.2.3.3", "10.0.0.3"},
			{"list neighbours of r3", "r4 on eth1", "r1"},
			{"counters on r5", "eth1: in ", "r1"},
			{"show rules", "32766: from all lookup main", "r2"},
			{"show the firewall on r2", "ip saddr 10.6.0.0/16", "r1"},
			{"show the topology", "r5: r1 on eth1, r4 on eth2", "lost"},
			{"what changed?", "route removed: 10.0.0.4/32", "by a task"},
			{"what changed in the last 5 minutes?", "mtu 1400", "route removed"},
			{"give me a report", "r3: 2 of 2 links up", "does not answer"},
		} {
			if summary := l.want(l.ask(c.text), a2u.Completed, c.has).Result.Summary; strings.Contains(summary, c.lacks) {
				t.Errorf("%s: the answer has %q", c.text, c.lacks)
			}
		}
		l.want(l.ask("show interface eth7 on r2"), a2u.Failed, `no interface "eth7"`)
		l.want(l.submit(structured(a2u.Query, "interfaces", `{"colour":"blue"}`)), a2u.Failed, "colour")

		var listing builtin.Listing
		l.check(json.Unmarshal(l.submit(a2u.Goal(a2u.Query, "interfaces")).Result.OutputData, &listing))
		if len(listing.Nodes) != 1 || len(listing.Nodes[0].Links) != 3 {
			t.Errorf("interfaces: %+v", listing)
		}

		l.check(l.Kill(t.Context(), "r4"))
		time.Sleep(time.Minute)
		l.want(l.submit(a2u.Goal(a2u.Report, "routes")), a2u.Completed, "r5 routes:", "r4 does not answer")
	})
}

func TestChanges(t *testing.T) {
	inLab(t, ring(), nil, func(t *testing.T, l *lab) {
		sound := l.configuration()
		for _, c := range []struct{ do, line, undo string }{
			{"add address 10.9.9.1/24 to eth1 on r2", "r2 10.9.9.1/24 dev eth1", "remove 10.9.9.1 from r2"},
			{"on r3, add a route to fd09::/64 via r4", "r3 fd09::/64 via fd00:34::4 dev eth1", "delete the route to fd09::/64 on r3"},
			{"change the route to 10.0.0.4 to go via r5", "r1 10.0.0.4/32 via 10.1.5.5 dev eth2", "set the route to 10.0.0.4 via 10.1.2.2"},
			{"blackhole 10.6.0.0/16 on r2 and r4", "r4 blackhole 10.6.0.0/16", "delete route 10.6.0.0/16 on r2 and r4"},
			{"set the mtu of eth1 on r2 to 1400 and set mtu 1400 on r3 eth2", "r3 eth2 up mtu 1400", "set mtu 1500 on r2 eth1; set mtu 1500 on r3 eth2"},
			{"disable forwarding on r5", "r5 net.ipv4.ip_forward=0", "enable forwarding on r5"},
		} {
			l.approve(l.want(l.ask(c.do), a2u.AwaitingConfirmation))
			if !strings.Contains(l.configuration(), c.line) {
				t.Errorf("after %q there is no %q", c.do, c.line)
			}
			l.want(l.ask(c.do), a2u.Completed, "nothing to change")
			if l.approve(l.want(l.ask(c.undo), a2u.AwaitingConfirmation)); l.configuration() != sound {
				t.Fatalf("%q does not take back %q", c.undo, c.do)
			}
		}
		for _, c := range [][2]string{
			{"block icmp to 10.0.0.4 on r3", "unblock icmp to 10.0.0.4 on r3"},
			{"shut down eth1 on r2", "bring eth1 up on r2, then add a route to 10.0.0.4 via r3 on r2"},
		} {
			if l.approve(l.want(l.ask(c[0]), a2u.AwaitingConfirmation)); l.pings("10.0.0.4") {
				t.Errorf("pings pass after %q", c[0])
			}
			if l.approve(l.want(l.ask(c[1]), a2u.AwaitingConfirmation)); !l.pings("10.0.0.4") {
				t.Errorf("pings fail after %q", c[1])
			}
		}
	})
}

func TestChangeThatOneKernelWouldRefuseIsRefusedWhole(t *testing.T) {
	inLab(t, ring(), nil, func(_ *testing.T, l *lab) {
		l.want(l.ask("add 10.9.9.1/24 to eth1 on r2 and add a route to 10.8.0.0/16 via 10.77.0.1 on r3"), a2u.Failed, "on r3", "10.77.0.1")
		l.want(l.ask("add a route to 10.0.0.4/32 via r5"), a2u.Failed, "in the way")
		l.want(l.ask("add a route to 10.8.0.0/16 via r4"), a2u.Failed, "no usable link to r4")
		l.want(l.ask("delete the route to 10.8.0.0/16"), a2u.Completed, "nothing to delete")
	})
}

func TestPaths(t *testing.T) {
	inLab(t, ring(), nil, func(t *testing.T, l *lab) {
		l.want(l.ask("connect r1 to r4 avoiding r2 and r5"), a2u.Failed, "no such path")
		l.want(l.ask("connect r1 to r4 avoiding r5"), a2u.Completed, "nothing is wrong")
		l.approve(l.want(l.ask("reach r4 from r1, avoiding r2"), a2u.AwaitingConfirmation, "r1 → r5 → r4"))
		l.run("r2: sysctl net.ipv4.ip_forward=0", "r2: sysctl net.ipv6.conf.all.forwarding=0")
		if !l.pings("10.0.0.4") || !l.pings("fd00::4") {
			t.Error("the traffic still needs r2")
		}
	})
	inLab(t, ring(), nil, func(_ *testing.T, l *lab) {
		task := l.submit(structured(a2u.Create, "path", `{"to":"10.0.0.3","via":["r4"]}`))
		l.approve(l.want(task, a2u.AwaitingConfirmation, "r1 → r5 → r4 → r3"))
	})
}

func TestSupervisorsConstraintIsKept(t *testing.T) {
	inLab(t, ring(), nil, func(t *testing.T, l *lab) {
		l.run("r3: ip route del 10.0.0.4/32")
		conn, err := l.Client("r1")
		l.check(err)
		defer conn.Close()
		correct := func(constraint string) a2u.Task {
			task := l.ask("fix r1 to 10.0.0.4")
			_, err := icon.Correct.Send(t.Context(), conn, icon.Order{Target: icon.Target{Task: task.ID}, Correction: icon.Correction{Constraint: constraint}})
			l.check(err)
			time.Sleep(time.Second)
			task, err = l.client.Wait(t.Context(), task.ID)
			l.check(err)
			return task
		}
		l.want(correct("be gentle"), a2u.Failed, "be gentle")
		if steps := l.approve(l.want(correct("do not touch r3"), a2u.AwaitingConfirmation)); strings.Contains(steps, "r3") {
			t.Errorf("the repair changed %s", steps)
		}
	})
}

// scripted is an agent that proposes the plan which its intent's text names.
type scripted map[string][]icon.Step

func (scripted) Skills() []a2u.Skill { return nil }

func (s scripted) Think(_ context.Context, job nma.Job) (nma.Outcome, error) {
	goal := &icon.Goal{Reach: []icon.Reach{{From: "r1", To: addr("10.0.0.4"), Avoid: []string{"r2"}}}}
	return nma.Outcome{Plan: &icon.Plan{Steps: s[job.Intent.NaturalLanguage.Text], Risk: icon.Low, Goal: goal}}, nil
}

func TestGateHoldsAnyAgentToItsGoal(t *testing.T) {
	route := func(node, to, via string) icon.Step {
		return icon.Step{ID: node + to, Node: node, Action: linux.Put(linux.Route{Destination: prefix(to), Via: addr(via)})}
	}
	right := []icon.Step{route("r5", "10.0.0.4/32", "10.4.5.4"), route("r4", "10.1.5.1/32", "10.4.5.5"), route("r1", "10.0.0.4/32", "10.1.5.5")}
	agent := scripted{
		"through r2":    {route("r1", "10.0.0.0/24", "10.1.2.2")},
		"loop":          right[2:],
		"back via r2":   {right[0], right[2]},
		"with an extra": append(slices.Clone(right), icon.Step{ID: "extra", Node: "r3", Action: linux.Delete(linux.Route{Destination: prefix("10.0.0.4/32")})}),
		"right":         right,
	}
	inLab(t, ring(), func(_ string, cfg *asa.Config) { cfg.Agent.Agent = agent }, func(_ *testing.T, l *lab) {
		l.want(l.ask("through r2"), a2u.Failed, "crosses r2")
		l.want(l.ask("loop"), a2u.Failed, "loops")
		l.want(l.ask("back via r2"), a2u.Failed, "the reply", "crosses r2")
		l.want(l.ask("with an extra"), a2u.Failed, "does not need step extra")
		l.approve(l.want(l.ask("right"), a2u.AwaitingConfirmation))
	})
}

func slowLink(l *lab) {
	l.put("r2", linux.Qdisc{Link: "eth1", Type: "netem", Delay: linux.Duration(40 * time.Millisecond)})
}

func TestOptimize(t *testing.T) {
	inLab(t, ring(), nil, func(t *testing.T, l *lab) {
		l.want(l.ask("optimize the path from r1 to r4"), a2u.Completed, "no other path measures clearly better")
		slowLink(l)
		l.approve(l.want(l.ask("optimize the path from r1 to r4"), a2u.AwaitingConfirmation, "r1 → r2 → r3 → r4 (40", "r1 → r5 → r4"))
		result, err := l.Ping(t.Context(), "r1", addr("10.0.0.4"))
		if err != nil || result.Received != 1 || time.Duration(result.RTTs[0]) > time.Millisecond {
			t.Errorf("ping: %v, %v", result, err)
		}
	})
}

func TestAssure(t *testing.T) {
	inLab(t, ring(), nil, func(t *testing.T, l *lab) {
		out, err := l.client.Submit(t.Context(), a2u.SubmitInput{Intent: a2u.Words("keep latency from r1 to 10.0.0.4 under 10ms")})
		l.check(err)
		waiting := func(want int) []a2u.Task {
			t.Helper()
			time.Sleep(20 * time.Second)
			list, err := l.client.Tasks(t.Context(), a2u.Page{States: []a2u.TaskState{a2u.AwaitingConfirmation}})
			if l.check(err); len(list.Entries) != want {
				t.Fatalf("%d repairs wait, want %d", len(list.Entries), want)
			}
			return list.Entries
		}
		waiting(0)
		l.run("r3: ip route del 10.0.0.4/32")
		l.approve(l.want(waiting(1)[0], a2u.AwaitingConfirmation, "r3 is missing the route"))
		waiting(0)

		slowLink(l)
		repair := l.want(waiting(1)[0], a2u.AwaitingConfirmation, "r2 delays packets")
		_, err = l.client.Resolve(t.Context(), a2u.ResolveInput{ConfirmationID: repair.ConfirmationID, Action: a2u.Reject})
		l.check(err)
		waiting(0) // it does not nag
		time.Sleep(time.Minute)
		waiting(1)

		task, err := l.client.Task(t.Context(), out.TaskID)
		l.check(err)
		l.want(task, a2u.Executing)
		_, err = l.client.Abort(t.Context(), a2u.AbortInput{TaskID: out.TaskID})
		l.check(err)
		waiting(0) // its repair ends with it
	})
}

func TestAChangeIsToldInFull(t *testing.T) {
	inLab(t, ring(), nil, func(_ *testing.T, l *lab) {
		const plan = "create the filter that drops tcp port 22 from 10.9.0.0/16 on r3; turn IPv4 forwarding off on r5; set the MTU of eth1 to 1400 on r4."
		task := l.want(l.ask("block ssh from 10.9.0.0/16 on r3; disable forwarding on r5; set mtu 1400 on r4 eth1"), a2u.AwaitingConfirmation, plan)
		l.approve(task)
		l.want(l.wait(task), a2u.Completed, "The plan: "+plan)
	})
}

func TestALooseObjectiveHolds(t *testing.T) {
	inLab(t, ring(), nil, func(t *testing.T, l *lab) {
		out, err := l.client.Submit(t.Context(), a2u.SubmitInput{Intent: a2u.Words("keep latency from r2 to 10.0.0.4 under 8 seconds")})
		l.check(err)
		time.Sleep(5 * time.Second)
		task, err := l.client.Task(t.Context(), out.TaskID)
		if l.check(err); task.State != a2u.Executing || len(task.Plan) != 1 {
			t.Errorf("it is %s, with %+v", task.State, task.Plan)
		}
	})
}
