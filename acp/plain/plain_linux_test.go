package plain_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tendril/tendril/acp/plain"
	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/grasp/wire"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/namespace/nstest"
	"github.com/tendril/tendril/rendezvous"
)

func TestMain(m *testing.M) { nstest.Main(m) }

func ExampleOpen() {
	network, err := plain.Open("no-such-link")
	if err != nil {
		fmt.Println(err)
		return
	}
	defer network.Close()
	fmt.Println(grasp.New(network, grasp.Options{}).Run(context.Background()))
	// Output: plain GRASP on "no-such-link": there is no such interface; `ip link` lists them
}

var ex1 = grasp.Objective{Name: "EX1", DiscoveryTimeout: 30 * time.Second}

func eventually(t *testing.T, what string, ok func() bool) {
	t.Helper()
	for start := time.Now(); !ok(); time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > 30*time.Second {
			t.Fatalf("%s did not happen", what)
		}
	}
}

// start runs an engine in the test's own namespace, once its links have addresses.
func start(t *testing.T, interfaces ...string) (*grasp.Engine, *plain.Network) {
	network, err := plain.Open(interfaces...)
	must.Do(err)
	engine := grasp.New(network, grasp.Options{})
	var running sync.WaitGroup
	running.Go(func() { _ = engine.Run(t.Context()) })
	t.Cleanup(func() {
		running.Wait()
		network.Close()
	})
	for l := range interfaces {
		eventually(t, "a link-local address", func() bool { return network.LinkLocalAddr(grasp.Link(l + 1)).IsValid() })
	}
	return engine, network
}

func self(t *testing.T) *nstest.Net {
	here := nstest.Self(t)
	here.Sysctl("net.ipv6.conf.default.accept_dad", "0")
	return here
}

func serve(e *grasp.Engine, s grasp.Service) {
	s.Objective, s.Synchronize = ex1, grasp.Constant("hello")
	must.Get(e.Register(s))
}

func TestTwoInstancesOnOneInterface(t *testing.T) {
	here, there := self(t), nstest.New(t)
	nstest.Veth(here, "eth0", there, "eth0")
	first, _ := start(t, "eth0")
	second, _ := start(t, "eth0")
	if first.Addr().Port() != wire.Port || second.Addr().Port() == wire.Port {
		t.Fatalf("they listen at %v and %v", first.Addr(), second.Addr())
	}
	serve(first, grasp.Service{})
	for _, e := range []*grasp.Engine{first, second} {
		_, err := e.Synchronize(t.Context(), ex1, grasp.Locator{})
		must.Do(err)
	}
	must.Do(second.Flood(0, grasp.Announcement{Objective: ex1}))
	eventually(t, "the flood", func() bool { return len(first.Floods(ex1.Name)) == 1 })
}

func TestChannelOverLinkLocalAddresses(t *testing.T) {
	here := self(t)
	nstest.Veth(here, "left", here, "right")
	left, _ := start(t, "left")
	right, _ := start(t, "right")
	if _, err := rendezvous.Listen(right, rendezvous.Objective{Name: rendezvous.Own + "rpc"}); err == nil {
		t.Error("one of a node's own objectives is offered with no security")
	}
	echo := rendezvous.Objective{Name: "example.org:echo", DiscoveryTimeout: 30 * time.Second}
	listener, err := rendezvous.Listen(right, echo)
	must.Do(err)
	go func() {
		if conn, err := listener.Net().Accept(); err == nil {
			_, _ = io.Copy(conn, conn)
			conn.Close()
		}
	}()
	channel, err := rendezvous.Dial(t.Context(), left, echo)
	must.Do(err)
	defer channel.Close()
	for size := range 1000 { // in lockstep, which makes the streams poll
		item, reply := bytes.Repeat([]byte{byte(size)}, size*size%5000), []byte(nil)
		must.Do(errors.Join(channel.Send(t.Context(), item), channel.Receive(t.Context(), &reply)))
		if !bytes.Equal(reply, item) {
			t.Fatalf("echo %d differs", size)
		}
	}
	must.Do(errors.Join(channel.Send(t.Context(), 0), channel.CloseWrite(), channel.Receive(t.Context(), new(int))))
	if err := channel.Receive(t.Context(), new(any)); !errors.Is(err, io.EOF) {
		t.Errorf("ended with %v", err)
	}
}

