package builtin_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/testnet"
	"github.com/tendril/tendril/testnet/topology"
)

var (
	addr   = netip.MustParseAddr
	prefix = netip.MustParsePrefix
)

func commands(lines ...string) func(*lab) { return func(l *lab) { l.run(lines...) } }
func object(node string, o linux.Object) func(*lab) {
	return func(l *lab) { l.put(node, o) }
}

func impaired(c testnet.Condition) func(*lab) {
	return func(l *lab) { l.check(l.Impair(l.t.Context(), "r2", "r3", c)) }
}

func TestRepairs(t *testing.T) {
	for name, c := range map[string]struct {
		fault func(*lab)
		to    string // 10.0.0.4 unless set
		says  []string
		steps string
	}{
		"missing route": {commands("r3: ip route del 10.0.0.4/32"), "",
			[]string{"r3 is missing the route 10.0.0.4/32 via 10.3.4.4", "so it loops", "route removed"}, "r3"},
		"missing route back": {commands("r4: ip route del default"), "", []string{"r4 is missing the route default", "the reply"}, "r4"},
		"wrong next hop":     {commands("r2: ip route replace 10.0.0.4/32 via 10.2.3.99"), "", []string{"r2 has a wrong route", "answers for 10.2.3.99"}, "r2"},
		"blackhole":          {commands("r2: ip route add blackhole 10.1.2.1/32"), "", []string{"r2 discards"}, "r2"},
		"link down":          {commands("r3: ip link set eth1 down"), "", []string{": the link eth1 on r3 is down"}, "r3 r3"},
		"far link down":      {commands("r3: ip link set eth2 down"), "", []string{": the link eth2 on r3 is down", "r3:eth2 is set down"}, "r3 r3"},
		"missing address":    {commands("r3: ip address del 10.2.3.3/24 dev eth2"), "", []string{": r3 is missing the address 10.2.3.3/24"}, "r3 r3"},
		"missing loopback":   {commands("r4: ip address del 10.0.0.4/32 dev lo"), "r4", []string{"r4 is missing the address 10.0.0.4/32"}, "r4"},
		"wrong address": {commands("r3: ip address del 10.2.3.3/24 dev eth2", "r3: ip address add 10.2.9.3/24 dev eth2"), "",
			[]string{"r3 has the wrong address on eth2: 10.2.9.3/24, not 10.2.3.3/24"}, "r3 r3"},
		"wrong mask": {commands("r3: ip address del 10.3.4.3/24 dev eth1", "r3: ip address add 10.3.4.3/30 dev eth1"), "",
			[]string{"r3 has the wrong mask on eth1"}, "r3 r3"},
		"duplicate address": {commands("r2: ip address add 10.0.0.4/32 dev lo"), "", []string{"r2 has a duplicate of r4's address"}, "r2"},
		"forwarding off":    {commands("r2: sysctl net.ipv4.ip_forward=0"), "", []string{"r2 has forwarding off"}, "r2"},
		"pings ignored":     {commands("r4: sysctl net.ipv4.icmp_echo_ignore_all=1"), "", []string{"r4 ignores pings"}, "r4"},
		"reverse path": {commands("r4: ip route replace default via 10.4.5.5", "r4: sysctl net.ipv4.conf.all.rp_filter=1"), "",
			[]string{"rp_filter=1"}, "r4"},
		"policy rule": {object("r3", linux.Rule{Priority: 7, To: prefix("10.0.0.4/32"), Action: "prohibit"}), "", []string{"policy rule", "on r3"}, "r3"},
		"bad neighbour": {object("r2", linux.Neighbour{Link: "eth1", Address: addr("10.2.3.3"), MAC: "02:00:00:00:0b:ad"}), "",
			[]string{"r2 has a wrong neighbour entry"}, "r2"},
		"filter": {object("r3", linux.Block(linux.Forward, netip.Prefix{}, prefix("10.0.0.4/32"), linux.ICMP, 0)), "", []string{"filter", "on r3 blocks"}, "r3"},
		"port filter": {object("r4", linux.Block(linux.Input, netip.Prefix{}, netip.Prefix{}, linux.TCP, 80)), "",
			[]string{"on tcp port 80", "on r4 blocks"}, "r4"},
		"MTU":        {commands("r3: ip link set eth2 mtu 1300"), "", []string{"the MTU of eth2 on r3 is 1300, not 1500"}, "r3"},
		"rate limit": {object("r2", linux.Qdisc{Link: "eth1", Type: "tbf", Rate: 8000}), "", []string{"r2 has a rate limit on eth1"}, "r2"},
		"netem loss": {object("r3", linux.Qdisc{Link: "eth2", Type: "netem", Loss: 30}), "", []string{"r3 causes packet loss on eth2"}, "r3"},
		"cable cut":  {impaired(testnet.Condition{Cut: true}), "", []string{": the link between r2:eth1 and r3:eth2 has no carrier"}, "r5 r1 r4 r4"},
		"silent cut": {impaired(testnet.Condition{Loss: 1}), "", []string{"r2:eth1 and r3:eth2 has carrier but loses every packet"}, "r5 r1 r4 r4"},
		"lossy wire": {impaired(testnet.Condition{Loss: 0.2}), "", []string{"r2:eth1 and r3:eth2 loses packets"}, "r5 r1 r4 r4"},
		"dead node": {func(l *lab) {
			l.check(l.Kill(l.t.Context(), "r3"))
			l.run("r3: sysctl net.ipv4.icmp_echo_ignore_all=1", "r3: sysctl net.ipv4.ip_forward=0")
			time.Sleep(time.Minute)
		}, "", []string{": r3 is dead"}, "r5 r1 r4 r4"},
		"three at once": {commands("r1: ip route del 10.0.0.4/32", "r2: sysctl net.ipv4.ip_forward=0", "r4: ip link set eth2 down"), "",
			[]string{"3 faults", "1. r1 is missing the route", "2. r2 has forwarding off", "3. the link eth2 on r4 is down"}, "r1 r4 r4 r2"},
		"among harmless changes": {commands("r3: ip route add 10.9.0.0/16 via 10.3.4.4", "r2: ip route del 10.0.0.3/32", "r3: ip route del 10.0.0.4/32"), "",
			[]string{": r3 is missing the route 10.0.0.4/32", "Also on r2", "Also on r3"}, "r3"},
		"IPv6 route":      {commands("r3: ip route del fd00::4/128"), "fd00::4", []string{"r3 is missing the route fd00::4/128"}, "r3"},
		"IPv6 link down":  {commands("r3: ip link set eth1 down"), "fd00::4", []string{": the link eth1 on r3 is down"}, "r3 r3 r3"},
		"IPv6 disabled":   {commands("r3: sysctl net.ipv6.conf.eth2.disable_ipv6=1"), "fd00::4", []string{": r3 has IPv6 disabled"}, "r3 r3 r3"},
		"IPv6 forwarding": {commands("r2: sysctl net.ipv6.conf.all.forwarding=0"), "r4", []string{"fd00::4: r2 has forwarding off"}, "r2"},
	} {
		t.Run(name, func(t *testing.T) {
			inLab(t, ring(), nil, func(t *testing.T, l *lab) {
				if c.to == "" {
					c.to = "10.0.0.4"
				}
				c.fault(l)
				broken := l.configuration()
				l.want(l.ask("why can't r1 reach "+c.to+"?"), a2u.Completed, c.says...)
				task := l.want(l.ask("fix connectivity from r1 to "+c.to), a2u.AwaitingConfirmation, c.says...)
				if l.configuration() != broken {
					t.Fatal("something changed before the approval")
				}
				if steps := l.approve(task); steps != c.steps {
					t.Errorf("the repair changed %q, want %q", steps, c.steps)
				}
				if !l.pings(strings.Replace(c.to, "r4", "10.0.0.4", 1)) {
					t.Error("the ping still fails")
				}
				l.want(l.ask("fix connectivity from r1 to "+c.to), a2u.Completed, "nothing is wrong")
				if l.undo(task); l.configuration() != broken {
					t.Errorf("after the undo:\n%s\nwant:\n%s", l.configuration(), broken)
				}
			})
		})
	}
}

