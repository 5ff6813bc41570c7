package testnet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/tendril/tendril/acp"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/internal/unixsocket"
	"github.com/tendril/tendril/rendezvous/rpc"
	"github.com/tendril/tendril/testnet/topology"
)

// ErrUnsupported is the error of [Up] on a system that is not Linux, forbids
// user namespaces or lacks virtual links. [UpInMemory] works there.
var ErrUnsupported = errors.New("this system refuses network namespaces")

// Options are the choices of [Up].
type Options struct {
	// Name makes the lab outlive the calling process, for [Open] to find. A lab
	// with no name ends with the process, however that ends, and writes no file.
	Name string
	// Binary is the tendril program. Empty means the one on PATH.
	Binary string
	// Configs maps nodes to their config files. The key "" is for all the others.
	Configs map[string]string
	// Progress, if set, is called as the lab comes up, one call at a time.
	Progress func(Progress)
}

// Progress is how far one stage of a lab's start has come.
type Progress struct {
	Stage       string
	Done, Total int
}

// Namespaces is a lab whose nodes are network namespaces, each running
// `tendril run` on all its links.
type Namespaces struct {
	*Lab
	dir string
	// Only the process that started the lab has these.
	holder *os.Process
	parent *line
	ended  chan struct{}
}

// order is what a holder is to build, and report is how that is going.
type (
	order struct {
		Plan    *topology.Topology
		Dir     string
		Private bool
		Configs map[string]string
	}
	report struct {
		Progress    Progress
		Started     bool
		Error       string
		Unsupported bool
	}
)

// The holder's descriptors beyond the standard three.
const parentFD, lockFD = 3, 4

// Up builds a lab of namespaces. If it fails, or ctx ends first, nothing is left.
func Up(ctx context.Context, plan *topology.Topology, opts Options) (*Namespaces, error) {
	o, err := newOrder(plan, opts)
	if err != nil {
		return nil, err
	}
	var claimed *os.File
	if !o.Private {
		if claimed, err = claim(opts.Name); err != nil {
			return nil, err
		}
		defer claimed.Close() // the holder keeps the lock
		o.Dir = claimed.Name()
	}
	n := newNamespaces(o.Dir)
	if err := n.startHolder(cmp.Or(opts.Binary, "tendril"), claimed); err != nil {
		if !o.Private {
			err = errors.Join(err, removeLab(o.Dir))
		}
		return nil, err
	}
	if o.Private {
		n.dir = fmt.Sprintf("/proc/%d/root%s", n.holder.Pid, privateDir)
	}
	if opts.Progress == nil {
		opts.Progress = func(Progress) {}
	}
	if err := n.bringUp(ctx, o, opts.Progress); err != nil {
		return nil, errors.Join(cmp.Or(context.Cause(ctx), err), n.Close())
	}
	return n, nil
}

func newOrder(plan *topology.Topology, opts Options) (order, error) {
	if err := plan.Check(); err != nil {
		return order{}, err
	}
	named := *plan
	named.Name = cmp.Or(opts.Name, plan.Name)
	o := order{Plan: &named, Dir: privateDir, Private: opts.Name == "", Configs: map[string]string{}}
	for node, file := range opts.Configs {
		if node != "" {
			if err := checkRouter(plan, node); err != nil {
				return o, fmt.Errorf("config %s: %w", file, err)
			}
		}
		path, err := filepath.Abs(file)
		if err == nil {
			_, err = os.Stat(path)
		}
		if err != nil {
			return o, err
		}
		o.Configs[node] = path
	}
	return o, nil
}

func (n *Namespaces) bringUp(ctx context.Context, o order, progress func(Progress)) error {
	defer context.AfterFunc(ctx, func() { _ = n.holder.Kill() })()
	err := n.parent.send(o)
	for r := (report{}); !r.Started; {
		if r = (report{}); err == nil {
			err = n.parent.receive(&r)
		}
		switch {
		case err != nil:
			return fmt.Errorf("the lab's holder, `tendril lab hold`, ended early: %w", err)
		case r.Unsupported:
			return fmt.Errorf("%w: %s", ErrUnsupported, r.Error)
		case r.Error != "":
			return errors.New(r.Error)
		case !r.Started:
			progress(r.Progress)
		}
	}
	if err := n.ready(ctx, o.Plan.Routers(), progress); err != nil || o.Private {
		return err
	}
	const detach = true
	return n.parent.send(detach)
}

