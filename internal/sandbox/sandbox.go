// Package sandbox runs a program that is not trusted, in user, PID, mount,
// network, IPC and UTS namespaces of its own. It needs Linux 5.12 and no root.
//
// The program sees the system's programs and libraries and one directory, all
// read-only, a small /tmp, and one Unix socket. It has no capabilities, no
// network and nothing of the caller's environment. It shares the kernel, and no
// system call is filtered.
//
// Process 1 of a sandbox is the calling binary, run again: importing this
// package is all that a binary needs for that.
package sandbox

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// Socket is where the program finds [Process.Listener].
const Socket = "/run/mcp.sock"

// A Spec says what to run.
type Spec struct {
	// Dir appears as /agent, the working directory. If the caller is root the
	// program runs as nobody, who must be able to read it.
	Dir     string
	Command []string
	// Env is added to PATH, HOME and LANG.
	Env []string
}

// system lists what the program sees of the host, where the host has it.
func system() []string {
	return []string{"/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache"}
}

// CheckHidden returns an error unless dir is a directory, and a sandbox that is
// given it sees nothing of private.
func CheckHidden(private, dir string) error {
	if info, err := os.Stat(dir); err != nil {
		return err
	} else if !info.IsDir() {
		return fmt.Errorf("%s is not a directory", dir)
	}
	private, err := filepath.Abs(private)
	if err == nil {
		private, err = filepath.EvalSymlinks(private)
	}
	if err != nil {
		return err
	}
	within := func(inner, outer string) bool {
		return strings.HasPrefix(inner+"/", strings.TrimSuffix(outer, "/")+"/")
	}
	for _, shown := range append(system(), dir) {
		if shown, err := filepath.EvalSymlinks(shown); err == nil && (within(private, shown) || within(shown, private)) {
			return fmt.Errorf("it would see %s, and so into %s: keep the two apart", shown, private)
		}
	}
	return nil
}

// A Process is a running sandbox. It ends with its program or with the caller.
type Process struct {
	// Listener accepts the program's connections to [Socket].
	Listener net.Listener

	cmd     *exec.Cmd
	control *net.UnixConn
	output  tail
	done    chan struct{}
}

// The orders that process 1 takes, a byte each.
const (
	orderFreeze = 's'
	orderThaw   = 'c'
)

// Freeze stops every process of the sandbox, or lets them all go on.
func (p *Process) Freeze(frozen bool) {
	order := []byte{orderThaw}
	if frozen {
		order[0] = orderFreeze
	}
	_, _ = p.control.Write(order) // it fails only once they are all gone
}

// Done is closed when every process of the sandbox is gone.
func (p *Process) Done() <-chan struct{} { return p.done }

// Kill ends every process, waits until they are gone, and closes the listener.
// It returns how the program ended, with the last lines that it printed.
func (p *Process) Kill() string {
	_ = p.cmd.Process.Kill() // the kernel takes the rest with process 1
	<-p.done
	p.control.Close()
	if p.Listener != nil {
		p.Listener.Close()
	}
	return strings.TrimSpace(p.cmd.ProcessState.String() + "\n" + p.output.String())
}

const maxOutput = 4096

// tail keeps the last whole lines that were written to it. Part of a line might
// be a secret without the words that give it away.
type tail struct {
	mu   sync.Mutex
	text []byte
	cut  bool
}

func (t *tail) Write(b []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.text = append(t.text, b...); len(t.text) > maxOutput {
		t.text, t.cut = append(t.text[:0], t.text[len(t.text)-maxOutput:]...), true
	}
	return len(b), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	text := string(t.text)
	if t.cut {
		_, text, _ = strings.Cut(text, "\n")
	}
	return strings.ToValidUTF8(text, "?")
}