// faultyFromTheStart returns the ring with more lines, so that its baseline is broken.
func faultyFromTheStart(lines ...string) *topology.Topology {
	plan := ring()
	for _, line := range lines {
		name, command, _ := strings.Cut(line, ": ")
		node := &plan.Nodes[slices.IndexFunc(plan.Nodes, func(n topology.Node) bool { return n.Name == name })]
		node.Setup = append(node.Setup, topology.Command{Args: strings.Fields(command)})
	}
	return plan
}

func TestRepairsWithoutABaseline(t *testing.T) {
	for _, c := range []struct{ line, says, steps string }{
		{"r3: ip route del 10.0.0.4/32", "r3 is missing the route 10.0.0.4/32 via 10.3.4.4", "r3"},
		{"r4: ip route del default", "r4 is missing the route", "r4"},
		{"r2: ip route replace 10.0.0.4/32 via 10.2.3.99", "r2 has a wrong route", "r2"},
		{"r2: ip route replace blackhole 10.0.0.4/32", "r2 discards", "r2"},
		{"r3: sysctl net.ipv4.ip_forward=0", "r3 has forwarding off", "r3"},
		{"r3: ip link set eth2 down", "eth2 on r3 is down", "r3 r3"},
		{"r4: ip address del 10.3.4.4/24 dev eth2", "r4 is missing the address 10.3.4.4/24", "r4 r4"},
	} {
		t.Run(c.line, func(t *testing.T) {
			inLab(t, faultyFromTheStart(c.line), nil, func(t *testing.T, l *lab) {
				task := l.want(l.ask("fix connectivity from r1 to 10.0.0.4"), a2u.AwaitingConfirmation, c.says)
				if confidence := l.finding(task).Confidence; confidence > 0.8 {
					t.Errorf("confidence %v with no record to go by", confidence)
				}
				if steps := l.approve(task); steps != c.steps || !l.pings("10.0.0.4") {
					t.Errorf("the repair changed %q, want %q, and pings: %v", steps, c.steps, l.pings("10.0.0.4"))
				}
			})
		})
	}
}

