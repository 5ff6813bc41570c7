package nstest

import (
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/tendril/tendril/internal/namespace"
	"github.com/tendril/tendril/internal/need"
)

const isolatedVariable = "NSTEST_ISOLATED"

// Isolated reports whether this is the process that [Main] made, for a TestMain
// that has more to do there.
func Isolated() bool { return os.Getenv(isolatedVariable) != "" }

// Main runs the package's tests in a process that has only a loopback
// interface and may make namespaces, with or without root. Where the system
// refuses that, it runs them as they are.
func Main(m *testing.M) {
	if Isolated() {
		if self, err := namespace.Current(); err == nil {
			_ = self.Up("lo") // if this is refused then so is New, and tests skip
			self.Close()
		}
		os.Exit(m.Run())
	}
	runtime.LockOSThread() // Pdeathsig follows the thread
	self, _ := os.Executable()
	cmd := exec.Command(self, os.Args[1:]...)
	cmd.Env = append(os.Environ(), isolatedVariable+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	namespace.Isolate(cmd.SysProcAttr)
	cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWNS // for Tmpfs
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if cmd.Start() != nil {
		runtime.UnlockOSThread()
		os.Exit(m.Run())
	}
	_ = cmd.Wait()
	os.Exit(cmd.ProcessState.ExitCode())
}

// Net is a namespace whose methods fail the test instead of returning errors.
// Netlink, FD and Do come from [namespace.Net].
type Net struct {
	*namespace.Net
	t testing.TB
}

// New makes a namespace that lasts until the test ends. Without [Main] it
// needs root.
func New(t testing.TB) *Net {
	t.Helper()
	n, err := namespace.New()
	if err != nil {
		need.Missing(t, "network namespaces ("+err.Error()+")")
	}
	t.Cleanup(n.Close)
	return &Net{n, t}
}

// Self returns the namespace that [Main] made for the whole process, for code
// that opens sockets from goroutines of its own. The package's tests share
// it; interfaces added during the test are removed when it ends.
func Self(t testing.TB) *Net {
	t.Helper()
	if !Isolated() {
		need.Missing(t, "user namespaces, and nstest.Main in TestMain")
	}
	New(t) // skips where the process is isolated but powerless
	n, err := namespace.Current()
	check(t, err)
	before, err := n.Netlink.LinkList()
	check(t, err)
	t.Cleanup(func() {
		defer n.Close()
		links, _ := n.Netlink.LinkList()
		for _, link := range links {
			same := func(old netlink.Link) bool { return old.Attrs().Index == link.Attrs().Index }
			if !slices.ContainsFunc(before, same) {
				_ = n.Netlink.LinkDel(link) // a veth may have gone with its peer
			}
		}
	})
	return &Net{n, t}
}

// Tmpfs returns a directory on a new file system of some size, such as "8m",
// which only the process that [Main] made and its children can see.
func Tmpfs(t testing.TB, size string) string {
	t.Helper()
	Self(t) // skips outside that process
	dir := t.TempDir()
	check(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, "size="+size))
	t.Cleanup(func() { check(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return dir
}

// Veth joins interface aName in a to interface bName in b and raises both.
func Veth(a *Net, aName string, b *Net, bName string) {
	a.t.Helper()
	check(a.t, namespace.Veth(namespace.End{Net: a.Net, Name: aName}, namespace.End{Net: b.Net, Name: bName}))
}

// Address adds an address such as "10.0.0.1/24" to an interface.
func (n *Net) Address(name, prefix string) {
	n.t.Helper()
	link, err := n.Netlink.LinkByName(name)
	check(n.t, err)
	addr, err := netlink.ParseAddr(prefix)
	check(n.t, err)
	if addr.IP.To4() == nil {
		addr.Flags = syscall.IFA_F_NODAD // or a socket opened at once would pick another source
	}
	check(n.t, n.Netlink.AddrAdd(link, addr))
}

// Sysctl sets a net.* kernel parameter.
func (n *Net) Sysctl(key, value string) {
	n.t.Helper()
	check(n.t, n.Net.Sysctl(key, value))
}

// Run runs a program in the namespace and returns what it printed. The test
// skips if the program is not installed.
func (n *Net) Run(program string, args ...string) string {
	n.t.Helper()
	cmd := exec.CommandContext(n.t.Context(), need.Program(n.t, program), args...)
	var out strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &out
	if err := n.Do(cmd.Run); err != nil {
		n.t.Fatalf("%s: %v\n%s", cmd, err, &out)
	}
	return out.String()
}

// Start starts a command in the namespace, and kills it when the test ends.
func (n *Net) Start(cmd *exec.Cmd) {
	n.t.Helper()
	check(n.t, n.Do(cmd.Start))
	n.t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
