package dial

import (
	"bytes"
	"errors"
	"io"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/tendril/tendril/rendezvous/rpc"
)

const (
	// exitGrace is how long a command may take to end by itself once its stream has closed.
	exitGrace    = time.Second
	maxComplaint = 1024
)

// A process is a command's standard input and output.
type process struct {
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stdout io.ReadCloser
	stderr complaint
	wait   func() error
	spoke  bool
}

func start(words []string) (_ io.ReadWriteCloser, err error) {
	p := &process{cmd: exec.Command(words[0], words[1:]...)}
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	p.cmd.Stderr, p.cmd.WaitDelay, p.wait = &p.stderr, exitGrace, sync.OnceValue(p.cmd.Wait)
	if p.stdin, err = p.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if p.stdout, err = p.cmd.StdoutPipe(); err != nil {
		return nil, err
	}
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	return p, nil
}

// Read tells why a command failed without a word of output. Later failures are
// left to its protocol: sshd ends even a good session with the status 255.
func (p *process) Read(b []byte) (int, error) {
	n, err := p.stdout.Read(b)
	if p.spoke = p.spoke || n > 0; p.spoke || err == nil {
		return n, err
	}
	if exit, failed := errors.AsType[*exec.ExitError](p.wait()); failed {
		return 0, rpc.Errorf(rpc.Conflict, "%s ended with %v, saying %q", p.cmd.Args[0], exit, bytes.TrimSpace(p.stderr))
	}
	return 0, io.EOF
}

// Write drops what a command no longer reads, so that its output, or its
// failure, still reaches the caller.
func (p *process) Write(b []byte) (int, error) {
	_, _ = p.stdin.Write(b)
	return len(b), nil
}

func (p *process) CloseWrite() error { return p.stdin.Close() }

func (p *process) Close() error {
	p.stdin.Close()
	p.stdout.Close()
	kill := time.AfterFunc(exitGrace, func() { _ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL) })
	defer kill.Stop()
	_ = p.wait() // the caller has gone, and cannot be told the status
	return nil
}

// A complaint keeps the start of a command's standard error.
type complaint []byte

func (c *complaint) Write(b []byte) (int, error) {
	*c = append(*c, b[:min(len(b), maxComplaint-len(*c))]...)
	return len(b), nil
}