func TestRepairsWhatWasBuiltAfterTheBaseline(t *testing.T) {
	inLab(t, ring(), nil, func(t *testing.T, l *lab) {
		for _, line := range []string{
			"r4: ip address add 10.7.0.1/24 dev lo", "r1: ip route add 10.7.0.0/24 via 10.1.2.2",
			"r2: ip route add 10.7.0.0/24 via 10.2.3.3", "r3: ip route add 10.7.0.0/24 via 10.3.4.4", "r2: ip route del 10.7.0.0/24",
		} {
			l.run(line)
			time.Sleep(time.Second)
		}
		task := l.want(l.ask("fix r1 to 10.7.0.1"), a2u.AwaitingConfirmation, "r2 is missing the route 10.7.0.0/24")
		if steps := l.approve(task); steps != "r2" {
			t.Errorf("the repair changed %q", steps)
		}
	})
}

func TestHealthyNetworkNeedsNoPlanAndNoTimeout(t *testing.T) {
	inLab(t, ring(), nil, func(t *testing.T, l *lab) {
		start := time.Now()
		for _, text := range []string{"fix connectivity from r1 to r4", "repair r5 to 10.0.0.3", "fix the network", "is anything wrong?"} {
			if task := l.want(l.ask(text), a2u.Completed, "nothing is wrong"); !l.finding(task).Healthy {
				t.Errorf("%s: not healthy", text)
			}
		}
		if took := time.Since(start); took > 100*time.Millisecond { // of fake time, which only timeouts and wires use
			t.Errorf("waited %v", took)
		}
	})
}

func TestRepairsTheWholeNetwork(t *testing.T) {
	inLab(t, ring(), nil, func(t *testing.T, l *lab) {
		sound := l.configuration()
		l.run("r3: ip link set eth1 down", "r5: ip route del default")
		l.approve(l.want(l.ask("fix the network"), a2u.AwaitingConfirmation, "2 faults"))
		if got := l.configuration(); got != sound {
			t.Errorf("got:\n%s\nwant:\n%s", got, sound)
		}
	})
}

func TestFindsAFilterOfNeighbourDiscovery(t *testing.T) {
	inLab(t, ring(), nil, func(_ *testing.T, l *lab) {
		l.put("r2", linux.Block(linux.Input, netip.Prefix{}, netip.Prefix{}, linux.UDP, 0))
		l.put("r3", linux.Block(linux.Input, netip.Prefix{}, prefix("fd00:23::/64"), linux.ICMP, 0))
		l.want(l.ask("why can't r1 reach fd00::4?"), a2u.Completed, "on r3 blocks", "r3 drops neighbour discovery", "Also on r2")
	})
}

func TestFaultsBeyondRepair(t *testing.T) {
	inLab(t, ring(), nil, func(_ *testing.T, l *lab) {
		l.want(l.ask("fix r1 to 192.0.2.1"), a2u.Failed, "r1 has no route to 192.0.2.1", "has or had the address 192.0.2.1")
	})
}

func (l *lab) flap(a, b string) {
	for range 3 {
		l.check(l.Cut(l.t.Context(), a, b))
		time.Sleep(time.Second)
		l.check(l.Heal(l.t.Context(), a, b))
		time.Sleep(time.Second)
	}
}

