package cluster_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/media/memnet"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/cluster"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/membership"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/need"
	"github.com/tendril/tendril/internal/shared/etcd/etcdtest"
	"github.com/tendril/tendril/rendezvous/rpc"
	"github.com/tendril/tendril/testnet"
	"github.com/tendril/tendril/testnet/topology"
)

const (
	router = "r4" // the one node that is no supervisor
	delay  = 2 * time.Millisecond
)

var supervisors = []string{"r1", "r2", "r3"}

const mesh = `
name: mesh
topology:
  nodes: {r1: {}, r2: {}, r3: {}, r4: {}}
  links:
    - endpoints: ["r1:eth2", "r2:eth1"]
    - endpoints: ["r1:eth3", "r3:eth1"]
    - endpoints: ["r1:eth4", "r4:eth1"]
    - endpoints: ["r2:eth3", "r3:eth2"]
    - endpoints: ["r2:eth4", "r4:eth2"]
    - endpoints: ["r3:eth4", "r4:eth3"]
`

// A domain is four nodes in memory, each wired to every other, and a real etcd.
type domain struct {
	*testing.T
	*testnet.Memory
	plan    *topology.Topology
	etcd    *etcdtest.Cluster
	links   map[string]*etcdtest.Link // of the nodes whose config names etcd
	clients map[string]*rpc.Client
	strays  map[string]int // by words: the tasks that a node took as its own

	mu         sync.Mutex
	writes     []string // to the router's kernel
	afterWrite func()
	stalled    bool // no agent delegates
}

// newDomain has one supervisor, r1, and no use for etcd yet.
func newDomain(t *testing.T) *domain { return newDomainOf(t, mesh) }

func newDomainOf(t *testing.T, lab string) *domain {
	d := &domain{T: t, plan: must.Get(topology.Parse("mesh.clab.yml", []byte(lab))), links: map[string]*etcdtest.Link{}, clients: map[string]*rpc.Client{}, strays: map[string]int{}}
	d.etcd = must.Get(etcdtest.Start(t.Context(), need.Program(t, "etcd"), t.TempDir()))
	t.Cleanup(d.etcd.Close)
	d.Memory = must.Get(testnet.UpInMemory(t.Context(), d.plan, testnet.MemoryOptions{Configure: d.configure}))
	t.Cleanup(func() { must.Do(d.Close()) })
	for _, name := range d.plan.Routers() {
		d.clients[name] = must.Get(d.Client(name))
		t.Cleanup(func() { d.clients[name].Close() })
	}
	d.part()
	return d
}

func (d *domain) configure(node string, cfg *asa.Config) {
	cfg.Agent.Agent, cfg.Logger = routeAdder{d}, slog.New(slog.NewTextHandler(d.Output(), nil)).With("node", node)
	if link := d.links[node]; link != nil {
		cfg.Etcd = asa.EtcdConfig{Endpoints: link.Endpoints, CA: d.etcd.CA, Cert: d.etcd.Cert, Key: d.etcd.Key}
	}
	if node == router {
		cfg.Tools.Kernel = watchedKernel{cfg.Tools.Kernel, d}
	}
}

// grow goes from one supervisor to three, as docs/availability.md says.
func (d *domain) grow() *domain {
	for _, name := range supervisors {
		if name != "r1" {
			d.retry("add "+name, func(ctx context.Context) error {
				_, err := membership.OpAddSupervisor.Call(ctx, d.clients[d.leader()], membership.AddSupervisorInput{Node: name})
				return err
			})
		}
		d.links[name] = must.Get(d.etcd.NewLink(delay))
		d.Cleanup(d.links[name].Close)
		d.restart(name)
	}
	d.await("every node knows three supervisors", func() bool { return slices.Equal(d.status(router).Supervisors, supervisors) })
	return d
}

func (d *domain) restart(node string) {
	if d.Node(node) != nil {
		must.Do(d.Kill(d.Context(), node))
	}
	must.Do(d.Restart(d.Context(), node))
}

// part silences the wires between some nodes and the rest, and heals all others.
func (d *domain) part(side ...string) {
	for i, link := range d.plan.Links {
		d.Wire(i).Set(memnet.Conditions{Delay: delay, Silent: slices.Contains(side, link.A.Node) != slices.Contains(side, link.B.Node)})
	}
}

// crash ends a supervisor with no word to anyone.
func (d *domain) crash(node string) {
	d.links[node].Cut(true)
	d.part(node)
	must.Do(d.Kill(d.Context(), node))
}

func (d *domain) retry(what string, try func(context.Context) error) {
	d.Helper()
	for began := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		ctx, cancel := context.WithTimeout(d.Context(), 10*time.Second)
		err := try(ctx)
		if cancel(); err == nil {
			return
		}
		if time.Since(began) > time.Minute {
			d.Fatalf("%s: %v", what, err)
		}
	}
}

func (d *domain) await(what string, holds func() bool) {
	d.Helper()
	d.retry(what, func(context.Context) error {
		if !holds() {
			return context.DeadlineExceeded
		}
		return nil
	})
}

func (d *domain) status(node string) cluster.Status {
	s, _ := cluster.OpStatus.Call(d.Context(), d.clients[node], struct{}{}) // a node that is down leads nothing
	return s
}