// Open finds a lab that has a name. An empty name means the only lab that is up.
func Open(name string) (*Namespaces, error) {
	dir, err := find(name)
	if err != nil {
		return nil, err
	}
	return newNamespaces(dir), nil
}

func newNamespaces(dir string) *Namespaces {
	n := &Namespaces{dir: dir}
	n.Lab = &Lab{do: n.do, client: n.client, status: n.status}
	return n
}

// Dir returns the lab's directory, which [Open] takes in place of a name.
func (n *Namespaces) Dir() string { return n.dir }

// StateDir returns a node's state directory, which has the operator's credential.
func (n *Namespaces) StateDir(node string) string { return stateDir(n.dir, node) }

// Log returns what a node's daemon has printed, also after the lab has crashed.
func (n *Namespaces) Log(node string) (string, error) {
	text, err := os.ReadFile(logFile(n.dir, filepath.Base(node)))
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("the lab runs no node %q", node)
	}
	return string(text), err
}

// Signal sends a signal, such as SIGSTOP, to a node's daemon.
func (n *Namespaces) Signal(ctx context.Context, node string, sig syscall.Signal) error {
	_, err := n.do(ctx, request{Op: opSignal, Node: node, Signal: int(sig)})
	return err
}

// Dial connects to a TCP port on a node's loopback, such as RESTCONF's.
func (n *Namespaces) Dial(ctx context.Context, node string, port uint16) (conn net.Conn, err error) {
	err = n.call(ctx, func(holder *line) error {
		if _, err := holder.ask(request{Op: opDial, Node: node, Port: port}); err != nil {
			return err
		}
		if len(holder.files) != 1 {
			return errors.New("no file descriptor is free for the connection")
		}
		file := os.NewFile(holder.files[0], node)
		holder.files = nil
		defer file.Close()
		conn, err = net.FileConn(file)
		return err
	})
	return conn, err
}

// Close takes the lab down, also one that has crashed or hangs. When it
// returns, every process and file of the lab is gone.
func (n *Namespaces) Close() error {
	if n.holder != nil {
		_ = n.holder.Kill() // it may have ended
		<-n.ended
		n.parent.close()
	} else if err := n.killHolder(); err != nil {
		return err
	}
	if strings.HasSuffix(n.dir, privateDir) {
		return nil // it went with the holder
	}
	return removeLab(n.dir)
}

func (n *Namespaces) client(node string) (*rpc.Client, error) {
	dir, operator, err := openNode(n.dir, node)
	if err != nil {
		return nil, err
	}
	return rpc.NewClient(operator, dir.DialControl), nil
}

func (n *Namespaces) status(ctx context.Context, node string) (acp.Status, error) {
	client, err := n.client(node)
	if err != nil {
		return acp.Status{}, err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, pollDeadline)
	defer cancel()
	return asa.ACPStatus.Call(ctx, client, struct{}{})
}

func (n *Namespaces) do(ctx context.Context, req request) (r reply, err error) {
	err = n.call(ctx, func(holder *line) error {
		r, err = holder.ask(req)
		return err
	})
	for i, node := range r.State.Nodes {
		if !node.Bridge {
			r.State.Nodes[i].StateDir = n.StateDir(node.Name)
		}
	}
	return r, err
}

var errCrashed = errors.New("the lab has stopped; `tendril lab down` clears it, and `tendril lab up` starts it afresh")

// call gives f a line to the holder, which closes if ctx ends.
func (n *Namespaces) call(ctx context.Context, f func(*line) error) error {
	conn, err := unixsocket.Dial(ctx, filepath.Join(n.dir, holderSocket))
	if errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ENOENT) {
		return errCrashed
	} else if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	holder := &line{conn: conn.(*net.UnixConn)}
	defer holder.close()
	defer context.AfterFunc(ctx, func() { _ = holder.conn.Close() })()
	if err := f(holder); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

func (l *line) ask(req request, files ...*os.File) (reply, error) {
	if err := l.send(req, files...); err != nil {
		return reply{}, err
	}
	return l.reply()
}

func (l *line) reply() (r reply, err error) {
	if l.receive(&r) != nil {
		return r, errors.New("the lab was taken down")
	}
	if r.Error != "" {
		err = errors.New(r.Error)
	}
	return r, err
}
