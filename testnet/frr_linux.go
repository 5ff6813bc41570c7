package testnet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/internal/unixsocket"
	"github.com/tendril/tendril/internal/wait"
	"github.com/tendril/tendril/testnet/topology"
)

// Where FRR is built to keep its sockets and its configuration.
const frrRun, frrEtc = "/var/run/frr", "/etc/frr"

// frrDir returns the directory that holds every file of a node's FRR, if it runs FRR.
func (r *routers) frrDir(node string) string {
	if !r.nodes[node].frr {
		return ""
	}
	return filepath.Join(stateDir(r.Dir, node), asa.FRRDir)
}

// startFRR starts the daemons that a node's configuration needs, and gives it to them.
func (r *routers) startFRR(ctx context.Context, n topology.Node) error {
	if _, err := os.Stat(frrRun); err != nil {
		return fmt.Errorf("FRR needs %s, over which the lab mounts the node's own; install the package frr, or make that directory", frrRun)
	}
	r.nodes[n.Name].frr = true
	dir := r.frrDir(n.Name)
	err := os.Mkdir(dir, 0o700)
	for name, text := range map[string]string{
		"frr.conf": n.FRR, "vtysh.conf": "service integrated-vtysh-config\n",
		"group": "root:x:0:\nfrrvty:x:0:root\n", // a lab may have no group but root's
	} {
		err = cmp.Or(err, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	p := program{Env: []string{"PATH=/usr/lib/frr:/usr/libexec/frr:/usr/bin", "HOME=" + frrRun}, Dir: "/", frr: dir, confined: true}
	for _, d := range [][2]string{{"zebra", ""}, {"staticd", ""}, {"bgpd", "router bgp"}, {"ospfd", "ip ospf"}, {"ospfd", "router ospf\n"}, {"ospf6d", "ospf6"}} {
		if _, started := os.Stat(filepath.Join(dir, d[0]+".vty")); err == nil && started != nil && strings.Contains(n.FRR, d[1]) {
			p.Args = []string{d[0], "--user=root", "--group=root", "--vty_port=0", "--log=stdout"}
			err = r.startFRRDaemon(ctx, n.Name, p)
		}
	}
	if err != nil {
		return err
	}
	p.Args = []string{"vtysh", "--boot"}
	if output, err := r.children.output(r.nodes[n.Name].net, n.Name, p); err != nil {
		_, complaint, _ := strings.Cut(output, "line ")
		return fmt.Errorf("FRR refuses its configuration: line %s (%w)", firstLine(cmp.Or(complaint, output)), err)
	}
	return nil
}

func (r *routers) startFRRDaemon(ctx context.Context, node string, p program) error {
	output, err := os.Create(filepath.Join(p.frr, p.Args[0]+".log"))
	if err != nil {
		return err
	}
	defer output.Close()
	daemon, err := r.children.start(r.nodes[node].net, node, p, os.Stdin.Fd(), output.Fd(), output.Fd())
	if err != nil {
		return fmt.Errorf("%w; is the package frr installed?", err)
	}
	return poll(ctx, func() (_ int, waiting, err error) {
		select {
		case <-daemon.done:
			text, _ := os.ReadFile(output.Name()) // the exit code alone will do
			err = fmt.Errorf("%s ended with exit code %d: %s", p.Args[0], daemon.exitCode(), firstLine(string(text)))
		default:
			waiting = unixsocket.Probe(ctx, filepath.Join(p.frr, p.Args[0]+".vty"))
		}
		return 0, waiting, err
	})
}

// mountFRR puts a node's directory in the places where FRR's programs look. To
// a confined program all else is read-only, whatever files its configuration names.
func mountFRR(p program) error {
	if p.frr == "" {
		return nil
	}
	bind := func(source, target string) error { return unix.Mount(source, target, "", unix.MS_BIND, "") }
	err := errors.Join(bind(p.frr, frrRun), bind(frrRun, frrEtc))
	if err != nil || !p.confined {
		return err
	}
	err = errors.Join(bind(frrRun, "/var/tmp"), bind(frrRun+"/group", "/etc/group"),
		unix.MountSetattr(unix.AT_FDCWD, "/", unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}))
	for _, own := range []string{frrRun, frrEtc, "/var/tmp", "/proc"} {
		err = errors.Join(err, unix.MountSetattr(unix.AT_FDCWD, own, 0, &unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_RDONLY}))
	}
	return err
}

// awaitRoutes gives routing daemons time to fill their tables, so that those
// are part of each node's baseline.
func (r *routers) awaitRoutes(ctx context.Context) error {
	const quiet, most = 3 * time.Second, 20 * time.Second
	for start, changed, before := time.Now(), time.Now(), 0; time.Since(changed) < quiet && time.Since(start) < most; {
		total := 0
		for _, node := range r.nodes {
			routes, _ := node.net.Netlink.RouteList(nil, netlink.FAMILY_ALL) // a change interrupts the list
			total += len(routes)
		}
		if total != before {
			before, changed = total, time.Now()
		}
		if err := wait.For(ctx, 5*pollPeriod); err != nil {
			return err
		}
	}
	return nil
}
