package testnet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/tendril/tendril/internal/accept"
	"github.com/tendril/tendril/internal/unixsocket"
)

// Hold is the body of `tendril lab hold`, which [Up] starts as process 1 of new
// user, network, mount and PID namespaces. It builds a lab, then starts
// commands in it for others, who could not enter it themselves. However it
// ends, the kernel ends every process and namespace of the lab with it.
func Hold() error {
	if os.Getpid() != 1 {
		return errors.New("this command is part of `tendril lab up`; run that instead")
	}
	closeInherited()
	// The lock is on the lab's directory, or on the null device if it has none.
	dir, err := os.Readlink(fmt.Sprint("/proc/self/fd/", lockFD))
	if err != nil {
		return err
	}
	r := &routers{children: newChildren(), nodes: map[string]*router{}}
	err = r.hold()
	r.children.killAll()
	if dir == os.DevNull {
		return err
	}
	return errors.Join(err, removeLab(dir))
}

func (r *routers) hold() error {
	ctx, stop := signal.NotifyContext(context.Background(), unix.SIGINT, unix.SIGTERM, unix.SIGHUP)
	defer stop()
	parent, err := lineFromFD(parentFD)
	if err != nil {
		return err
	}
	if err := parent.receive(&r.order); err != nil {
		return err
	}
	go func() {
		// Unless it lets go of the lab first, the lab ends with its parent.
		var detach bool
		if parent.receive(&detach) != nil {
			stop()
		}
	}()
	listener, err := r.bringUp(ctx, func(p Progress) error { return parent.send(report{Progress: p}) })
	if err != nil {
		_, unsupported := errors.AsType[refusal](err)
		return parent.send(report{Error: err.Error(), Unsupported: unsupported})
	}
	if err := parent.send(report{Started: true}); err != nil {
		return err
	}
	return r.serve(ctx, listener)
}

// A refusal is a failure that is the system's doing, not the topology's.
type refusal struct{ error }

// closeInherited closes what the shell passed down through `lab up`, so that
// the lab holds no pipe or lock of its caller's. Go's own files close on exec.
func closeInherited() {
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); fd > lockFD && err == nil && flags&unix.FD_CLOEXEC == 0 {
			_ = unix.Close(fd)
		}
	}
	unix.CloseOnExec(lockFD)
}

func (r *routers) bringUp(ctx context.Context, progress func(Progress) error) (net.Listener, error) {
	if err := r.mount(); err != nil {
		return nil, refusal{fmt.Errorf("mount: %w", err)}
	}
	listener, err := r.furnish()
	if err != nil {
		return nil, err
	}
	var preparing errgroup.Group
	preparing.Go(func() error { return r.wire(progress) })
	preparing.Go(func() error { return Provision(filepath.Join(r.Dir, nodesDir), r.Plan) })
	if err := preparing.Wait(); err != nil {
		return nil, err
	}
	return listener, r.boot(ctx, progress)
}

func (r *routers) mount() error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return err
	}
	// A container that masks part of /proc forbids this; only ps then suffers.
	_ = unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "")
	if r.Private {
		return unix.Mount("tmpfs", filepath.Dir(privateDir), "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "")
	}
	return nil
}

// furnish fills the lab's directory, and opens the holder's socket there.
func (r *routers) furnish() (net.Listener, error) {
	for _, dir := range []string{binDir, nodesDir, logsDir} {
		if err := os.MkdirAll(filepath.Join(r.Dir, dir), 0o700); err != nil {
			return nil, err
		}
	}
	output, err := os.Create(filepath.Join(r.Dir, holderLog))
	if err != nil {
		return nil, err
	}
	defer output.Close()
	if err := unix.Dup3(int(output.Fd()), unix.Stderr, 0); err != nil {
		return nil, err
	}
	// Through /proc the binary outlives its file, which `go run` deletes.
	self, err := os.Readlink("/proc/self")
	if err != nil {
		return nil, err
	}
	if err := os.Symlink("/proc/"+self+"/exe", filepath.Join(r.Dir, binDir, "tendril")); err != nil {
		return nil, err
	}
	if err := os.Chdir("/"); err != nil {
		return nil, err
	}
	_ = os.WriteFile("/proc/self/comm", []byte("tendril"), 0) // for ps, which would say "exe"
	return unixsocket.Listen(filepath.Join(r.Dir, holderSocket), 0o600)
}

// serve does not wait for its callers, whose commands end with the lab.
func (r *routers) serve(ctx context.Context, listener net.Listener) error {
	w := newWorld(r.Plan, r)
	return accept.Each(ctx, listener, slog.Default(), func(conn net.Conn) {
		go func() {
			caller := &line{conn: conn.(*net.UnixConn)}
			defer caller.close()
			answer, err := r.answer(ctx, w, caller)
			if err != nil {
				answer.Error = err.Error()
			}
			_ = caller.send(answer) // the caller may have gone
		}()
	})
}

func (r *routers) answer(ctx context.Context, w *world, caller *line) (reply, error) {
	var req request
	if err := caller.receive(&req); err != nil {
		return reply{}, err
	}
	if req.Op != opExec && req.Op != opDial && req.Op != opSignal {
		return w.do(ctx, req)
	}
	if err := checkRouter(r.Plan, req.Node); err != nil {
		return reply{}, err
	}
	switch req.Op {
	case opExec:
		return r.exec(req, caller)
	case opDial:
		return reply{}, r.dial(ctx, req, caller)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	r.nodes[req.Node].daemon.signal(unix.Signal(req.Signal))
	return reply{}, nil
}

// exec runs a program on the caller's files, and passes on its signals.
func (r *routers) exec(req request, caller *line) (reply, error) {
	const notRunnable, notFound = 126, 127 // as in a shell
	if len(caller.files) != 3 || len(req.Program.Args) == 0 {
		return reply{}, io.ErrUnexpectedEOF
	}
	req.Program.Env, req.Program.frr = r.environment(req.Node, req.Program.Env), r.frrDir(req.Node)
	started, err := r.children.start(r.nodes[req.Node].net, req.Node, req.Program, caller.files...)
	caller.closeFiles()
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return reply{ExitCode: notFound}, err
	} else if err != nil {
		return reply{ExitCode: notRunnable}, err
	}
	signals := &line{conn: caller.conn, unread: caller.unread}
	go func() {
		for sig := 0; signals.receive(&sig) == nil; {
			started.signal(unix.Signal(sig))
		}
		started.signal(unix.SIGKILL)
	}()
	<-started.done
	return reply{ExitCode: started.exitCode()}, nil
}

// dial hands the caller a connection to a port on the node's loopback.
func (r *routers) dial(ctx context.Context, req request, caller *line) error {
	return r.nodes[req.Node].net.Do(func() error {
		to := netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), req.Port)
		conn, err := new(net.Dialer).DialTCP(ctx, "tcp", netip.AddrPort{}, to)
		if err != nil {
			return err
		}
		defer conn.Close()
		file, err := conn.File()
		if err != nil {
			return err
		}
		defer file.Close()
		return caller.send(reply{}, file)
	})
}
