package linux_test

import (
	"fmt"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/internal/must"
)

// Each fault must do the same to a probe on Linux and in the simulation, and
// the broken router's lookup must name it.
func TestFaultsLookAlikeOnLinuxAndInTheSimulation(t *testing.T) {
	four, six := linux.Probe{From: ip("10.0.0.1"), To: ip("10.0.0.3")}, linux.Probe{From: ip("fd00::1"), To: ip("fd00::3")}
	with := func(p linux.Probe, protocol linux.Protocol, port uint16, size int) linux.Probe {
		p.Protocol, p.Port, p.Size = protocol, port, size
		return p
	}
	var anywhere netip.Prefix
	reject := linux.Block(linux.Forward, anywhere, anywhere, linux.TCP, 80)
	reject.Verdict = "reject"
	const answered, lost, forwarded4 = "answered", "lost", "sent via 10.2.3.3 dev eth1"
	for _, c := range []struct {
		name          string
		fault         []icon.Action // on the middle router
		probe         linux.Probe
		outcome, says string
	}{
		{"healthy", nil, four, answered, forwarded4},
		{"healthy IPv6", nil, six, answered, "sent via fd23::3 dev eth1"},
		{"largest packet", nil, with(four, "", 0, 1500), answered, forwarded4},
		{"largest IPv6 packet", nil, with(six, linux.UDP, 7, 1500), "closed", "sent via fd23::3 dev eth1"},
		{"too large to send", nil, with(four, "", 0, 1501), "message too long, mtu 1500", "dropped: larger than the MTU of 1500 on eth1"},
		{"closed TCP port", nil, with(four, linux.TCP, 80, 0), "closed", forwarded4},
		{"closed UDP port", nil, with(four, linux.UDP, 53, 0), "closed", forwarded4},
		{"foreign source", nil, linux.Probe{From: ip("10.9.9.9"), To: four.To}, "cannot assign requested address", forwarded4},
		{"no route", []icon.Action{linux.Delete(via("10.0.0.3/32", "10.2.3.3"))}, four, "network is unreachable from 10.1.2.2", "dropped: no-route"},
		{"no IPv6 route", []icon.Action{linux.Delete(via("fd00::3/128", "fd23::3"))}, six, "network is unreachable from fd12::2", "dropped: no-route"},
		{"no way back", []icon.Action{linux.Delete(via("10.0.0.1/32", "10.1.2.1"))}, four, lost, forwarded4},
		{"link down", []icon.Action{linux.SetLinkUp("eth1", false)}, four, "network is unreachable from 10.1.2.2", "dropped: no-route"},
		{"loop", []icon.Action{linux.Put(via("fd00::3/128", "fd12::1"))}, six, linux.Expired + " from fd00::1", "sent via fd12::1 dev eth2"},
		{"blackhole", []icon.Action{linux.Put(linux.Route{Destination: prefix("10.0.0.3/32"), Type: linux.Blackhole})},
			four, lost, "dropped by route blackhole 10.0.0.3/32"},
		{"policy rule", []icon.Action{linux.Put(linux.Rule{From: prefix("10.0.0.1/32"), Action: "blackhole"})},
			four, lost, "dropped by rule 32765: from 10.0.0.1/32 blackhole"},
		{"forwarding off", []icon.Action{linux.SetSysctl(linux.Forwarding4, 0)}, four, lost, "dropped because of net.ipv4.ip_forward=0"},
		{"IPv6 forwarding off", []icon.Action{linux.SetSysctl(linux.Forwarding6, 0)}, six, lost, "dropped because of net.ipv6.conf.all.forwarding=0"},
		{"reverse path", []icon.Action{linux.SetSysctl(linux.ReversePathFilter.On("eth2"), 1), linux.Put(via("10.0.0.1/32", "10.2.3.3"))},
			four, lost, "dropped because of net.ipv4.conf.eth2.rp_filter=1"},
		{"wrong neighbour", []icon.Action{linux.Put(linux.Neighbour{Link: "eth1", Address: ip("10.2.3.3"), MAC: "02:00:00:00:00:99"})}, four, lost, forwarded4},
		{"small MTU", []icon.Action{linux.SetMTU("eth1", 1400)}, with(four, "", 0, 1500),
			"message too long from 10.1.2.2, mtu 1400", "dropped: larger than the MTU of 1400 on eth1"},
		{"filter", []icon.Action{linux.Put(linux.Block(linux.Forward, prefix("fd00::/60"), anywhere, linux.ICMP, 0))},
			six, lost, "dropped by filter inet tendril forward ip6 saddr fd00::/60 meta l4proto ipv6-icmp drop"},
		{"rejected port", []icon.Action{linux.Put(reject)}, with(four, linux.TCP, 80, 0),
			"connection refused from 10.1.2.2", "dropped by filter inet tendril forward meta l4proto tcp th dport 80 reject"},
		{"another port", []icon.Action{linux.Put(reject)}, with(four, linux.TCP, 81, 0), "closed", forwarded4},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			namespaces, _ := realLine(t)
			for name, l := range map[string]line{"Linux": namespaces, "simulation": simulatedLine(t)} {
				l.a.open()
				for _, p := range []linux.Probe{four, six} {
					check(t, l.a.Check(t.Context(), linux.ReadProbe(p).Action))
				}
				l.a.do(linux.SetSysctl(linux.Forwarding6, 1)) // so that a loop can form
				l.b.do(c.fault...)
				p := c.probe
				if p.Timeout = linux.Duration(10 * time.Second); c.outcome == lost {
					p.Timeout = linux.Duration(200 * time.Millisecond)
				}
				arriving := linux.Packet{From: p.From, To: p.To, In: "eth2", Protocol: p.Protocol, Port: p.Port, Size: p.Size}
				got := []string{outcome(ask(l.a, linux.ReadProbe(p))), ask(l.b.open(), linux.ReadLookup(arriving)).String()}
				equal(t, name, got, c.outcome, c.says)
			}
		})
	}
}

