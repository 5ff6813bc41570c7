package testnet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"math/bits"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/internal/namespace"
	"github.com/tendril/tendril/testnet/topology"
)

// routers is the hardware of a lab of namespaces. It lives in the holder, and
// is never taken apart: it all goes when the holder does.
type routers struct {
	order
	children *children
	middle   *namespace.Net
	nodes    map[string]*router
	wires    []*wire
	stubs    int
}

type router struct {
	net    *namespace.Net
	daemon *child
	frr    bool
}

// nodesPerCPU is how many daemons run as they would on machines of their own.
const nodesPerCPU = 16

// A new namespace copies the host's IPv4 settings, so those that matter are set.
var routerSysctls = [][2]string{
	{linux.Forwarding4, "1"},
	{linux.ReversePathFilter.On("all"), "0"},
	{linux.ReversePathFilter.On("default"), "0"},
	{"net.ipv4.ping_group_range", "0 0"},
}

// wire makes the namespaces and links.
func (r *routers) wire(progress func(Progress) error) (err error) {
	if r.middle, err = namespace.Current(); err != nil {
		return err
	}
	silence(r.middle)
	for _, n := range r.Plan.Nodes {
		if err := r.addNode(n); err != nil {
			return refusal{err}
		}
	}
	for i, l := range r.Plan.Links {
		if err := r.addWire(i, l); err != nil {
			return refusal{err}
		}
		if err := progress(Progress{"wiring", i + 1, len(r.Plan.Links)}); err != nil {
			return err
		}
	}
	return nil
}

// boot configures each node and starts its daemon. After a line has failed it
// starts no more, but goes on to find the other lines that do.
func (r *routers) boot(ctx context.Context, progress func(Progress) error) error {
	problems, failed := make([]error, len(r.Plan.Nodes)), false
	routed := slices.ContainsFunc(r.Plan.Nodes, func(n topology.Node) bool { return n.FRR != "" })
	for done, i := range bootOrder(len(r.Plan.Nodes)) {
		n := r.Plan.Nodes[i]
		if err := r.finishNode(n); err != nil {
			return fmt.Errorf("%s: %w", n.Name, err)
		}
		problems[i] = r.withKernel(n.Name, func(kernel linux.Kernel) (err error) {
			for _, c := range n.Setup {
				err = errors.Join(err, r.setUp(ctx, n.Name, kernel, c))
			}
			return err
		})
		if failed = failed || problems[i] != nil; !failed && !n.Bridge {
			var err error
			if n.FRR != "" {
				err = r.startFRR(ctx, n)
			} else if !routed {
				err = r.start(ctx, n.Name)
			}
			if err != nil {
				return fmt.Errorf("start %s: %w", n.Name, err)
			}
		}
		if err := progress(Progress{"starting", done + 1, len(r.Plan.Nodes)}); err != nil {
			return err
		}
	}
	if failed || !routed {
		return errors.Join(problems...)
	}
	err := r.awaitRoutes(ctx)
	for _, name := range r.Plan.Routers() {
		if err == nil {
			err = r.start(ctx, name)
		}
	}
	return err
}

// bootOrder takes every other node, then every other of the rest, and so on.
// Were a chain started from one end, each node's route would travel all of it
// alone; this way short chains merge, and their routes travel together.
func bootOrder(nodes int) []int {
	order := make([]int, nodes)
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return bits.TrailingZeros(uint(a)) - bits.TrailingZeros(uint(b)) })
	return order
}

// silence keeps a namespace that only carries frames from sending any.
func silence(n *namespace.Net) {
	_ = n.Sysctl(linux.DisableIPv6.On("default"), "1") // absent from a kernel without IPv6
}

func (r *routers) addNode(n topology.Node) error {
	ns, err := namespace.New()
	if err != nil {
		return err
	}
	r.nodes[n.Name] = &router{net: ns}
	if n.Bridge {
		silence(ns)
		return nil
	}
	for _, s := range routerSysctls {
		if err := ns.Sysctl(s[0], s[1]); err != nil {
			return err
		}
	}
	_ = ns.Sysctl(linux.Forwarding6, "1") // absent from a kernel without IPv6
	return nil
}

func (r *routers) addWire(i int, l topology.Link) (err error) {
	w := &wire{middle: r.middle, mtu: cmp.Or(l.MTU, topology.DefaultMTU)}
	for side, end := range []topology.Endpoint{l.A, l.B} {
		if w.taps[side], err = plug(r.middle, fmt.Sprintf("tap%d.%d", i, side), r.nodes[end.Node].net, end, w.mtu); err != nil {
			return err
		}
	}
	r.wires = append(r.wires, w)
	return w.splice()
}

func (r *routers) finishNode(n topology.Node) error {
	ns := r.nodes[n.Name].net
	for _, stub := range n.Stubs {
		if _, err := plug(r.middle, fmt.Sprint("stub", r.stubs), ns, stub, topology.DefaultMTU); err != nil {
			return err
		}
		r.stubs++
	}
	if n.Bridge {
		return bridge(ns, r.Plan.Ends(n.Name))
	}
	return r.followLinks(n.Name)
}

func bridge(ns *namespace.Net, ports []topology.Endpoint) error {
	attrs := netlink.NewLinkAttrs()
	attrs.Name = "lab=bridge" // no port can have this name
	br := &netlink.Bridge{LinkAttrs: attrs, MulticastSnooping: new(false)}
	if err := ns.Netlink.LinkAdd(br); err != nil {
		return fmt.Errorf("make a bridge: %w", err)
	}
	for _, end := range ports {
		port, err := ns.Netlink.LinkByName(end.Interface)
		if err == nil {
			err = ns.Netlink.LinkSetMaster(port, br)
		}
		if err != nil {
			return err
		}
	}
	return ns.Netlink.LinkSetUp(br)
}

