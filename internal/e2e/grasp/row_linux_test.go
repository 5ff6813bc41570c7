package grasp_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tendril/tendril/internal/e2e"
	"github.com/tendril/tendril/internal/namespace/nstest"
	"github.com/tendril/tendril/internal/statedir"
)

func TestMain(m *testing.M) {
	if os.Getenv("NSTEST_ISOLATED") != "" { // the second run, inside the namespace
		e2e.Main(m)
	}
	nstest.Main(m)
}

// patience is far longer than anything takes, for a busy machine.
const patience = time.Minute

// A host is one namespace of a row, with a state directory in the row's domain.
type host struct {
	*testing.T
	net        *nstest.Net
	interfaces []string
	stateDir   string
}

// newRow joins each host's eth1 to the next one's eth0, and routes IPv6 from
// end to end. Link i has the prefix fd00:i::/64, with ::1 on its left.
func newRow(t *testing.T, size int) []*host {
	t.Parallel()
	var hosts []*host
	var members []statedir.Member
	dir, err := os.MkdirTemp("", "") //nolint:usetesting // t.TempDir is too long for a socket
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	for i := range size {
		h := &host{T: t, net: nstest.New(t), stateDir: filepath.Join(dir, fmt.Sprint("r", i))}
		h.net.Sysctl("net.ipv6.conf.all.forwarding", "1")
		hosts, members = append(hosts, h), append(members, statedir.Member{Path: h.stateDir, Name: fmt.Sprint("r", i)})
		if i == 0 {
			continue
		}
		left := hosts[i-1]
		nstest.Veth(left.net, "eth1", h.net, "eth0")
		left.interfaces, h.interfaces = append(left.interfaces, "eth1"), []string{"eth0"}
		left.net.Address("eth1", fmt.Sprintf("fd00:%d::1/64", i))
		h.net.Address("eth0", fmt.Sprintf("fd00:%d::2/64", i))
		left.net.Run("ip", "route", "add", "fd00::/16", "via", fmt.Sprintf("fd00:%d::2", i))
		for link := 1; link < i; link++ {
			h.net.Run("ip", "route", "add", fmt.Sprintf("fd00:%d::/64", link), "via", fmt.Sprintf("fd00:%d::1", i))
		}
	}
	if err := statedir.Provision("example.org", members); err != nil {
		t.Fatal(err)
	}
	for _, h := range hosts {
		h.eventually("link-local addresses", func() bool {
			return strings.Count(h.net.Run("ip", "-6", "address", "show", "scope", "link", "-tentative"), "inet6") == len(h.interfaces)
		})
	}
	return hosts
}

func (h *host) eventually(what string, ok func() bool) {
	h.Helper()
	for start := time.Now(); !ok(); time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > patience {
			h.Fatalf("waited in vain for %s", what)
		}
	}
}

// A process is a running program, and what it has printed on either output.
type process struct {
	host *host
	cmd  *exec.Cmd
	mu   sync.Mutex
	text bytes.Buffer
}

func (p *process) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.text.Write(b)
}

func (p *process) String() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.text.String()
}

// start runs a program in the background. The word "tendril" stands for the binary.
func (h *host) start(stdin string, args ...string) *process {
	if args[0] == "tendril" {
		args = append([]string{e2e.Binary(h)}, args[1:]...)
	}
	ctx, cancel := context.WithTimeout(h.Context(), 5*patience)
	h.Cleanup(cancel)
	p := &process{host: h, cmd: exec.CommandContext(ctx, args[0], args[1:]...)}
	p.cmd.Env = append(os.Environ(), "TENDRIL_STATE_DIR="+h.stateDir, "TENDRIL_GRASP_SOCKET=")
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = strings.NewReader(stdin), p, p
	h.net.Start(p.cmd)
	return p
}

// await waits until the program has printed each of these.
func (p *process) await(texts ...string) *process {
	p.host.Helper()
	for _, text := range texts {
		for start := time.Now(); !strings.Contains(p.String(), text); time.Sleep(10 * time.Millisecond) {
			if time.Since(start) > patience {
				p.host.Fatalf("%s did not print %s, but:\n%s", p.cmd, text, p)
			}
		}
	}
	return p
}

// exits waits for the program's end, and checks its status and what it printed.
func (p *process) exits(status int, texts ...string) string {
	p.host.Helper()
	_ = p.cmd.Wait()
	ok := p.cmd.ProcessState.ExitCode() == status
	for _, text := range texts {
		ok = ok && strings.Contains(p.String(), text)
	}
	if !ok {
		p.host.Fatalf("%s: want status %d and %q; got %v and:\n%s", p.cmd, status, texts, p.cmd.ProcessState, p)
	}
	return p.String()
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
}

// tendril starts a command, whose arguments hold no spaces.
func (h *host) tendril(line string) *process { return h.start("", strings.Fields("tendril "+line)...) }

func (h *host) daemon(flags string) *process {
	return h.tendril("run --listen= " + flags).await("msg=ready")
}

func (h *host) plainDaemon() { h.daemon("--plain " + strings.Join(h.interfaces, ",")) }
