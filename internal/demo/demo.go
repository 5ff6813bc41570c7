// Package demo tells Tendril's story on a lab of its own, through the same
// interfaces as any user: a route is lost, the agents find out where, and the
// operator approves their repair and then undoes it.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/internal/show"
	"github.com/tendril/tendril/rendezvous/rpc"
	"github.com/tendril/tendril/testnet"
	"github.com/tendril/tendril/testnet/topology"
)

// Options are the choices of [Run].
type Options struct {
	// Binary is the tendril program, which each router runs.
	Binary string
	// In is where the operator's answer is read, unless Yes gives it.
	In  io.Reader
	Yes bool
	Out io.Writer
	// InMemory simulates the routers even where namespaces are allowed.
	InMemory bool
	// Record, if set, is told how each scene ended.
	Record func(Scene) error
	// Console, if set, takes over once the repair is proposed, or with Yes once
	// it is made. The lab stays up until it returns.
	Console func(ctx context.Context, operator *rpc.Client) error
}

// A Scene is one part of the story, for a program to read.
type Scene struct {
	Name string `json:"scene"`
	// Reachable is whether the latest ping across the lab was answered.
	Reachable *bool    `json:"reachable,omitzero"`
	Task      a2u.Task `json:"task,omitzero"`
}

// Run plays the demo. However the process ends, it leaves nothing behind.
func Run(ctx context.Context, opts Options) error {
	s := &story{Options: opts, colour: show.PaletteFor(opts.Out)}
	takeDown, err := s.bringUp(ctx)
	if err == nil {
		err = errors.Join(s.tell(ctx), takeDown())
	}
	if ctx.Err() != nil && (err != nil || s.Console == nil) { // Ctrl-C is how the console ends
		fmt.Fprintln(s.Out)
		return errors.New("the demo was interrupted, and its lab is gone")
	}
	if err == nil && !s.InMemory {
		s.say("The lab is gone. For one to keep: %s", s.colour.Bold("tendril lab up "+shape))
	}
	return err
}

func (s *story) bringUp(ctx context.Context) (takeDown func() error, err error) {
	plan, err := topology.Generate(shape)
	if err != nil {
		return nil, err
	}
	if !s.InMemory {
		lab, err := testnet.Up(ctx, plan, testnet.Options{Binary: s.Binary})
		if err == nil {
			s.lab = lab.Lab
			return lab.Close, nil
		} else if !errors.Is(err, testnet.ErrUnsupported) {
			return nil, err
		}
		fmt.Fprintln(s.Out, s.colour.Dim("This system refuses network namespaces, so the demo runs in memory."))
		s.InMemory = true
	}
	dir, remove, err := scratchDir()
	if err != nil {
		return nil, err
	}
	lab, err := testnet.UpInMemory(ctx, plan, testnet.MemoryOptions{Dir: dir})
	if err != nil {
		return nil, errors.Join(err, remove())
	}
	s.lab = lab.Lab
	return func() error { return errors.Join(lab.Close(), remove()) }, nil
}

// scratchDir makes a directory that goes even if this process is killed: a
// shell then reads the end of a pipe, and removes it.
func scratchDir() (dir string, remove func() error, err error) {
	if dir, err = os.MkdirTemp("", "tendril-demo-"); err != nil {
		return "", nil, err
	}
	janitor := exec.Command("/bin/sh", "-c", `read line; exec /bin/rm -rf -- "$1"`, "sh", dir)
	janitor.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if _, err := janitor.StdinPipe(); err != nil || janitor.Start() != nil {
		return dir, func() error { return os.RemoveAll(dir) }, nil //nolint:nilerr // the demo needs no shell
	}
	return dir, func() error {
		err := os.RemoveAll(dir)
		_ = janitor.Process.Kill()
		_ = janitor.Wait()
		return err
	}, nil
}
