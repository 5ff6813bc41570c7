package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/tendril/tendril/internal/namespace"
	"github.com/tendril/tendril/internal/statedir"
)

// A graspLab is a row of namespaces, and the processes of one trial in them.
// After a failure its methods do nothing, and err says why.
type graspLab struct {
	ctx       context.Context
	bench     *Bench
	nodes     []*namespace.Net
	pinned    bool
	processes []*Process
	err       error
}

// newGRASPLab joins each node's eth1 to the next one's eth0, with a unique
// local prefix for each link.
func newGRASPLab(ctx context.Context, b *Bench, size int) *graspLab {
	l := &graspLab{ctx: ctx, bench: b}
	for i := 0; i < size && l.err == nil; i++ {
		var node *namespace.Net
		if node, l.err = namespace.New(); l.err != nil {
			break
		}
		// Thousands of connections a second would use up the ports.
		l.err = node.Sysctl("net.ipv4.tcp_tw_reuse", "1")
		if l.nodes = append(l.nodes, node); i > 0 && l.err == nil {
			left, right := namespace.End{Net: l.nodes[i-1], Name: "eth1"}, namespace.End{Net: node, Name: "eth0"}
			l.err = errors.Join(namespace.Veth(left, right), addAddress(left, fmt.Sprintf("fd00:%d::1/64", i)), addAddress(right, fmt.Sprintf("fd00:%d::2/64", i)))
		}
	}
	time.Sleep(1100 * time.Millisecond) // the kernel may take a second to notice a veth's carrier
	return l
}

func addAddress(end namespace.End, prefix string) error {
	link, err := end.Net.Netlink.LinkByName(end.Name)
	if err != nil {
		return err
	}
	addr, err := netlink.ParseAddr(prefix)
	if err != nil {
		return err
	}
	return end.Net.Netlink.AddrAdd(link, addr)
}

// trial runs f, and then stops what it started.
func (l *graspLab) trial(pinned bool, f func()) {
	l.pinned = pinned
	if l.err == nil {
		f()
	}
	for _, p := range l.processes {
		p.Stop()
	}
	l.processes = nil
}

func (l *graspLab) close() error {
	for _, node := range l.nodes {
		node.Close()
	}
	return l.err
}

func (l *graspLab) start(node int, cmd *exec.Cmd) (p *Process) {
	if l.err == nil {
		if p, l.err = start(l.nodes[node], cmd, l.pinned); l.err == nil {
			l.processes = append(l.processes, p)
		}
	}
	return p
}

// figure reads a process's next line.
func (l *graspLab) figure(p *Process) float64 {
	var answer struct {
		Figure float64 `json:"figure"`
		Error  string  `json:"error"`
	}
	if l.err == nil {
		if l.err = p.Receive(&answer); answer.Error != "" {
			l.err = errors.New("graspy: " + answer.Error)
		}
	}
	return answer.Figure
}

func (l *graspLab) send(p *Process, job graspJob) {
	if l.err == nil {
		l.err = p.Send(job)
	}
}

func (l *graspLab) ask(p *Process, job graspJob) float64 {
	l.send(p, job)
	return l.figure(p)
}

// ready waits for the first line of each process.
func (l *graspLab) ready(processes ...*Process) []*Process {
	for _, p := range processes {
		l.figure(p)
	}
	return processes
}

func (l *graspLab) interfaces(node int) []string {
	names := []string{"eth0", "eth1"}
	if node == len(l.nodes)-1 {
		names = names[:1]
	}
	if node == 0 {
		names = names[1:]
	}
	return names
}

// tendrils starts a worker with the arguments that args gives on each node.
// The last one serves.
func (l *graspLab) tendrils(args func(node int) []string) (workers []*Process) {
	for i := range l.nodes {
		workers = append(workers, l.start(i, l.bench.Role(l.ctx, "grasp", args(i)...)))
	}
	l.ask(l.ready(workers...)[len(workers)-1], graspJob{Do: "serve"})
	return workers
}

func (l *graspLab) plain(node int) []string { return append([]string{"plain"}, l.interfaces(node)...) }

// stateDirs makes a domain with a member for each node.
func (l *graspLab) stateDirs() (paths []string) {
	var members []statedir.Member
	root, err := os.MkdirTemp(l.bench.Dir, "")
	for i := range l.nodes {
		name := fmt.Sprintf("n%d", i)
		paths = append(paths, filepath.Join(root, name))
		members = append(members, statedir.Member{Path: paths[i], Name: name})
	}
	if err == nil {
		err = statedir.Provision("bench.example.org", members)
	}
	l.err = errors.Join(l.err, err)
	return paths
}

// daemon runs `tendril run --plain` on a node, and returns its socket's path.
func (l *graspLab) daemon(node int, stateDir string) string {
	socket := stateDir + ".grasp.sock"
	l.start(node, exec.CommandContext(l.ctx, l.bench.Tendril(), "run", "--state-dir", stateDir, "--listen", "", "--plain", l.interfaces(node)[0]))
	for start := time.Now(); l.err == nil; time.Sleep(10 * time.Millisecond) {
		conn, err := net.Dial("unix", socket)
		if err == nil {
			conn.Close()
			break
		} else if time.Since(start) > 10*time.Second {
			l.err = fmt.Errorf("the daemon did not start: %w", err)
		}
	}
	return socket
}

// graspyCommand runs a mode of graspy_peer.py, or with none the worker.
func (l *graspLab) graspyCommand(mode ...string) *exec.Cmd {
	args := append([]string{l.bench.Shared("grasp/graspy_peer.py")}, mode...)
	if len(mode) == 0 || mode[0] == "serve-large" {
		args = append([]string{"graspy_worker.py"}, args...)
	}
	return exec.CommandContext(l.ctx, "/usr/bin/python3", args...)
}

// graspies starts graspy on each node: a worker, relays, and then the given mode.
func (l *graspLab) graspies(last ...string) (processes []*Process) {
	processes = append(processes, l.start(0, l.graspyCommand()))
	for i := 1; i < len(l.nodes)-1; i++ {
		processes = append(processes, l.start(i, l.graspyCommand("relay")))
	}
	return l.ready(append(processes, l.start(len(l.nodes)-1, l.graspyCommand(last...)))...)
}