// leader waits until the router follows a supervisor that leads, other than those named.
func (d *domain) leader(not ...string) (name string) {
	d.Helper()
	d.await("a supervisor leads", func() bool {
		s := d.status(router)
		name = s.Leader
		return s.Term > 0 && !slices.Contains(not, name) && d.status(name).Leading
	})
	return name
}

// atLeader makes a request that is safe to repeat, since on a busy machine a term may end at any time.
func (d *domain) atLeader(what string, try func(context.Context, *rpc.Client) error) {
	d.Helper()
	d.retry(what, func(ctx context.Context) error { return try(ctx, d.clients[d.leader()]) })
}

// routeAdder plans to add the routes that an intent lists, one step each, on the
// router. It delegates an intent that begins with "have" to the router's agent.
type routeAdder struct{ *domain }

func (routeAdder) Skills() []a2u.Skill { return nil }

func (a routeAdder) Think(ctx context.Context, job nma.Job) (nma.Outcome, error) {
	if routes, ok := strings.CutPrefix(job.Intent.NaturalLanguage.Text, "have "); ok {
		for a.isStalled() && ctx.Err() == nil {
			time.Sleep(10 * time.Millisecond)
		}
		reply, err := job.Desk.Delegate(ctx, nma.Request{Node: router, Intent: a2u.Words(routes)})
		return nma.Outcome{Summary: reply.Summary}, err
	}
	plan := &icon.Plan{Risk: icon.Low}
	for n := range strings.FieldsSeq(job.Intent.NaturalLanguage.Text) {
		if _, err := strconv.Atoi(n); err != nil {
			continue
		}
		route := linux.Route{Destination: netip.MustParsePrefix("192.0.2." + n + "/32"), Link: linux.Loopback}
		plan.Steps = append(plan.Steps, icon.Step{ID: "add-" + n, Node: router, Action: linux.AddRoute(route)})
	}
	return nma.Outcome{Plan: plan}, nil
}

func (d *domain) stall(stalled bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stalled = stalled
}

func (d *domain) isStalled() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.stalled
}

// submit returns a task of the leader's, and the same one for the same words. A
// supervisor whose term has just ended takes a task as its own, so that is tried again.
func (d *domain) submit(words string, waitSeconds uint8) (task a2u.Task) {
	d.atLeader("submit", func(ctx context.Context, c *rpc.Client) error {
		id := fmt.Sprintf("%x %d", sha256.Sum256([]byte(words)), d.strays[words])
		out, err := a2u.NewClient(c).Submit(ctx, a2u.SubmitInput{Metadata: a2u.Metadata{RequestID: id}, Intent: a2u.Words(words), WaitSeconds: waitSeconds})
		if task = out.Task; err == nil && len(d.stored("/tasks/open/"+task.ID)) == 0 {
			d.strays[words]++
			err = fmt.Errorf("%s is not shared", task.ID)
		}
		return err
	})
	return task
}

// propose returns a task of the leader's that waits for approval.
func (d *domain) propose(routes string) (task a2u.Task) {
	d.await("the task waits for approval", func() bool {
		task = d.submit(routes, 5)
		return task.State == a2u.AwaitingConfirmation
	})
	return task
}

func approve(ctx context.Context, c *rpc.Client, task a2u.Task) error {
	_, err := a2u.NewClient(c).Resolve(ctx, a2u.ResolveInput{Metadata: a2u.Metadata{RequestID: task.ID}, ConfirmationID: task.ConfirmationID, Action: a2u.Approve})
	return err
}

func (d *domain) approve(task a2u.Task) {
	d.atLeader("approve", func(ctx context.Context, c *rpc.Client) error { return approve(ctx, c, task) })
}

func (d *domain) wantState(node string, task a2u.Task, want a2u.TaskState) {
	d.Helper()
	d.retry("the task on "+node, func(ctx context.Context) (err error) {
		if task, err = a2u.NewClient(d.clients[node]).Task(ctx, task.ID); err == nil && task.State != want {
			if err = fmt.Errorf("it is %s, not %s: %s", task.State, want, task.Result.Summary); task.State.Final() {
				d.Fatal(err)
			}
		}
		return err
	})
}

type watchedKernel struct {
	linux.Kernel
	*domain
}

func (k watchedKernel) Change(ctx context.Context, c linux.Change) error {
	err := k.Kernel.Change(ctx, c)
	sign, object := "+", c.After
	if object == nil {
		sign, object = "-", c.Before
	}
	k.mu.Lock()
	k.writes = append(k.writes, fmt.Sprint(sign, object.(linux.Route).Destination.Addr().As4()[3]))
	after := k.afterWrite
	k.afterWrite = nil
	k.mu.Unlock()
	if after != nil {
		after()
	}
	return err
}

// holdNextWrite keeps the router from recording or answering for its next
// write, which it reports, until release is called.
func (d *domain) holdNextWrite() (written <-chan struct{}, release func()) {
	wrote, released := make(chan struct{}), make(chan struct{})
	d.mu.Lock()
	defer d.mu.Unlock()
	d.afterWrite = func() { close(wrote); <-released }
	release = sync.OnceFunc(func() { close(released) })
	d.Cleanup(release)
	return wrote, release
}

func (d *domain) wantWrites(want string) {
	d.Helper()
	d.mu.Lock()
	defer d.mu.Unlock()
	if got := strings.Join(d.writes, " "); got != want {
		d.Fatalf("the router's writes are %q, want %q", got, want)
	}
}
