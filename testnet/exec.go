package testnet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
)

// Process is a command to run in a node. It sees the host's files, and the
// lab's processes. There `tendril` is the lab's own binary, and talks to that
// node as the operator.
type Process struct {
	Args []string
	// Env and Dir are the caller's if they are empty.
	Env []string
	Dir string
	// Nil is the null device. If all three are the terminal that the caller is in
	// the foreground of, the command has the use of it, with job control.
	Stdin, Stdout, Stderr *os.File
	// Signals are passed on to the command and the processes that it has started.
	Signals <-chan os.Signal
}

// program is the part of a Process that the holder is sent.
type program struct {
	Args, Env []string
	Dir       string
	Terminal  bool // standard input becomes its controlling terminal
	Crowded   bool // it shares the CPUs with many others

	frr      string // the directory of the node's FRR, if it has one
	confined bool   // it may write nowhere else
}

// Exec runs a command in a node and returns its exit code as a shell would: 128
// plus the signal that ended it, or 126 or 127 with an error if it could not
// start. The command is killed if ctx or the calling process ends first.
func (n *Namespaces) Exec(ctx context.Context, node string, p Process) (code int, err error) {
	if len(p.Args) == 0 {
		return 0, errors.New("no command to run")
	}
	if p.Env == nil {
		p.Env = os.Environ()
	}
	if p.Dir, err = filepath.Abs(p.Dir); err != nil {
		return 0, err
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return 0, err
	}
	defer null.Close()
	p.Stdin, p.Stdout, p.Stderr = cmp.Or(p.Stdin, null), cmp.Or(p.Stdout, null), cmp.Or(p.Stderr, null)
	restore, terminal := borrowTerminal(&p)
	if terminal {
		defer restore()
	}
	req := request{Op: opExec, Node: node, Program: program{Args: p.Args, Env: p.Env, Dir: p.Dir, Terminal: terminal}}
	err = n.call(ctx, func(holder *line) error {
		if err := holder.send(req, p.Stdin, p.Stdout, p.Stderr); err != nil {
			return err
		}
		ended := make(chan struct{})
		defer close(ended)
		go relaySignals(p.Signals, holder, ended)
		r, err := holder.reply()
		code = r.ExitCode
		return err
	})
	return code, err
}

func relaySignals(signals <-chan os.Signal, holder *line, ended <-chan struct{}) {
	for {
		select {
		case <-ended:
			return
		case sig := <-signals:
			if number, ok := sig.(syscall.Signal); !ok || holder.send(int(number)) != nil {
				return
			}
		}
	}
}

// Output runs a command in a node and returns its standard output. If the
// command fails, the error holds its standard error.
func (n *Namespaces) Output(ctx context.Context, node string, args ...string) (string, error) {
	stdout, output, err := capture()
	if err != nil {
		return "", err
	}
	stderr, complaints, err := capture()
	if err != nil {
		return output(), err
	}
	code, err := n.Exec(ctx, node, Process{Args: args, Stdout: stdout, Stderr: stderr})
	if text := complaints(); err == nil && code != 0 {
		err = fmt.Errorf("%q on %s: exit code %d: %s", args, node, code, text)
	}
	return output(), err
}

// capture returns a pipe, and a function that closes it and returns what came.
func capture() (*os.File, func() string, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	text := make(chan []byte)
	go func() {
		defer r.Close()
		all, _ := io.ReadAll(r) // a pipe only ends
		text <- all
	}()
	return w, func() string {
		w.Close()
		return string(<-text)
	}, nil
}
