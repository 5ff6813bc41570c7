package sandbox

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tendril/tendril/internal/namespace"
	"github.com/tendril/tendril/internal/socketpair"
)

// Start starts a program, or fails and leaves nothing if it cannot be confined.
// The context bounds only the start. Call [Process.Kill] in the end.
func Start(ctx context.Context, spec Spec) (*Process, error) {
	// Process 1 binds this socket in a file system that only the sandbox has.
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	socket := os.NewFile(uintptr(fd), "socket")
	defer socket.Close()
	p, err := launch(spec, socket)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = p.cmd.Process.Kill() })()
	report, err := bufio.NewReader(p.control).ReadString('\n')
	if err != nil {
		return nil, fmt.Errorf("its sandbox ended early: %s", p.Kill())
	}
	if report != "\n" {
		err = errors.New(strings.TrimSpace(report))
	} else {
		p.Listener, err = net.FileListener(socket)
	}
	if err != nil {
		p.Kill()
		return nil, err
	}
	return p, nil
}

func launch(spec Spec, socket *os.File) (*Process, error) {
	ours, theirs, err := socketpair.New()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	control, err := theirs.File()
	if err != nil {
		ours.Close()
		return nil, err
	}
	defer control.Close()

	attr := &syscall.SysProcAttr{Setsid: true, Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS}
	namespace.Isolate(attr)
	user := 0 // the caller, who has no other identity to give
	for _, ids := range attr.UidMappings {
		if ids.ContainerID <= nobody && nobody-ids.ContainerID < ids.Size {
			user = nobody
		}
	}
	p := &Process{control: ours, done: make(chan struct{})}
	p.cmd = &exec.Cmd{
		Path: "/proc/self/exe", Args: append([]string{initName, strconv.Itoa(user), spec.Dir}, spec.Command...),
		Env:    append([]string{"PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin", "HOME=/tmp", "LANG=C.UTF-8"}, spec.Env...),
		Stdout: &p.output, Stderr: &p.output, ExtraFiles: []*os.File{control, socket}, SysProcAttr: attr,
	}
	if err := p.cmd.Start(); err != nil {
		ours.Close()
		return nil, fmt.Errorf("it cannot be confined, since this system refuses user namespaces: %w", err)
	}
	go func() {
		_ = p.cmd.Wait() // Kill reports the state
		close(p.done)
	}()
	return p, nil
}