func TestFlappingLinkIsRoutedAround(t *testing.T) {
	inLab(t, ring(), nil, func(t *testing.T, l *lab) {
		l.flap("r2", "r3")
		l.approve(l.want(l.ask("fix r1 to r4"), a2u.AwaitingConfirmation, "the link between r2:eth1 and r3:eth2 is flapping"))
		l.check(l.Cut(t.Context(), "r2", "r3"))
		if !l.pings("10.0.0.4") {
			t.Error("the traffic still needs the link")
		}
	})
}

func TestFlappingLinkWithNoWayRoundHidesNoOtherFault(t *testing.T) {
	line, _ := topology.Generate("line:4")
	inLab(t, line, nil, func(_ *testing.T, l *lab) {
		l.flap("r2", "r3")
		time.Sleep(5 * time.Second)
		l.want(l.ask("fix r1 to r4"), a2u.Failed, "is flapping", "no change that would repair it")
		l.run("r3: ip route del 10.0.0.4/32")
		l.approve(l.want(l.ask("fix r1 to r4"), a2u.AwaitingConfirmation, "is flapping", "r3 is missing the route"))
	})
}

func TestQuestionsAreAnsweredAndUnderstood(t *testing.T) {
	inLab(t, ring(), nil, func(t *testing.T, l *lab) {
		l.run("r3: ip route del 10.0.0.4/32")
		for text, answer := range map[string]string{
			"fix connectivity from r1 to r9":       "r4",
			"frobnicate the widgets":               "fix r1 to r4",
			"don't fix connectivity from r1 to r4": "sorry, fix it",
		} {
			start := time.Now()
			task := l.want(l.ask(text), a2u.AwaitingClarification, "?")
			if took := time.Since(start); took > 100*time.Millisecond {
				t.Errorf("%s: waited %v", text, took)
			}
			_, err := l.client.Clarify(t.Context(), a2u.ClarifyInput{TaskID: task.ID, Answer: answer})
			l.check(err)
			task, err = l.client.Wait(t.Context(), task.ID)
			l.check(err)
			l.want(task, a2u.AwaitingConfirmation, "r3 is missing the route")
		}
		l.want(l.submit(structured(a2u.Remediate, "r9", "{}")), a2u.Failed, `no node named "r9"`)
	})
}

func TestFindsTheOneBadPathOfSeveral(t *testing.T) {
	inLab(t, faultyFromTheStart("r5: ip route add 10.0.0.4/32 via 10.4.5.4"), nil, func(_ *testing.T, l *lab) {
		l.put("r1", linux.Route{Destination: prefix("10.0.0.4/32"), Multipath: []linux.NextHop{{Via: addr("10.1.2.2")}, {Via: addr("10.1.5.5")}}})
		l.want(l.ask("can r1 reach 10.0.0.4?"), a2u.Completed, "nothing is wrong")
		l.run("r5: sysctl net.ipv4.ip_forward=0")
		l.want(l.ask("can r1 reach 10.0.0.4?"), a2u.Completed, "but not as it should")
	})
}

func TestRepairsALinkLocalNextHop(t *testing.T) {
	plan := faultyFromTheStart("r4: ip address add fe80::4/64 dev eth2", "r3: ip route replace fd00::4/128 via fe80::4 dev eth1")
	inLab(t, plan, nil, func(t *testing.T, l *lab) {
		l.run("r4: ip link set eth2 down")
		l.approve(l.want(l.ask("fix r1 to fd00::4"), a2u.AwaitingConfirmation, ": the link eth2 on r4 is down"))
		if !l.pings("fd00::4") {
			t.Error("the ping still fails")
		}
	})
}

func TestFaultIsFoundBehindMoreDriftThanAReadLists(t *testing.T) {
	line, _ := topology.Generate("line:3")
	inLab(t, line, nil, func(t *testing.T, l *lab) {
		l.run("r2: ip route del 10.0.0.3/32")
		time.Sleep(time.Second)
		for i := range linux.MaxListed + 100 {
			route := linux.Route{Destination: netip.MustParsePrefix(fmt.Sprintf("9.%d.%d.0/24", i/256, i%256)), Via: netip.MustParseAddr("10.1.1.1"), Link: "eth1"}
			l.check(l.Kernel("r2").Change(t.Context(), linux.Change{After: route}))
		}
		l.want(l.ask("is anything wrong?"), a2u.Completed, "r2 is missing the route 10.0.0.3/32")
	})
}
