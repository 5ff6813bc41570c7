package acp_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tendril/tendril/acp"
	"github.com/tendril/tendril/acp/media"
	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/namespace/nstest"
)

func TestMain(m *testing.M) { nstest.Main(m) }

// A router is a node on the real kernel, in a namespace of its own.
type router struct {
	*node
	*nstest.Net
	host media.Host
}

var (
	hardened     = media.Host{}
	unprivileged = media.Host{Unprivileged: true}
	bothKinds    = map[string]media.Host{"hardened": hardened, "unprivileged": unprivileged}
)

func (l *lab) router(host media.Host) *router {
	r := &router{node: l.enrol(), Net: nstest.New(l.t), host: host}
	l.startOn(r.node, r, "eth*")
	return r
}

// routers returns a line of routers, in which eth2 leads to the next one's eth1.
func (l *lab) routers(hosts ...media.Host) (line []*router) {
	for i, host := range hosts {
		if line = append(line, l.router(host)); i > 0 {
			nstest.Veth(line[i-1].Net, "eth2", line[i].Net, "eth1")
		}
	}
	l.reach()
	return line
}

func (r *router) Interfaces(match func(string) bool) (list []media.Interface, err error) {
	err = r.Do(func() error { list, err = r.host.Interfaces(match); return err })
	return list, err
}

func (r *router) Watch(ctx context.Context, changed func()) error {
	return r.Do(func() error { return r.host.Watch(ctx, changed) })
}

func (r *router) Open(ifc media.Interface, heard func(netip.AddrPort, []byte)) (port media.Port, err error) {
	err = r.Do(func() error { port, err = r.host.Open(ifc, heard); return err })
	return port, err
}

// sh runs commands that are separated by semicolons.
func (r *router) sh(commands string) {
	for command := range strings.SplitSeq(commands, ";") {
		words := strings.Fields(command)
		r.Run(words[0], words[1:]...)
	}
}

func TestHardenedACPOutlivesTheDataPlane(t *testing.T) {
	l := newLab(t)
	line := l.routers(hardened, hardened, hardened)
	s := l.dial(line[0].node, line[2].node, grasp.Normal)
	for _, r := range line {
		r.sh("ip address flush up; ip route flush table all; ip -6 route flush table all; ip -6 rule add blackhole")
		r.Sysctl("net.ipv6.conf.all.forwarding", "0")
		r.Sysctl("net.ipv6.conf.all.disable_ipv6", "1")
		r.sh("nft add table inet wall")
		for _, hook := range []string{"prerouting", "input", "forward", "output", "postrouting"} {
			r.Run("nft", fmt.Sprintf("add chain inet wall %s { type filter hook %[1]s priority -500; policy drop; }", hook))
		}
	}
	line[1].sh("ip link add br0 type bridge; ip link set eth1 master br0; ip link set br0 up")
	l.echo(s, 1<<20)
	for _, r := range line {
		if r.Links()[0] > 2 || r.Status().Weakness() != "" {
			t.Errorf("%s noticed: %+v", r.name, r.Status())
		}
	}

	// It also starts from nothing on such a router.
	line[1].stop()
	l.startOn(line[1].node, line[1], "eth*")
	l.echo(s, 1<<20)
}

func TestUnprivilegedACPSaysWhatItWillNotSurvive(t *testing.T) {
	l := newLab(t)
	line := l.routers(unprivileged, unprivileged, unprivileged)
	line[1].Sysctl("net.ipv6.conf.all.forwarding", "0")
	line[1].sh("ip -6 route add blackhole default")
	l.echo(l.dial(line[0].node, line[2].node, grasp.Normal), 1<<20)
	line[1].wantFirstTrouble(t, "eth1, eth2", "will not survive", "CAP_NET_RAW")

	line[1].Sysctl("net.ipv6.conf.all.disable_ipv6", "1")
	l.eventually("the channels go", func() bool { return len(line[1].Links()) == 0 })
	line[1].wantFirstTrouble(t, "no IPv6 link-local address")
	line[1].Sysctl("net.ipv6.conf.all.disable_ipv6", "0")
	l.reach()
}

