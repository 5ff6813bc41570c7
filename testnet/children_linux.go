package testnet

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tendril/tendril/internal/namespace"
)

// children starts the holder's processes. As process 1 of the lab, the holder
// must also reap every orphan, which rules out os/exec.
type children struct {
	mu      sync.Mutex
	running map[int]*child
}

// A child leads a process group of its own.
type child struct {
	pid    int
	done   chan struct{}
	status unix.WaitStatus // set once done is closed
}

func newChildren() *children {
	c := &children{running: map[int]*child{}}
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, unix.SIGCHLD)
	go func() {
		for range exits {
			for c.reap() {
			}
		}
	}()
	return c
}

func (c *children) reap() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	var status unix.WaitStatus
	pid, _ := unix.Wait4(-1, &status, unix.WNOHANG, nil)
	if exited := c.running[pid]; exited != nil {
		delete(c.running, pid)
		exited.status = status
		close(exited.done)
	}
	return pid > 0
}

// killAll ends every other process in the lab, and waits until they are gone.
func (c *children) killAll() {
	c.mu.Lock() // for good: nothing may start after this
	_ = unix.Kill(-1, unix.SIGKILL)
	for {
		if _, err := unix.Wait4(-1, nil, 0, nil); errors.Is(err, unix.ECHILD) {
			return
		}
	}
}

// start runs a program in a node, with the given standard input, output and error.
func (c *children) start(ns *namespace.Net, hostname string, p program, stdio ...uintptr) (*child, error) {
	path, err := p.find()
	if err != nil {
		return nil, err
	}
	started := &child{done: make(chan struct{})}
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // for good: the thread cannot come back, so it ends with the goroutine
		if err := becomeNode(ns, hostname); err != nil {
			result <- err
			return
		}
		if err := mountFRR(p); err != nil {
			result <- fmt.Errorf("mount FRR's directories: %w", err)
			return
		}
		if p.Crowded {
			makeRoom()
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		started.pid, err = syscall.ForkExec(path, p.Args, &syscall.ProcAttr{
			Dir: p.Dir, Env: p.Env, Files: stdio,
			Sys: &syscall.SysProcAttr{Setpgid: !p.Terminal, Setsid: p.Terminal, Setctty: p.Terminal},
		})
		if err == nil {
			c.running[started.pid] = started
		}
		result <- err
	}()
	if err := <-result; err != nil {
		return nil, fmt.Errorf("%s: %w", p.Args[0], err)
	}
	return started, nil
}

// becomeNode gives the thread a node's network, host name and /sys/class/net.
func becomeNode(ns *namespace.Net, hostname string) error {
	if err := unix.Setns(ns.FD(), unix.CLONE_NEWNET); err != nil {
		return err
	}
	if err := unix.Unshare(unix.CLONE_NEWNS | unix.CLONE_NEWUTS); err != nil {
		return err
	}
	// A container that masks part of /sys forbids this, and keeps its own.
	_ = unix.Mount("sysfs", "/sys", "sysfs", unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "")
	return unix.Sethostname([]byte(hostname))
}

// makeRoom has the thread's children wake less often, and never in place of one
// that is running. With GOMAXPROCS=1 this halves the CPU that a large lab takes.
func makeRoom() {
	const slack = 4 * time.Millisecond
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(slack), 0, 0, 0)
	if attr, err := unix.SchedGetAttr(0, 0); err == nil {
		attr.Policy = unix.SCHED_BATCH
		_ = unix.SchedSetAttr(0, attr, 0)
	}
}

// output runs a program to its end and returns what it printed.
func (c *children) output(ns *namespace.Net, hostname string, p program) (string, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return "", err
	}
	defer r.Close()
	started, err := c.start(ns, hostname, p, os.Stdin.Fd(), w.Fd(), w.Fd())
	w.Close()
	if err != nil {
		return "", err
	}
	text, err := io.ReadAll(r)
	if <-started.done; started.exitCode() != 0 {
		err = fmt.Errorf("exit code %d", started.exitCode())
	}
	return string(text), err
}

// signal reaches the child and whatever it has started, unless it has ended.
func (c *child) signal(sig unix.Signal) {
	select {
	case <-c.done:
	default:
		_ = unix.Kill(-c.pid, sig)
	}
}

// exitCode is as a shell would give it.
func (c *child) exitCode() int {
	if c.status.Signaled() {
		return 128 + int(c.status.Signal())
	}
	return c.status.ExitStatus()
}

// find is exec.LookPath with the program's own PATH and directory.
func (p program) find() (string, error) {
	if strings.Contains(p.Args[0], "/") {
		return p.Args[0], nil
	}
	for _, dir := range filepath.SplitList(getenv(p.Env, "PATH")) {
		if !filepath.IsAbs(dir) {
			dir = filepath.Join(p.Dir, dir)
		}
		if path, err := exec.LookPath(filepath.Join(dir, p.Args[0])); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s: %w", p.Args[0], exec.ErrNotFound)
}

func getenv(env []string, name string) string {
	for _, pair := range env {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value
		}
	}
	return ""
}
