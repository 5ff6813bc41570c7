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
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/go-multierror"

	"github.com/tendril/tendril/acp"
	"github.com/tendril/tendril/acp/media/memnet"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/rendezvous/rpc"
	"github.com/tendril/tendril/testnet/memkernel"
	"github.com/tendril/tendril/testnet/topology"
)

// MemoryOptions are the choices of [UpInMemory].
type MemoryOptions struct {
	// Configure, if set, may change a node's config before each of its starts.
	Configure func(node string, cfg *asa.Config)
	// Dir holds the nodes' keys and databases, in nodes/NAME. If an earlier lab
	// has left them there, the nodes go on from that state, on new routers.
	// Empty means a temporary directory, which Close removes.
	Dir string
	// Seed drives the loss on the ACP's links.
	Seed uint64
}

// Memory is a lab of real nodes on simulated wires and kernels, all in this
// process. It opens no socket, so it also works under testing/synctest.
type Memory struct {
	*Lab
	sim *simulation
}

// UpInMemory builds a lab in memory. Its setup commands must be among those of
// [Lab.Configure]; sysctls that the simulated kernel lacks are passed over.
func UpInMemory(ctx context.Context, plan *topology.Topology, opts MemoryOptions) (*Memory, error) {
	if err := plan.Check(); err != nil {
		return nil, err
	}
	s := &simulation{MemoryOptions: opts, plan: plan, hosts: map[string]*host{}, segments: map[int]*segment{}}
	if s.temporary = opts.Dir == ""; s.temporary {
		var err error
		if s.Dir, err = os.MkdirTemp("", "tendril-memory-"); err != nil {
			return nil, err
		}
	}
	m := &Memory{&Lab{do: newWorld(plan, s).do, client: s.client, status: s.status}, s}
	err := s.build(ctx)
	if err == nil {
		err = m.Converge(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

// Node returns a node, or nil if it is not running.
func (m *Memory) Node(name string) *asa.Node { return m.sim.node(name) }

// Kernel returns a node's router, or nil if there is no such node.
func (m *Memory) Kernel(name string) *memkernel.Kernel {
	if h := m.sim.hosts[name]; h != nil {
		return h.kernel
	}
	return nil
}

// Wire returns what carries the ACP over the topology's nth link, from 0. It can
// be delayed or silenced without waiting for the lab, whose State does not show that.
func (m *Memory) Wire(link int) *memnet.Wire { return m.sim.segments[link].frames }

// StateDir returns a node's state directory, which has the operator's credential.
func (m *Memory) StateDir(node string) string { return stateDir(m.sim.Dir, node) }

// Close stops every node, and returns the errors that any stopped with.
func (m *Memory) Close() error {
	var closing multierror.Group
	for _, h := range m.sim.hosts {
		closing.Go(h.stop)
	}
	errs := closing.Wait()
	if m.sim.temporary {
		errs = multierror.Append(errs, os.RemoveAll(m.sim.Dir))
	}
	return errs.ErrorOrNil()
}

// simulation is the hardware of a lab in memory. Each wire is there twice: the
// ACP's frames cross memnet's, and probes cross memkernel's.
type simulation struct {
	MemoryOptions
	temporary bool
	plan      *topology.Topology
	hosts     map[string]*host
	segments  map[int]*segment // by index of link
}

type host struct {
	kernel    *memkernel.Kernel
	media     *memnet.Host
	node      atomic.Pointer[asa.Node]
	noCarrier sync.Map // by interface name
}

func (h *host) stop() error {
	if node := h.node.Swap(nil); node != nil {
		return node.Close()
	}
	return nil
}

type segment struct {
	frames *memnet.Wire
	probes *memkernel.Wire
}

func (s *simulation) build(ctx context.Context) error {
	s.wire()
	var problems []error
	for _, n := range s.plan.Nodes {
		if !n.Bridge {
			problems = append(problems, s.setUp(ctx, n))
		}
	}
	if err := errors.Join(problems...); err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Join(s.Dir, nodesDir)); errors.Is(err, fs.ErrNotExist) {
		if err := Provision(filepath.Join(s.Dir, nodesDir), s.plan); err != nil {
			return err
		}
	}
	for _, name := range s.plan.Routers() {
		if err := s.start(ctx, name); err != nil {
			return fmt.Errorf("start %s: %w", name, err)
		}
	}
	return nil
}

func (s *simulation) wire() {
	media, kernels := memnet.New(s.Seed), memkernel.New()
	for _, name := range s.plan.Routers() {
		s.hosts[name] = &host{kernel: kernels.Add(name), media: media.NewHost()}
	}
	for _, links := range s.plan.Segments() {
		joined := &segment{frames: media.NewWire()}
		var ports []memkernel.Port
		for _, link := range links {
			s.segments[link], ports = joined, append(ports, s.ports(link)...)
		}
		for _, port := range ports {
			s.hosts[port.Kernel.Name()].media.Plug(port.Link, joined.frames)
		}
		joined.probes = kernels.Wire(ports...)
	}
	for _, n := range s.plan.Nodes {
		for _, stub := range n.Stubs {
			if !n.Bridge {
				kernels.Wire(s.hosts[n.Name].kernel.Port(stub.Interface))
			}
		}
	}
	kernels.Watch(func(port memkernel.Port, carrier bool) {
		h := s.hosts[port.Kernel.Name()]
		h.noCarrier.Store(port.Link, !carrier)
		h.media.SetUp(port.Link, carrier)
	})
}

// ports returns those ends of a link that are on routers.
func (s *simulation) ports(link int) (ports []memkernel.Port) {
	for _, end := range []topology.Endpoint{s.plan.Links[link].A, s.plan.Links[link].B} {
		if h := s.hosts[end.Node]; h != nil {
			ports = append(ports, h.kernel.Port(end.Interface))
		}
	}
	return ports
}

func (s *simulation) setUp(ctx context.Context, n topology.Node) error {
	kernel := s.hosts[n.Name].kernel
	problems := []error{
		linux.Do(ctx, kernel, linux.SetSysctl(linux.Forwarding4, 1)),
		linux.Do(ctx, kernel, linux.SetSysctl(linux.Forwarding6, 1)),
	}
	var names []string
	for _, l := range s.plan.Links {
		for _, end := range []topology.Endpoint{l.A, l.B} {
			if end.Node == n.Name {
				names = append(names, end.Interface)
				problems = append(problems, linux.Do(ctx, kernel, linux.SetMTU(end.Interface, cmp.Or(l.MTU, topology.DefaultMTU))))
			}
		}
	}
	known := linux.SysctlNames(append(names, linux.Loopback)...)
	for _, c := range n.Setup {
		if c.Args[0] == "sysctl" {
			c.Args = slices.DeleteFunc(slices.Clone(c.Args), func(pair string) bool {
				key, _, isPair := strings.Cut(pair, "=")
				return isPair && !slices.Contains(known, key)
			})
		}
		if len(c.Args) > 1 {
			problems = append(problems, configure(c, doOn(ctx, kernel)))
		}
	}
	return errors.Join(problems...)
}

func (s *simulation) withKernel(node string, f func(linux.Kernel) error) error {
	return f(s.hosts[node].kernel)
}

func (s *simulation) impair(link int, c Condition) error {
	joined, ports := s.segments[link], s.ports(link)
	switch {
	case c.Rate != 0:
		return errors.New("a lab in memory cannot limit rates")
	case len(ports) == 0, len(ports) == 1 && c.Loss != 0:
		return errors.New("on a LAN, a lab in memory can only cut and heal a router's link")
	}
	joined.frames.Set(memnet.Conditions{Loss: c.Loss})
	joined.probes.Impair(c.Loss, 0)
	if c.Cut {
		joined.probes.Cut(false, ports...)
	} else {
		joined.probes.Heal(ports...)
	}
	return nil
}

func (s *simulation) noCarrier(link int) bool {
	return slices.ContainsFunc(s.ports(link), func(port memkernel.Port) bool {
		lost, _ := s.hosts[port.Kernel.Name()].noCarrier.Load(port.Link)
		return lost == true
	})
}

func (s *simulation) start(ctx context.Context, name string) error {
	h := s.hosts[name]
	cfg := asa.Config{StateDir: stateDir(s.Dir, name), NoSockets: true}
	cfg.Tools.Kernel, cfg.ACP.Media, cfg.ACP.Interfaces = h.kernel, h.media, []string{"*"}
	if s.Configure != nil {
		s.Configure(name, &cfg)
	}
	node, err := asa.Start(ctx, cfg)
	h.node.Store(node)
	return err
}

func (s *simulation) kill(name string) error { return s.hosts[name].stop() }

func (s *simulation) stopped(name string) string {
	if s.node(name) == nil {
		return "killed"
	}
	return ""
}

func (s *simulation) node(name string) *asa.Node {
	if h := s.hosts[name]; h != nil {
		return h.node.Load()
	}
	return nil
}

func (s *simulation) running(name string) (*asa.Node, error) {
	if node := s.node(name); node != nil {
		return node, nil
	}
	return nil, fmt.Errorf("%s is not running", name)
}

func (s *simulation) status(_ context.Context, name string) (acp.Status, error) {
	node, err := s.running(name)
	if err != nil {
		return acp.Status{}, err
	}
	return node.ACP().Status(), nil
}

func (s *simulation) client(name string) (*rpc.Client, error) {
	_, operator, err := openNode(s.Dir, name)
	if err != nil {
		return nil, err
	}
	return rpc.NewClient(operator, func(ctx context.Context) (net.Conn, error) {
		node, err := s.running(name)
		if err != nil {
			return nil, err
		}
		return node.Dial(ctx)
	}), nil
}