func TestHardenedAndUnprivilegedNodesPeer(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	line := l.routers(hardened, hardened, unprivileged, hardened)
	time.Sleep(1500 * time.Millisecond) // by now the standbys have announced
	l.eventually("there is one channel to each neighbour", func() bool {
		all := line[1].Status().Neighbours
		return len(all) == 2 && all[0].State == acp.Up && all[0].Hardened && all[1].State == acp.Up && !all[1].Hardened
	})
	if weakness := line[1].Status().Weakness(); !strings.HasPrefix(weakness, "on eth2 ") {
		t.Errorf("weakness: %q", weakness)
	}
}

func TestWireThatPassesOnlyIP(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	a, b := l.router(hardened), l.router(hardened)
	middle := bridge(t, a, b)
	middle.sh("nft add table bridge only")
	middle.Run("nft", "add chain bridge only ipv6 { type filter hook forward priority 0; }; add rule bridge only ipv6 ether type != ip6 drop")
	middle.sh("ip link set br0 up")
	l.reach()
	a.wantFirstTrouble(t, "will not survive")

	middle.sh("nft delete table bridge only")
	l.eventually("a hardened channel takes over", func() bool { return a.Status().Weakness() == "" && len(a.Links()) == 1 })
}

// bridge wires each router's eth1 to a bridge that is still down.
func bridge(t *testing.T, routers ...*router) *router {
	middle := &router{Net: nstest.New(t)}
	middle.sh("ip link add br0 type bridge")
	for _, r := range routers {
		nstest.Veth(r.Net, "eth1", middle.Net, r.name)
		middle.sh("ip link set " + r.name + " master br0")
	}
	return middle
}

func TestInterfaceThatFlapsOrIsMadeAgain(t *testing.T) {
	for name, host := range bothKinds {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newLab(t)
			line := l.routers(host, host)
			a, b := line[0], line[1]
			s := l.dial(a.node, b.node, grasp.Normal)
			for _, upset := range []func(){
				func() { a.sh("ip link delete eth2"); nstest.Veth(a.Net, "eth2", b.Net, "eth1") },
				func() { a.sh("ip link set eth2 down; ip link set eth2 up; ip link set eth2 down; ip link set eth2 up") },
				func() { a.sh("ip link set eth2 down; ip link set eth2 name eth7; ip link set eth7 up") },
				func() { b.sh("ip link set eth1 address 02:00:00:00:00:01") },
			} {
				upset()
				l.echo(s, 1000)
				l.eventually("one channel is left", func() bool { return len(a.Links()) == 1 && len(b.Links()) == 1 })
			}
		})
	}
}

func TestBridgeAndItsMemberBothInUse(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	line := l.routers(hardened, hardened)
	// The bridge takes its member's MAC address.
	line[0].sh("ip link add eth9 type bridge; ip link set eth2 master eth9; ip link set eth9 up")
	line[1].sh("ip link add eth9 type bridge; ip link set eth1 master eth9; ip link set eth9 up")
	time.Sleep(2 * time.Second)
	l.reach()
	for _, r := range line {
		// Links are numbered in turn, so channels that displace each other run up the count.
		if links := r.Links(); slices.Max(links) > 12 {
			t.Errorf("%s has links %v", r.name, links)
		}
	}
}

func TestNodeWaitsForItsLinkAndItsAddress(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	a, b := l.router(unprivileged), l.router(unprivileged)
	a.wantFirstTrouble(t, "eth*", "waiting for it to exist")
	waitsFor := func(what string) {
		t.Helper()
		l.eventually("status says "+what, func() bool { return strings.Contains(fmt.Sprint(a.Status().Interfaces), what) })
	}
	nstest.Veth(a.Net, "eth1", b.Net, "eth1")
	a.sh("ip link set eth1 down")
	waitsFor("down")
	a.Sysctl("net.ipv6.conf.eth1.accept_dad", "1")
	a.Sysctl("net.ipv6.conf.eth1.dad_transmits", "2")
	a.sh("ip link set eth1 up")
	waitsFor("duplicate address detection")
	l.reach()
}

