package linux_test

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/namespace/nstest"
)

// script runs a program on a file of commands.
func script(t testing.TB, n *nstest.Net, program, flag, text string) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "script")
	check(t, os.WriteFile(file, []byte(text), 0o600))
	n.Run(program, flag, file)
}

// shown is the router as its own tools print it.
func shown(n *nstest.Net) (lines []string) {
	passing := regexp.MustCompile(`"linkdown",?|packets \d+ bytes \d+|refcnt \d+`) // carrier returns a moment after the link
	for _, command := range []string{"ip -j -d -4 route show table all", "ip -j -d -6 route show table all", "ip -j rule", "ip -j -6 rule",
		"ip -o address show scope global", "ip neigh show nud permanent", "nft list ruleset", "tc qdisc"} {
		args := strings.Fields(command)
		output := strings.ReplaceAll(passing.ReplaceAllString(n.Run(args[0], args[1:]...), ""), "},{\"type", "}\n{\"type")
		part := strings.Split(strings.NewReplacer("[{\"type", "{\"type", "}]\n", "}\n").Replace(output), "\n")
		if args[0] == "ip" && !strings.HasSuffix(command, "rule") {
			part = slices.DeleteFunc(part, func(l string) bool { return strings.Contains(l, `"dst":"fe80:`) || strings.Contains(l, "ff00::") })
			slices.Sort(part)
		}
		lines = append(lines, part...)
	}
	return lines
}

const unusual = `
address add 10.2.3.9/24 dev eth1 label eth1:old
address add 10.7.0.1/24 brd + dev eth1 metric 70
address add 10.6.0.1 peer 10.6.0.2/32 dev eth1
address add fd77::1/64 dev eth1 nodad noprefixroute
route add 10.20.0.0/16 via 10.2.3.3 metric 7 proto static src 10.2.3.2 table 1000
route add 10.21.0.0/16 via 10.99.0.1 dev eth1 onlink proto 99
route add 10.22.0.0/16 dev eth1 scope global
route add 10.23.0.0/16 via 10.2.3.3 mtu lock 1300 advmss 1200 initcwnd 20 congctl reno realm 5
route add 10.24.0.0/16 tos 0x10 via 10.2.3.3
route add 10.25.0.0/16 nexthop via 10.2.3.3 weight 2 nexthop via 10.98.0.1 dev eth1 onlink weight 5
route add 10.26.0.0/16 via inet6 fe80::9 dev eth1
route add 10.27.0.0/16 via 10.2.3.3
route append 10.27.0.0/16 via 10.2.3.4
route add local 10.28.0.0/16 dev eth1 table 7
route add unreachable 10.29.0.0/16 metric 3
route add throw 10.30.0.0/16 table 7
route add fd20::/64 via fe80::9 dev eth1 pref high metric 5 src fd23::2 mtu 1400
route add fd21::/64 from fd99::/64 via fd23::3 table 9
route add fd22::/64 nexthop via fd23::3 weight 4 nexthop via fd23::4
route add blackhole fd24::/64
rule add pref 10 not from 10.5.0.0/16 to 10.6.0.0/16 iif eth1 fwmark 3/7 lookup 1000
rule add pref 11 ipproto udp sport 5-9 dport 53 prohibit
rule add pref 12 uidrange 0-0 lookup main suppress_prefixlength 0
rule add pref 13 fwmark 9 goto 32766
neigh add 10.2.3.77 lladdr 02:00:00:00:00:77 dev eth1
neigh add fd23::77 lladdr 02:00:00:00:00:77 dev eth1
`

const ruleset = `
table inet guard {
	set bad { type ipv4_addr; flags interval; elements = { 11.0.0.0/8, 12.0.0.1-12.0.0.5 } }
	chain web { tcp dport { 22, 80-90 } counter drop comment "no web"; }
	chain through {
		type filter hook forward priority 5; policy accept;
		ct state established,related accept
		ip saddr 10.0.0.0/24 ip daddr != 10.1.0.0/20 jump web
		iifname "eth*" oifname "eth1" udp dport 1000-2000 udp sport != 5-9 reject
		ip saddr @bad icmp type echo-request drop
		ip6 daddr fd00::/64 tcp dport > 1024 drop
		meta l4proto { tcp, udp } th dport 53 limit rate 1/second drop
		tcp dport vmap { 7000 : accept, 7001 : drop }
	}
}
table ip old { chain in { type filter hook input priority 0; policy drop; iif eth2 ip protocol icmp accept; }; }
`

