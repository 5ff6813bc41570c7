package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"time"
)

// footprint times a whole node from its start until it says that it serves, and
// reads its resident memory once it is idle. The node has a neighbour on the
// ACP, and serves plain GRASP and RESTCONF too. graspy only serves GRASP.
func (l *graspLab) footprint() {
	start := Row{Name: "start to serving", Unit: "ms", LowerIsBetter: true, Target: 20}
	memory := Row{Name: "idle resident memory of a whole node", Unit: "MB", LowerIsBetter: true, Target: 1}
	own := Row{Name: "the same, less the mapped pages of programs", Unit: "MB", LowerIsBetter: true}
	if !l.bench.Wants(start.Name, memory.Name, own.Name) {
		return
	}
	measure := func(runs int, serve func() *Process) (ms, mb, ownMB float64) {
		samples := make([]float64, runs)
		for i := range samples {
			l.trial(false, func() {
				began := time.Now()
				p := serve()
				samples[i] = float64(time.Since(began)) / float64(time.Millisecond)
				if i == runs-1 {
					time.Sleep(10 * time.Second)
					mb, ownMB = l.statusMB(p, "VmRSS"), l.statusMB(p, "RssAnon")
				}
			})
		}
		return median(samples), mb, ownMB
	}
	dirs := l.stateDirs()
	neighbour := l.wholeNode(0, dirs[0])
	l.processes = nil // it stays through every trial
	start.Tendril, memory.Tendril, own.Tendril = measure(9, func() *Process { return l.wholeNode(1, dirs[1]) })
	if neighbour != nil {
		neighbour.Stop()
	}
	start.Peer, memory.Peer, own.Peer = measure(3, func() *Process { return l.ready(l.start(1, l.graspyCommand("serve")))[0] })
	l.report(start)
	l.report(memory)
	l.report(own)
}

// wholeNode starts a daemon, and waits for what it would tell systemd.
func (l *graspLab) wholeNode(node int, stateDir string) *Process {
	address := &net.UnixAddr{Net: "unixgram", Name: stateDir + ".notify"}
	systemd, err := net.ListenUnixgram(address.Net, address)
	if err != nil {
		l.err = err
		return nil
	}
	defer os.Remove(address.Name)
	defer systemd.Close()
	link := l.interfaces(node)[0]
	cmd := exec.CommandContext(l.ctx, l.bench.Tendril(), "run", "--state-dir", stateDir, "--interface", link, "--plain", link)
	cmd.Env = append(os.Environ(), "NOTIFY_SOCKET="+address.Name)
	p := l.start(node, cmd)
	if l.err == nil {
		_ = systemd.SetReadDeadline(time.Now().Add(time.Minute)) // the socket is open
		_, l.err = systemd.Read(make([]byte, 512))
	}
	return p
}

func (l *graspLab) statusMB(p *Process, field string) float64 {
	if l.err != nil {
		return 0
	}
	var status []byte
	var kB float64
	if status, l.err = os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid)); l.err == nil {
		_, rest, _ := strings.Cut(string(status), field+":")
		_, l.err = fmt.Sscan(rest, &kB)
	}
	return kB / 1024
}
