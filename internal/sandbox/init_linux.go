package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	initName = "tendril-sandbox"
	nobody   = 65534

	controlFD = 3
	socketFD  = 4

	maxProcesses = 512     // threads count too
	maxData      = 2 << 30 // bytes, for each process
)

// Go cannot run code between clone and exec, so the binary is run again as
// process 1. Taking over here, on the main thread and before any main function,
// makes that work in whatever program embeds a node.
func init() {
	if len(os.Args) > 3 && os.Args[0] == initName && os.Getpid() == 1 {
		os.Exit(supervise(os.Args[1], os.Args[2], os.Args[3:]))
	}
}

// supervise reports one line, which is empty if the program has started, and
// returns the program's status.
func supervise(user, dir string, command []string) int {
	control := os.NewFile(controlFD, "control")
	if err := confine(dir); err != nil {
		fmt.Fprintf(control, "it cannot be confined: %v\n", err)
		return 1
	}
	program, err := spawn(user, command)
	if err != nil {
		fmt.Fprintf(control, "%v; it sees only /usr and its own directory, as the user %s\n", err, user)
		return 1
	}
	fmt.Fprintln(control)
	go obey(control)
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, 0, nil) // orphans too
		switch {
		case err != nil && !errors.Is(err, unix.EINTR):
			return 1
		case pid == program && status.Signaled():
			return 128 + int(status.Signal())
		case pid == program:
			return status.ExitStatus()
		}
	}
}

// obey passes orders on to every other process of this PID namespace, and ends
// them all when the caller is gone.
func obey(control *os.File) {
	for order := make([]byte, 1); ; {
		if _, err := control.Read(order); err != nil {
			os.Exit(1)
		}
		signal := unix.SIGCONT
		if order[0] == orderFreeze {
			signal = unix.SIGSTOP
		}
		_ = unix.Kill(-1, signal) // it fails only if none is left
	}
}

func confine(dir string) error {
	for _, step := range []struct {
		what string
		do   func() error
	}{
		// The setting belongs to this user namespace. In a further one the program would have capabilities again.
		{"forbid further user namespaces", func() error { return os.WriteFile("/proc/sys/user/max_user_namespaces", []byte("0"), 0) }},
		{"make its mounts private", func() error { return unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "") }},
		{"build its file system, which needs Linux 5.12", func() error { return buildRoot(dir) }},
		{"offer its socket", listen},
		{"make its root read-only", func() error {
			return unix.MountSetattr(unix.AT_FDCWD, "/", 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
		}},
		{"take away its privileges", dropPrivileges},
	} {
		if err := step.do(); err != nil {
			return fmt.Errorf("%s: %w", step.what, err)
		}
	}
	return nil
}

// buildRoot moves this process into a new file system, and lets go of the host's.
func buildRoot(dir string) error {
	unix.Umask(0o022)
	sources := map[string]string{"/agent": dir}
	for _, path := range append(system(), "/dev/null", "/dev/zero", "/dev/random", "/dev/urandom") {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			sources[path] = path
		}
	}
	// The trees are taken first, since the new root may cover dir.
	trees := map[string]int{}
	for path, source := range sources {
		tree, err := unix.OpenTree(unix.AT_FDCWD, source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
		if err != nil {
			return fmt.Errorf("%s: %w", source, err)
		}
		defer unix.Close(tree)
		trees[path] = tree
	}
	const root = "/tmp"
	if err := mount("tmpfs", root, 0, "size=1m,mode=755"); err != nil {
		return err
	}
	for path, tree := range trees {
		if err := attach(tree, root+path); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	for name, target := range map[string]string{"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"} {
		if err := os.Symlink("/proc/self/fd"+target, root+"/dev/"+name); err != nil {
			return err
		}
	}
	if err := errors.Join(
		mount("tmpfs", root+"/tmp", 0, "size=64m,nr_inodes=16k,mode=1777"),
		mount("proc", root+"/proc", unix.MS_RDONLY|unix.MS_NOEXEC, "subset=pid"),
		os.Chdir(root),
	); err != nil {
		return err
	}
	// See the notes of pivot_root(2): the old root ends up on top of the new one.
	if err := unix.PivotRoot(".", "."); err != nil {
		return os.NewSyscallError("pivot_root", err)
	}
	return errors.Join(unix.Unmount(".", unix.MNT_DETACH), os.Chdir("/agent"))
}

func mount(kind, path string, flags uintptr, options string) error {
	if err := os.MkdirAll(path, 0o755); err != nil {
		return err
	}
	return os.NewSyscallError("mount "+kind, unix.Mount(kind, path, kind, flags|unix.MS_NOSUID|unix.MS_NODEV, options))
}

// attach mounts a tree read-only.
func attach(tree int, path string) error {
	var info unix.Stat_t
	err := errors.Join(unix.Fstat(tree, &info), os.MkdirAll(filepath.Dir(path), 0o755))
	if err != nil {
		return err
	}
	if info.Mode&unix.S_IFMT == unix.S_IFDIR {
		err = os.Mkdir(path, 0o755)
	} else {
		err = os.WriteFile(path, nil, 0o644)
	}
	return errors.Join(err,
		unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NOSUID}),
		unix.MoveMount(tree, "", unix.AT_FDCWD, path, unix.MOVE_MOUNT_F_EMPTY_PATH))
}

func listen() error {
	defer unix.Close(socketFD)
	return errors.Join(
		os.MkdirAll(filepath.Dir(Socket), 0o755),
		unix.Bind(socketFD, &unix.SockaddrUnix{Name: Socket}), unix.Listen(socketFD, 16), os.Chmod(Socket, 0o666))
}

// dropPrivileges limits what this thread's children can have. The process itself
// keeps its capabilities, so they cannot trace it, and it can signal them.
func dropPrivileges() error {
	for capability := uintptr(0); ; capability++ {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); errors.Is(err, unix.EINVAL) && capability > 0 {
			break // past the last one
		} else if err != nil {
			return err
		}
	}
	return errors.Join(
		unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0),
		unix.CloseRange(controlFD, ^uint(0)>>1, unix.CLOSE_RANGE_CLOEXEC),
		limit(unix.RLIMIT_NPROC, maxProcesses), limit(unix.RLIMIT_DATA, maxData), limit(unix.RLIMIT_CORE, 0))
}

func limit(resource int, most uint64) error {
	var l unix.Rlimit
	if err := unix.Getrlimit(resource, &l); err != nil {
		return err
	}
	most = min(most, l.Max)
	return unix.Setrlimit(resource, &unix.Rlimit{Cur: most, Max: most})
}

func spawn(user string, command []string) (pid int, err error) {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if user == strconv.Itoa(nobody) {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	return cmd.Process.Pid, nil
}