func TestUndoRestoresWhatTheSystemsOwnToolsShow(t *testing.T) {
	l, n := realLine(t)
	script(t, n, "ip", "-batch", unusual)
	script(t, n, "nft", "-f", ruleset)
	n.Run("tc", strings.Fields("qdisc add dev eth1 root handle 5: tbf rate 1mbit burst 32k latency 50ms")...)
	r, before := l.b.open(), shown(n)

	actions := []icon.Action{linux.SetLinkUp("eth1", false), linux.SetLinkUp("lo", false), linux.SetMTU("eth1", 1000), linux.SetSysctl(linux.DisableIPv6.On("all"), 1),
		linux.Put(linux.Block(linux.Input, prefix("10.8.0.0/13"), netip.Prefix{}, linux.UDP, 53)),
		linux.Put(linux.Chain{ChainName: linux.ChainName{Family: "ip", Table: "old", Chain: "in"}, Hook: linux.Input})}
	for _, o := range r.snapshot().Objects(linux.KindAddress, linux.KindRoute, linux.KindRule, linux.KindNeighbour, linux.KindFilter, linux.KindQdisc) {
		if d, err := r.Diff(t.Context(), linux.Delete(o)); err == nil && len(d.Changes) > 0 { // not the kernel's own
			actions = append(actions, linux.Delete(o))
		}
	}
	if len(actions) < 50 {
		t.Fatalf("only %d actions to try", len(actions))
	}
	for _, a := range actions {
		d := r.apply(a)
		if len(d.Changes) == 0 {
			t.Fatalf("%s %s changes nothing", a.Op, a.Params)
		}
		r.undo(d)
		if after := shown(n); !slices.Equal(before, after) {
			gone := slices.DeleteFunc(slices.Clone(before), func(l string) bool { return slices.Contains(after, l) })
			added := slices.DeleteFunc(after, func(l string) bool { return slices.Contains(before, l) })
			t.Fatalf("after undoing %q\ngone: %s\nnew:  %s", objects(d), gone, added)
		}
	}
}

func TestWhatCannotComeBackIsMarkedIrreversible(t *testing.T) {
	l, n := realLine(t)
	var ports []string
	for i := range 600 {
		ports = append(ports, fmt.Sprint(2*i+2))
	}
	script(t, n, "nft", "-f", "table inet t { chain c { tcp dport { "+strings.Join(ports, ",")+" } drop; }; }\n")
	script(t, n, "tc", "-batch", "qdisc add dev eth1 root handle 1: htb\nclass add dev eth1 parent 1: classid 1:1 htb rate 1mbit\n")
	script(t, n, "ip", "-batch", "route add 10.9.0.0/16 nexthop via 10.2.3.3 nexthop via 10.1.2.1\nlink set eth2 down\n")
	r := l.b.open()
	now := r.snapshot()
	for _, o := range []linux.Object{now.Filters[0], now.Qdiscs[0], now.Find("route 10.9.0.0/16")} {
		if !must.Get(r.Diff(t.Context(), linux.Delete(o))).Impact.Irreversible {
			t.Errorf("deleting %s passes as reversible", o)
		}
	}
}