func TestLocatorIsTheBestAddressOnTheLink(t *testing.T) {
	here, there := self(t), nstest.New(t)
	nstest.Veth(here, "eth0", there, "eth0")
	nstest.Veth(here, "eth1", there, "eth1")
	_, network := start(t, "eth0", "eth1")
	want := func(addr string) {
		t.Helper()
		eventually(t, "the choice of "+addr, func() bool { return strings.Contains(network.LinkAddr(2).String(), addr) })
	}
	want("%eth1")
	here.Address("eth1", "192.0.2.1/24")
	want("192.0.2.1")
	here.Address("eth0", "fd00::1/64")
	want("fd00::1")
	here.Address("eth1", "fd00:1::1/64")
	want("fd00:1::1")
}

func TestOnlyNamedInterfacesAreUsed(t *testing.T) {
	here, named, other := self(t), nstest.New(t), nstest.New(t)
	for i, there := range []*nstest.Net{named, other} {
		name := fmt.Sprint("eth", i)
		nstest.Veth(here, name, there, "eth0")
		here.Address(name, fmt.Sprintf("fd00:%d::1/64", i+1))
		there.Address("eth0", fmt.Sprintf("fd00:%d::2/64", i+1))
	}
	engine, network := start(t, "eth0")

	connect := func(from *nstest.Net, addr string) error {
		return from.Do(func() error {
			conn, err := net.DialTimeout("tcp", addr, 2*time.Second)
			if err == nil {
				conn.Close()
			}
			return err
		})
	}
	eventually(t, "a connection", func() bool { return connect(named, "[fd00:1::1]:7017") == nil })
	other.Run("ip", "route", "add", "fd00:1::/64", "via", "fd00:2::1")
	for _, addr := range []string{"[fd00:2::1]:7017", "[fd00:1::1]:7017"} {
		if connect(other, addr) == nil {
			t.Errorf("%s can be reached through an interface that was not named", addr)
		}
	}

	for _, to := range []string{"[fd00:2::2]:7017", "[::1]:7017", "[fe80::1%eth1]:7017"} {
		if _, err := network.Dial(t.Context(), netip.MustParseAddrPort(to), grasp.Normal); err == nil || !strings.Contains(err.Error(), "plain GRASP") {
			t.Errorf("dialling %s gave %v", to, err)
		}
	}

	for i, there := range []*nstest.Net{other, named} {
		flood := wire.Message{Type: wire.Flood, Session: uint32(i), Initiator: netip.IPv6Loopback(), Flooded: []wire.Tagged{
			{Objective: wire.Objective{Name: ex1.Name, LoopCount: 1, Value: grasp.Value{byte(i)}}},
		}}
		to := fmt.Sprintf("[fd00:%d::1]:7017", 2-i)
		must.Do(there.Do(func() error {
			conn, err := net.Dial("udp", to)
			if err != nil {
				return err
			}
			defer conn.Close()
			_, err = conn.Write(flood.Append(nil))
			return err
		}))
	}
	for f, err := range engine.Watch(t.Context(), ex1.Name) {
		if must.Do(err); f.Value.String() != "1" {
			t.Error("heard a flood on an interface that was not named")
		}
		break
	}
}

func TestInterfaceThatIsMadeAgain(t *testing.T) {
	here := self(t)
	nstest.Veth(here, "left", here, "right")
	left, _ := start(t, "left")
	right, network := start(t, "right")
	serve(right, grasp.Service{LinkLocal: true})

	link, err := here.Netlink.LinkByName("left")
	must.Do(err)
	must.Do(here.Netlink.LinkDel(link))
	eventually(t, "the loss of the link", func() bool { return len(network.Links()) == 0 })
	nstest.Veth(here, "left", here, "right")
	_, err = left.Synchronize(t.Context(), ex1, grasp.Locator{})
	must.Do(err)
}