func TestSmallMTU(t *testing.T) {
	for name, host := range bothKinds {
		for _, ends := range []string{"1280", "1500", "9500"} {
			t.Run(name+", ends "+ends, func(t *testing.T) {
				t.Parallel()
				l := newLab(t)
				a, b := l.router(host), l.router(host)
				middle := bridge(t, a, b)
				a.sh("ip link set eth1 mtu " + ends)
				b.sh("ip link set eth1 mtu " + ends)
				middle.sh("ip link set r1 mtu 1280; ip link set r2 mtu 1280; ip link set br0 up")
				l.reach()
				l.echo(l.dial(a.node, b.node, grasp.Bulk), 2<<20)
			})
		}
	}
}

func TestDataPlaneIsUntouched(t *testing.T) {
	l := newLab(t)
	a, b := &router{node: l.enrol(), Net: nstest.New(t)}, &router{node: l.enrol(), Net: nstest.New(t)}
	nstest.Veth(a.Net, "eth1", b.Net, "eth1")
	a.Address("eth1", "10.0.0.1/24")
	b.Address("eth1", "10.0.0.2/24")
	configuration := func() string {
		return a.Run("ip", "-details", "-4", "address") + a.Run("ip", "route", "show", "table", "all", "root", "0.0.0.0/0")
	}
	l.eventually("the link is up", func() bool { return strings.Contains(configuration(), "state UP") })
	before := configuration()
	l.startOn(a.node, a, "eth1")
	l.startOn(b.node, b, "eth1")

	var here, there net.Conn
	if err := errors.Join(
		a.Do(func() (err error) { here, err = net.DialUDP("udp", udp("10.0.0.1:9"), udp("10.0.0.2:9")); return err }),
		b.Do(func() (err error) { there, err = net.DialUDP("udp", udp("10.0.0.2:9"), udp("10.0.0.1:9")); return err }),
	); err != nil {
		t.Fatal(err)
	}
	defer here.Close()
	defer there.Close()
	_ = there.SetDeadline(time.Now().Add(30 * time.Second))
	s := l.dial(a.node, b.node, grasp.Bulk)
	for i := range byte(20) {
		must.Get(here.Write([]byte{i}))
		l.echo(s, 100_000)
		if got := make([]byte, 2); must.Get(there.Read(got)) != 1 || got[0] != i {
			t.Fatalf("datagram %d arrived as %v", i, got)
		}
	}
	if after := configuration(); after != before {
		t.Errorf("the configuration went from\n%s\nto\n%s", before, after)
	}
}

func udp(addr string) *net.UDPAddr { return net.UDPAddrFromAddrPort(netip.MustParseAddrPort(addr)) }

func TestBusyCPUDoesNotMakeLinksFlap(t *testing.T) {
	l := newLab(t)
	line := l.routers(hardened, hardened, hardened)
	for _, r := range line {
		l.eventually("routing has settled", func() bool {
			select {
			case <-r.Changed():
				return false
			case <-time.After(200 * time.Millisecond):
				return true
			}
		})
	}
	busy, stop := context.WithCancel(t.Context())
	var hogs sync.WaitGroup
	defer hogs.Wait()
	defer stop()
	for range 20 * runtime.GOMAXPROCS(0) {
		hogs.Go(func() {
			for busy.Err() == nil { //nolint:revive // spinning is the point
			}
		})
	}
	wantSteady(t, 3*time.Second, line[0].node, line[1].node, line[2].node)
}

func TestStoppedNodeLeavesNoGoroutines(t *testing.T) {
	l := newLab(t)
	line := l.routers(hardened, unprivileged)
	l.echo(l.dial(line[0].node, line[1].node, grasp.Normal), 1000)
	line[0].stop()
	line[1].stop()
	l.eventually("they have all ended", func() bool {
		stacks := make([]byte, 1<<20)
		all := string(stacks[:runtime.Stack(stacks, true)])
		return !slices.ContainsFunc([]string{"quic-go", "tendril/acp.", "tendril/acp/media."}, func(s string) bool { return strings.Contains(all, s) })
	})
}
