package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os/exec"

	"github.com/go-json-experiment/json"
	"golang.org/x/sys/unix"

	"github.com/tendril/tendril/internal/namespace"
)

// A Process is a program in a namespace, which may take requests and give
// answers as lines of JSON.
type Process struct {
	cmd    *exec.Cmd
	in     io.Writer
	out    *bufio.Reader
	stderr bytes.Buffer
}

// start starts a command in a namespace. All pinned processes share one core,
// which suits programs that only take turns.
func start(in *namespace.Net, cmd *exec.Cmd, pinned bool) (*Process, error) {
	p := &Process{cmd: cmd}
	cmd.Stderr = &p.stderr
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	p.in, p.out = stdin, bufio.NewReader(stdout)
	return p, in.Do(func() error {
		if !pinned {
			return cmd.Start()
		}
		var all, one unix.CPUSet
		if err := unix.SchedGetaffinity(0, &all); err != nil {
			return err
		}
		for cpu := 0; one.Count() == 0; cpu++ {
			if all.IsSet(cpu) {
				one.Set(cpu)
			}
		}
		return errors.Join(unix.SchedSetaffinity(0, &one), cmd.Start(), unix.SchedSetaffinity(0, &all))
	})
}

// Send writes a line of JSON to the process.
func (p *Process) Send(request any) error {
	line, err := json.Marshal(request)
	if err == nil {
		_, err = p.in.Write(append(line, '\n'))
	}
	return err
}

// Receive reads the process's next line of JSON.
func (p *Process) Receive(answer any) error {
	line, err := p.out.ReadBytes('\n')
	if err != nil {
		p.Stop()
		return fmt.Errorf("%s ended: %s", p.cmd, bytes.TrimSpace(p.stderr.Bytes()))
	}
	return json.Unmarshal(line, answer)
}

// Stop kills the process and waits for it. It may be called more than once.
func (p *Process) Stop() {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait() // says only that it was killed
}