// followLinks tells a node's wires whenever it raises or lowers an interface.
func (r *routers) followLinks(node string) error {
	ends := map[int]func(down bool) error{}
	for i, l := range r.Plan.Links {
		for side, end := range []topology.Endpoint{l.A, l.B} {
			if w := r.wires[i]; end.Node == node {
				ends[w.taps[side].Attrs().ParentIndex] = func(down bool) error { return w.endChanged(side, down) }
			}
		}
	}
	updates := make(chan netlink.LinkUpdate)
	if err := netlink.LinkSubscribeAt(netns.NsHandle(r.nodes[node].net.FD()), updates, nil); err != nil {
		return err
	}
	go func() {
		for u := range updates {
			// A bridge in the node also reports on its ports, under another family.
			if changed := ends[int(u.Index)]; changed != nil && u.Family == unix.AF_UNSPEC {
				if err := changed(u.Header.Type == unix.RTM_DELLINK || u.Flags&unix.IFF_UP == 0); err != nil {
					log.Printf("%s: %s: %v", node, u.Attrs().Name, err)
				}
			}
		}
	}()
	return nil
}

// setUp runs a line from a file with the real ip, if it is installed.
func (r *routers) setUp(ctx context.Context, node string, kernel linux.Kernel, c topology.Command) error {
	if c.Args[0] == "sysctl" {
		for _, pair := range c.Args[1:] {
			key, value, _ := strings.Cut(pair, "=")
			if err := r.nodes[node].net.Sysctl(key, value); err != nil {
				return commandError(c, err)
			}
		}
		return nil
	}
	if c.Source == "" {
		// A generated lab has thousands of these, so the kernel alone checks them.
		if _, added := actionsOf(c.Args); added != nil && kernel.Change(ctx, linux.Change{After: added}) == nil {
			return nil
		}
		return configure(c, doOn(ctx, kernel))
	}
	ip := program{Args: c.Args, Env: r.environment(node, os.Environ()), Dir: "/"}
	output, err := r.children.output(r.nodes[node].net, node, ip)
	if errors.Is(err, exec.ErrNotFound) {
		return configure(c, doOn(ctx, kernel))
	}
	if err != nil {
		return commandError(c, fmt.Errorf("on %s: %s", node, cmp.Or(firstLine(output), err.Error())))
	}
	return nil
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return line
}

// environment adds to env what makes `tendril` mean this binary, this node and this lab.
func (r *routers) environment(node string, env []string) []string {
	// A user's PATH often lacks ip and tc, which are now theirs to use.
	path := filepath.Join(r.Dir, binDir) + ":" + cmp.Or(getenv(env, "PATH"), "/usr/bin:/bin") + ":/usr/sbin:/sbin"
	own := []string{"PATH=" + path, "TENDRIL_STATE_DIR=" + stateDir(r.Dir, node), "TENDRIL_LAB=" + r.Dir}
	return append(slices.DeleteFunc(slices.Clone(env), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return getenv(own, name) != ""
	}), own...)
}

func (r *routers) withKernel(node string, f func(linux.Kernel) error) error {
	var kernel *linux.Netlink
	err := r.nodes[node].net.Do(func() (err error) {
		kernel, err = linux.OpenNetlink()
		return err
	})
	if err != nil {
		return err
	}
	defer kernel.Close()
	return f(kernel)
}

func (r *routers) impair(link int, c Condition) error { return r.wires[link].set(c) }

func (r *routers) noCarrier(link int) bool { return r.wires[link].noCarrier() }

func (r *routers) start(_ context.Context, node string) (err error) {
	args := []string{"tendril", "run", "--state-dir", stateDir(r.Dir, node)}
	for _, end := range r.Plan.Ends(node) {
		args = append(args, "--interface", end.Interface)
	}
	if file := cmp.Or(r.Configs[node], r.Configs[""]); file != "" {
		args = append(args, "--config", file)
	}
	output, err := os.OpenFile(logFile(r.Dir, node), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer output.Close()
	daemon := program{Args: args, Env: r.environment(node, os.Environ()), Dir: "/"}
	if daemon.Crowded = len(r.Plan.Nodes) > nodesPerCPU*runtime.NumCPU(); daemon.Crowded {
		daemon.Env = append(daemon.Env, "GOMAXPROCS=1") // one set earlier wins
	}
	r.nodes[node].daemon, err = r.children.start(r.nodes[node].net, node, daemon, os.Stdin.Fd(), output.Fd(), output.Fd())
	return err
}

func (r *routers) kill(node string) error {
	if daemon := r.nodes[node].daemon; daemon != nil {
		daemon.signal(unix.SIGKILL)
		<-daemon.done
	}
	return nil
}

func (r *routers) stopped(node string) string {
	daemon := r.nodes[node].daemon
	if daemon == nil {
		return "not started"
	}
	select {
	case <-daemon.done:
	default:
		return ""
	}
	if daemon.status.Signaled() {
		return daemon.status.Signal().String()
	}
	output, _ := os.ReadFile(logFile(r.Dir, node)) // the exit code alone will do
	lines := strings.Split(strings.TrimSpace(string(output)), "\n")
	return fmt.Sprintf("exit code %d: %s", daemon.exitCode(), strings.Join(lines[max(0, len(lines)-5):], "\n"))
}
