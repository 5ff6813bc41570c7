package namespace

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

const threadNamespace = "/proc/thread-self/ns/net"

// Net is one network namespace. Its methods are safe for concurrent use.
type Net struct {
	// Netlink reads and changes the namespace from any goroutine.
	Netlink *netlink.Handle

	fd netns.NsHandle
}

// New makes a namespace whose loopback is up and whose IPv6 addresses are
// usable at once, with no duplicate address detection.
func New() (*Net, error) {
	var n *Net
	err := visit(func() error { return unix.Unshare(unix.CLONE_NEWNET) }, func() (err error) {
		n, err = Current()
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("make a network namespace: %w", err)
	}
	if err := n.Up("lo"); err != nil {
		n.Close()
		return nil, err
	}
	// The setting is absent from a kernel without IPv6, which needs none.
	_ = n.Sysctl("net.ipv6.conf.default.accept_dad", "0")
	return n, nil
}

// Current returns the namespace of the calling thread.
func Current() (*Net, error) {
	fd, err := netns.GetFromPath(threadNamespace)
	if err != nil {
		return nil, err
	}
	handle, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		_ = fd.Close()
		return nil, err
	}
	return &Net{Netlink: handle, fd: fd}, nil
}

// Close lets go of the namespace. The kernel removes it, with its interfaces,
// once no process or socket is left in it.
func (n *Net) Close() {
	n.Netlink.Close()
	_ = n.fd.Close()
}

// FD returns a descriptor of the namespace, valid until Close.
func (n *Net) FD() int { return int(n.fd) }

// Do calls f inside the namespace. Sockets that f opens and commands that it
// starts stay there. Goroutines that it starts are not inside.
func (n *Net) Do(f func() error) error {
	return visit(func() error { return netns.Set(n.fd) }, f)
}

// visit runs f on a thread that enter has moved to another namespace.
func visit(enter, f func() error) error {
	runtime.LockOSThread()
	home, err := netns.GetFromPath(threadNamespace)
	if err != nil {
		runtime.UnlockOSThread()
		return err
	}
	defer home.Close()
	// Entering home first proves that the way back is open.
	if err = netns.Set(home); err == nil {
		err = enter()
	}
	if err != nil {
		runtime.UnlockOSThread()
		return err
	}
	defer func() {
		if err := netns.Set(home); err != nil {
			panic("namespace: a thread cannot return to its own namespace: " + err.Error())
		}
		runtime.UnlockOSThread()
	}()
	return f()
}

// Sysctl sets a net.* kernel parameter. As in sysctl(8), a slash in a dotted
// key stands for a dot in an interface's name.
func (n *Net) Sysctl(key, value string) error {
	path := strings.NewReplacer(".", "/", "/", ".").Replace(key)
	if !strings.HasPrefix(path, "net/") || filepath.Clean(path) != path {
		return fmt.Errorf("sysctl %s: only net.* settings belong to a network namespace", key)
	}
	return n.Do(func() error {
		f, err := os.OpenFile("/proc/sys/"+path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		defer f.Close()
		_, err = f.WriteString(value)
		return err
	})
}

// Up raises an interface.
func (n *Net) Up(name string) error {
	link, err := n.Netlink.LinkByName(name)
	if err == nil {
		err = n.Netlink.LinkSetUp(link)
	}
	if err != nil {
		return fmt.Errorf("raise %s: %w", name, err)
	}
	return nil
}

// End is one end of a veth pair. A zero MTU is 1500, and a nil MAC is random.
type End struct {
	Net  *Net
	Name string
	MTU  int
	MAC  net.HardwareAddr
}

// The kernel holds back carrier events for up to a second if both ends of a
// pair have the same index, so the first ends are numbered from here.
const firstIndex = 10000

var pairs atomic.Int32

// Veth joins two namespaces and raises both ends.
func Veth(a, b End) error {
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.MTU, attrs.HardwareAddr = a.Name, a.MTU, a.MAC
	attrs.Index = firstIndex + int(pairs.Add(1))
	attrs.NumTxQueues, attrs.NumRxQueues = 1, 1
	veth := netlink.NewVeth(attrs)
	veth.PeerName, veth.PeerMTU, veth.PeerHardwareAddr = b.Name, uint32(b.MTU), b.MAC
	veth.PeerNamespace = netlink.NsFd(b.Net.fd)
	if err := a.Net.Netlink.LinkAdd(veth); err != nil {
		return fmt.Errorf("make the veth pair %s, %s: %w", a.Name, b.Name, err)
	}
	if err := a.Net.Up(a.Name); err != nil {
		return err
	}
	return b.Net.Up(b.Name)
}