func outcome(r linux.ProbeResult) string {
	switch {
	case r.Closed:
		return "closed"
	case r.Received == r.Sent:
		return "answered"
	case r.Error == "":
		return "lost"
	}
	if r.Reporter.IsValid() {
		r.Error += " from " + r.Reporter.String()
	}
	if r.MTU > 0 {
		r.Error += fmt.Sprint(", mtu ", r.MTU)
	}
	return r.Error
}

func TestProbesOfEveryKindOfSocket(t *testing.T) {
	l, middle := realLine(t)
	l.b.open()
	burst := func(what string, r *router, p linux.Probe) {
		t.Helper()
		check(t, r.Check(t.Context(), linux.ReadProbe(p).Action))
		p.Count, p.Timeout = 20, linux.Duration(10*time.Second)
		if got := ask(r, linux.ReadProbe(p)); got.Received != 20 || len(got.RTTs) != 20 || got.Closed {
			t.Errorf("%s: %s", what, got)
		}
	}
	burst("raw", l.b, linux.Probe{To: ip("10.0.0.3")})
	burst("raw IPv6", l.b, linux.Probe{To: ip("fd00::3")})
	middle.Sysctl("net.ipv4.ping_group_range", "0 0")
	burst("ping socket", l.b, linux.Probe{To: ip("10.0.0.3")})
	burst("IPv6 ping socket", l.b, linux.Probe{To: ip("fd00::3")})

	var listener net.Listener
	check(t, middle.Do(func() (err error) {
		listener, err = net.Listen("tcp", "10.1.2.2:80")
		return err
	}))
	defer listener.Close()
	burst("open port", l.a.open(), linux.Probe{To: ip("10.1.2.2"), Protocol: linux.TCP, Port: 80})
	if link, _ := ask(l.b, linux.ReadState()).Now.Link("eth1"); link.Counters.TxPackets < 80 || link.Counters.RxBytes < 80*84 {
		t.Errorf("after 80 pings, eth1 has counted %+v", link.Counters)
	}
}

func TestARepairedPathTakesLargePacketsAtOnce(t *testing.T) {
	l, _ := realLine(t)
	l.a.open()
	for _, to := range []netip.Addr{ip("10.0.0.3"), ip("fd00::3")} {
		learnt := func() int { return must.Get(l.a.kernel.Lookup(t.Context(), linux.Packet{To: to})).MTU }
		large := linux.ReadProbe(linux.Probe{To: to, Size: 1500, Timeout: linux.Duration(10 * time.Second)})
		l.b.do(linux.SetMTU("eth1", 1400))
		if result := ask(l.a, large); result.MTU != 1400 || learnt() != 1400 {
			t.Fatalf("%s: %s, and the sender has learnt an MTU of %d", to, result, learnt())
		}
		l.b.do(linux.SetMTU("eth1", 1500))
		if check(t, l.a.Check(t.Context(), large.Action)); learnt() != 0 {
			t.Errorf("%s: the sender still believes in an MTU of %d", to, learnt())
		}
	}
}