func TestLookupNamesTheFilterThatDrops(t *testing.T) {
	l, n := realLine(t)
	script(t, n, "nft", "-f", ruleset)
	l.b.open()
	const passes = "sent via 10.2.3.3 dev eth1"
	for _, c := range []struct {
		from, to string
		packet   linux.Packet
		want     string
	}{
		{"10.0.0.1", "10.0.0.3", linux.Packet{Protocol: linux.TCP, Port: 85}, "dropped by filter inet guard web meta l4proto tcp th dport { 22, 80-90 } drop"},
		{"10.0.0.1", "10.0.0.3", linux.Packet{Protocol: linux.TCP, Port: 91}, passes},
		{"10.0.0.1", "10.0.0.3", linux.Packet{Protocol: linux.TCP, Port: 22, Reply: true}, passes},
		{"10.0.0.1", "10.0.0.3", linux.Packet{Protocol: linux.UDP, Port: 2000, SourcePort: 10},
			"dropped by filter inet guard through iifname eth* oifname eth1 meta l4proto udp th dport 1000-2000 th sport != 5-9 reject"},
		{"10.0.0.1", "10.0.0.3", linux.Packet{Protocol: linux.UDP, Port: 2000, SourcePort: 9}, passes},
		{"12.0.0.5", "10.0.0.3", linux.Packet{},
			"dropped by filter inet guard through ip saddr { 11.0.0.0/8, 12.0.0.1-12.0.0.5 } meta l4proto icmp icmp type echo-request drop"},
		{"12.0.0.6", "10.0.0.3", linux.Packet{}, passes},
		{"fd00::1", "fd00::3", linux.Packet{Protocol: linux.TCP, Port: 1025},
			"dropped by filter inet guard through ip6 daddr fd00::/64 meta l4proto tcp th dport != 0-1024 drop"},
		{"10.0.0.1", "10.1.2.2", linux.Packet{}, "delivered here"},
		{"10.0.0.1", "10.1.2.2", linux.Packet{Protocol: linux.TCP, Port: 22}, "dropped by chain ip old in type filter hook input priority 0 policy drop"},
	} {
		c.packet.From, c.packet.To, c.packet.In = ip(c.from), ip(c.to), "eth2"
		if got := ask(l.b, linux.ReadLookup(c.packet)).String(); got != c.want {
			t.Errorf("%+v is\n%s, want\n%s", c.packet, got, c.want)
		}
	}
	d := ask(l.b, linux.ReadLookup(linux.Packet{From: ip("10.0.0.1"), To: ip("10.0.0.3"), In: "eth2", Protocol: linux.UDP, Port: 53}))
	if d.Drop != "" || len(d.Suspects) != 1 || d.Suspects[0].Unknown[0] != "limit" {
		t.Errorf("a rate-limited packet is %s, with the suspects %v", d, d.Suspects)
	}
}

func TestOpaqueBytesCannotOverrideTheTextOfADiff(t *testing.T) {
	l, _ := realLine(t)
	r := l.b.open()
	drop := linux.Block(linux.Forward, netip.Prefix{}, netip.Prefix{}, "", 0)
	r.do(linux.Put(drop))
	harmless := r.snapshot().Filters[0]
	r.do(linux.Delete(drop))
	harmless.Verdict = "accept" // its Raw still drops
	elsewhere := via("10.50.0.0/16", "10.2.3.3")
	elsewhere.Extra = []byte{8, 0, unix.RTA_DST, 0, 10, 60, 0, 0}
	for _, o := range []linux.Object{harmless, elsewhere} {
		err := r.Apply(t.Context(), must.Get(r.Diff(t.Context(), linux.Put(o))))
		if err == nil || !strings.Contains(err.Error(), "not what was asked") {
			t.Errorf("%s: %v", o, err)
		}
	}
	equal(t, "drift", texts(ask(r, linux.ReadState()).Drift))
}

func TestWithoutPrivilegeItReadsAndSaysWhatAChangeNeeds(t *testing.T) {
	_, n := realLine(t)
	// Capabilities belong to a thread, and this one ends with the test.
	runtime.LockOSThread()
	check(t, unix.Setns(n.FD(), unix.CLONE_NEWNET))
	check(t, unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &new([2]unix.CapUserData)[0]))
	kernel := must.Get(linux.OpenNetlink())
	defer kernel.Close()
	r := (&router{t: t, kernel: kernel}).open()
	equal(t, "lookup", []string{ask(r, linux.ReadLookup(linux.Packet{To: ip("10.0.0.3")})).String()}, "sent via 10.2.3.3 dev eth1")
	if _, ok := ask(r, linux.ReadState()).Now.Owner(ip("10.1.2.2")); !ok {
		t.Error("the state lacks an address")
	}
	err := r.Apply(t.Context(), must.Get(r.Diff(t.Context(), linux.SetMTU("eth1", 1400))))
	if err == nil || !strings.Contains(err.Error(), "CAP_NET_ADMIN") {
		t.Errorf("a change: %v", err)
	}
	if _, err := r.Read(t.Context(), linux.ReadProbe(linux.Probe{To: ip("10.0.0.3")}).Action); err == nil || !strings.Contains(err.Error(), "CAP_NET_RAW") {
		t.Errorf("a ping: %v", err)
	}
}

func hostRoute(i int) linux.Route {
	return linux.Route{Destination: netip.PrefixFrom(netip.AddrFrom4([4]byte{20, byte(i >> 16), byte(i >> 8), byte(i)}), 32), Via: ip("10.2.3.3"), Link: "eth1"}
}

func (r *router) addRoutes(count int) {
	for i := range count {
		check(r.t, r.kernel.Change(r.t.Context(), linux.Change{After: hostRoute(i)}))
	}
}

