package testnet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tendril/tendril/internal/namespace"
)

func (n *Namespaces) startHolder(binary string, claimed *os.File) error {
	binary, err := exec.LookPath(binary)
	if err != nil {
		return err
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	theirs := os.NewFile(uintptr(pair[0]), "lab")
	defer theirs.Close()
	if n.parent, err = lineFromFD(pair[1]); err != nil {
		return err
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	attr := &os.ProcAttr{
		// The caller's settings are for the caller's node, not the lab's.
		Env: slices.DeleteFunc(os.Environ(), func(pair string) bool {
			return strings.HasPrefix(pair, "TENDRIL_") || strings.HasPrefix(pair, "NOTIFY_SOCKET=")
		}),
		Files: []*os.File{null, null, null, parentFD: theirs, lockFD: cmp.Or(claimed, null)},
		Sys:   &syscall.SysProcAttr{Setsid: true, Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS},
	}
	namespace.Isolate(attr.Sys)
	args := []string{"tendril", "lab", "hold"}
	n.holder, err = os.StartProcess(binary, args, attr)
	if err != nil && os.Geteuid() == 0 {
		// Root can do without a user namespace, where those are turned off.
		attr.Sys = &syscall.SysProcAttr{Setsid: true, Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWNET}
		n.holder, err = os.StartProcess(binary, args, attr)
	}
	if err != nil {
		n.parent.close()
		return fmt.Errorf("%w: %w", ErrUnsupported, errors.Unwrap(err))
	}
	n.ended = make(chan struct{})
	go func() {
		_, _ = n.holder.Wait()
		close(n.ended)
	}()
	return nil
}

// killHolder ends a lab that another process started. The holder is known by
// its socket, never by a stored process ID, which may since be another's.
func (n *Namespaces) killHolder() error {
	err := n.call(context.Background(), func(holder *line) error {
		pid, err := peerPID(holder.conn)
		if err != nil {
			return err
		}
		if pid <= 1 {
			return errors.New("a lab cannot be taken down from inside it; leave `tendril lab exec` first")
		}
		process, err := unix.PidfdOpen(pid, 0)
		if err != nil {
			return err
		}
		defer unix.Close(process)
		if err := unix.PidfdSendSignal(process, unix.SIGKILL, nil, 0); err != nil {
			return err
		}
		// Process 1 ends only after all the others have.
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			_, err = unix.Poll([]unix.PollFd{{Fd: int32(process), Events: unix.POLLIN}}, -1)
		}
		return err
	})
	if errors.Is(err, errCrashed) || errors.Is(err, unix.ESRCH) {
		return nil
	}
	return err
}

func peerPID(conn syscall.Conn) (int, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	var peer *unix.Ucred
	failed := raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if err = errors.Join(failed, err); err != nil {
		return 0, err
	}
	return int(peer.Pid), nil
}