// This many events overflow the socket, and a link that goes down sends none for its IPv4 routes.
func TestNoChangeIsMissedWhenEventsAreLost(t *testing.T) {
	const routes = 25_000
	l, _ := realLine(t)
	r := l.b.open()
	r.addRoutes(routes)
	if drift := must.Get(r.Drift(t.Context())); len(drift) != routes {
		t.Fatalf("%d changes, want %d", len(drift), routes)
	}
	if all := ask(r, linux.ReadState()); !all.Truncated || len(all.Now.Routes) > 2*linux.MaxListed {
		t.Errorf("the whole state has %d routes and is not marked as cut", len(all.Now.Routes))
	} else if key := hostRoute(linux.MaxListed / 2).Key(); all.Now.Find(key) == nil {
		t.Errorf("the whole state lacks %s, which is among the first", key)
	}
	last := hostRoute(routes - 1)
	part := ask(r, linux.ReadState(last.Destination.Addr()))
	equal(t, "drift toward one address", texts(part.Drift), fmt.Sprint("route added: ", last))
	if _, err := r.Diff(t.Context(), linux.SetLinkUp("eth1", false)); err == nil || !strings.Contains(err.Error(), "at most 10000") {
		t.Errorf("a change too large to undo: %v", err)
	}
	r.do(linux.SetLinkUp("eth1", false))
	equal(t, "drift", slices.Sorted(slices.Values(texts(must.Get(r.Drift(t.Context()))))),
		"address removed: fd23::2/64 dev eth1",
		"link changed: eth1 down mtu 1500 (was eth1 up mtu 1500)",
		"route removed: 10.0.0.3/32 via 10.2.3.3 dev eth1",
		"route removed: 10.2.3.0/24 dev eth1 proto kernel scope link src 10.2.3.2",
		"route removed: fd00::3/128 via fd23::3 dev eth1",
		"route removed: fd23::/64 dev eth1 proto kernel metric 256")
}

func (r *router) learnRoutes(count int) {
	for i := range count {
		route := hostRoute(i)
		route.Origin = "bgp"
		check(r.t, r.kernel.Change(r.t.Context(), linux.Change{After: route}))
	}
}

func TestALinkWithADaemonsTableIsShutAndBroughtBack(t *testing.T) {
	const routes = 12_000
	l, _ := realLine(t)
	l.b.learnRoutes(routes)
	r := l.b.open()
	d := r.apply(linux.SetLinkUp("eth1", false))
	for _, named := range [][]netip.Prefix{d.Impact.Prefixes, d.Impact.Stranded} {
		for _, i := range []int{0, routes / 3, routes - 1} {
			if len(named) > 10_000 || !slices.ContainsFunc(named, hostRoute(i).Destination.Overlaps) {
				t.Fatalf("the impact has %d prefixes, and must cover %s with at most 10000", len(named), hostRoute(i))
			}
		}
		if slices.ContainsFunc(named, hostRoute(routes+2).Destination.Overlaps) {
			t.Error("the impact is wider than it need be")
		}
	}
	r.undo(d)
	equal(t, "what is not back", texts(slices.DeleteFunc(must.Get(r.Drift(t.Context())), linux.Change.Learnt)))
}

// BenchmarkShutLink does what the gate does: a review, a second look, the step and its undo.
func BenchmarkShutLink(b *testing.B) {
	l, _ := realLine(b)
	r, shut := l.b.open(), linux.SetLinkUp("eth1", false)
	for b.Loop() {
		b.StopTimer()
		r.learnRoutes(100_000)
		ask(r, linux.ReadInterfaces())
		b.StartTimer()
		for range 2 {
			must.Get(r.Preview(b.Context(), []icon.Action{shut}))
		}
		r.undo(r.apply(shut))
	}
}

func BenchmarkLargeTable(b *testing.B) {
	l, _ := realLine(b)
	r := l.b
	r.addRoutes(100_000)
	b.Run("first start", func(b *testing.B) {
		for b.Loop() {
			(&router{t: b, kernel: r.kernel}).open()
		}
	})
	r.open()
	for name, work := range map[string]func(){
		"restart":              func() { r.open() },
		"apply and undo route": func() { r.undo(r.apply(linux.AddRoute(via("30.0.0.0/8", "10.2.3.3")))) },
		"apply and undo link":  func() { r.undo(r.apply(linux.SetMTU("eth2", 1400))) },
		"read toward":          func() { ask(r, linux.ReadState(ip("20.0.0.9"))) },
		"read interfaces":      func() { must.Get(r.Read(b.Context(), linux.ReadInterfaces().Action)) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				work()
			}
		})
	}
}
