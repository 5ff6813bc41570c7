package icon_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/asa/icon/policy"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/shared"
	"github.com/tendril/tendril/internal/store"
	"github.com/tendril/tendril/rendezvous/rpc"
	"github.com/tendril/tendril/testnet/memkernel"
)

// A lab is four routers on fake time: a triangle r1-r2-r3 with r4 hanging off
// r3. Each has a real gate, database and Linux tool over a simulated kernel.
// Gates reach each other only over links that are up. r1 is the supervisor.
//
// The link from rA to rB is named "to-rB". Tests judge by the kernels.
type lab struct {
	*testing.T
	authority *pki.Authority
	policy    *testPolicy
	routers   map[string]*router

	mu     sync.Mutex
	away   map[string]bool // cut off from the control plane
	writes []write
	tasks  int
}

// A write is one change that a gate made to a kernel.
type write struct {
	node, text string
	at         time.Time
}

var wires = [][2]string{{"r1", "r2"}, {"r2", "r3"}, {"r1", "r3"}, {"r3", "r4"}}

func inLab(t *testing.T, test func(l *lab)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		l := &lab{T: t, policy: &testPolicy{settings: icon.DefaultSettings()}, routers: map[string]*router{}, away: map[string]bool{}}
		l.authority = must.Get(pki.NewAuthority("example.net"))
		network := memkernel.New()
		for _, name := range []string{"r1", "r2", "r3", "r4"} {
			l.routers[name] = &router{lab: l, name: name, kernel: network.Add(name), keyring: must.Get(l.authority.IssueNode(name, name == "r1")), dir: t.TempDir()}
		}
		for i, wire := range wires {
			network.Wire(l.routers[wire[0]].kernel.Port("to-"+wire[1]), l.routers[wire[1]].kernel.Port("to-"+wire[0]))
			for end, name := range wire {
				l.byHand(name, linux.AddAddress("to-"+wire[1-end], netip.MustParsePrefix(fmt.Sprintf("10.%d.0.%d/24", i+1, end+1))))
			}
		}
		for _, r := range l.routers {
			r.start()
		}
		defer func() {
			for _, r := range l.routers {
				r.stop()
			}
		}()
		test(l)
	})
}

// A router outlives the processes that run on it.
type router struct {
	*lab
	name    string
	kernel  *memkernel.Kernel
	keyring *pki.Keyring
	dir     string
	wrap    func(icon.Tool) icon.Tool // if set, stands in for the tool

	// These are guarded by lab.mu.
	process *process
	// onWrite runs before each write of the gate, with after false, and after it.
	onWrite func(text string, after bool) error
}

// A process is one life of a router's daemon.
type process struct {
	*router
	*icon.Coordinator
	gate    *icon.Gate
	db      *store.DB
	log     *eventlog.Log
	server  *rpc.Server
	clients map[string]*rpc.Client
	engine  engine
	ctx     context.Context
	end     func()
	crashed bool // guarded by lab.mu
}

func (r *router) start() {
	ctx, cancel := context.WithCancel(context.Background())
	p := &process{router: r, ctx: ctx, clients: map[string]*rpc.Client{}, db: must.Get(store.Open(filepath.Join(r.dir, "db")))}
	p.log = must.Get(eventlog.Open(p.db, r.name))
	mux := rpc.NewMux()
	p.server = rpc.NewServer(mux, r.keyring, nil)
	for name := range r.routers {
		p.clients[name] = rpc.NewClient(r.keyring.Node(), func(ctx context.Context) (net.Conn, error) { return p.dial(ctx, name) })
	}
	var tool icon.Tool = must.Get(linux.Open(ctx, watchedKernel{r.kernel, p}, p.db, p.log))
	if r.wrap != nil {
		tool = r.wrap(tool)
	}
	var election *shared.Election
	if r.keyring.Node().Has(pki.Supervisor) {
		election = shared.Alone(must.Get(shared.OpenSQLite(p.db)), slog.New(slog.DiscardHandler))
	}
	p.gate = must.Get(icon.NewGate(ctx, icon.Config{
		Election: election,
		DB:       p.db, Log: p.log, Peers: peers{p}, Mux: mux, Tools: []icon.Tool{tool}, Policy: r.policy, Links: r.links,
		CheckGoal: func(_ context.Context, p icon.Proposal) error {
			if p.Plan.Goal != nil {
				return errors.New("it misses " + p.Plan.Goal.Text)
			}
			return nil
		},
	}))
	p.Coordinator = icon.NewCoordinator(p.gate)
	p.Attach(&p.engine)
	done := make(chan error, 1)
	go func() { done <- p.gate.Run(ctx) }()
	p.end = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil && !p.crashed {
			r.Error(err)
		}
		p.engine.running.Wait()
		for _, client := range p.clients {
			client.Close()
		}
		p.server.Close()
		p.log.Close()
		p.db.Close()
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	r.process = p
}

func (l *lab) on(name string) *process {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.routers[name].process
}

func (r *router) stop() { r.on(r.name).end() }

// crash is kill -9: the disk stays as it is this instant, and the process
// neither writes to the kernel nor speaks again.
func (l *lab) crash(name string) {
	p, dir := l.on(name), l.TempDir()
	l.mu.Lock()
	p.crashed = true
	l.mu.Unlock()
	// No other write can be halfway through while this one runs.
	l.check(p.db.Write(context.Background(), func(*store.Tx) error { return os.CopyFS(dir, os.DirFS(p.dir)) }))
	p.dir = dir
}

func (l *lab) restart(name string) {
	l.routers[name].stop()
	l.routers[name].start()
}

func (l *lab) setAway(name string, away bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.away[name] = away
}

func (l *lab) onWrite(name string, hook func(text string, after bool) error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.routers[name].onWrite = hook
}

func (r *router) links() (links []icon.Link) {
	up := func(node, to string) bool {
		link, ok := must.Get(r.routers[node].kernel.Snapshot(context.Background(), linux.KindLink)).Link("to-" + to)
		return ok && link.Up
	}
	for other := range r.routers {
		if up(r.name, other) && up(other, r.name) {
			links = append(links, icon.Link{Interface: "to-" + other, Neighbour: other})
		}
	}
	return links
}

func (p *process) reaches(to *process) bool {
	p.mu.Lock()
	cut := p.crashed || to.crashed || p != to && (p.away[p.name] || p.away[to.name])
	p.mu.Unlock()
	found := []string{p.name}
	for i := 0; i < len(found) && !slices.Contains(found, to.name); i++ {
		for _, link := range p.routers[found[i]].links() {
			if !slices.Contains(found, link.Neighbour) {
				found = append(found, link.Neighbour)
			}
		}
	}
	return !cut && slices.Contains(found, to.name)
}

var errNoPath = errors.New("no path")

func (p *process) dial(ctx context.Context, name string) (net.Conn, error) {
	to := p.on(name)
	if to == nil || !p.reaches(to) {
		return nil, errNoPath
	}
	conn, err := to.server.Dial(ctx)
	return path{conn, p, to}, err
}

// A path breaks when data would have to cross a cut, so an answer can be lost
// after its request has arrived.
type path struct {
	net.Conn
	from, to *process
}

func (c path) Write(b []byte) (int, error) {
	if !c.from.reaches(c.to) {
		return 0, errNoPath
	}
	return c.Conn.Write(b)
}

func (c path) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	if !c.from.reaches(c.to) {
		return 0, errNoPath
	}
	return n, err
}

type peers struct{ *process }

func (p peers) Keyring() *pki.Keyring                      { return p.keyring }
func (p peers) Client(node string) *rpc.Client             { return p.clients[node] }
func (p peers) Known() []string                            { return []string{"r1", "r2", "r3", "r4"} }
func (p peers) Nodes(context.Context) ([]string, error)    { return p.Known(), nil }
func (p peers) Supervisor(context.Context) (string, error) { return "r1", nil }

// A watchedKernel records what a gate writes.
type watchedKernel struct {
	linux.Kernel
	p *process
}

func (k watchedKernel) Change(ctx context.Context, c linux.Change) error {
	text := "- " + fmt.Sprint(c.Before)
	if c.After != nil {
		text = "+ " + fmt.Sprint(c.After)
	}
	if err := k.hook(text, false); err != nil {
		return err
	}
	if err := k.Kernel.Change(ctx, c); err != nil {
		return err
	}
	k.p.mu.Lock()
	k.p.writes = append(k.p.writes, write{k.p.name, text, time.Now()})
	k.p.mu.Unlock()
	return k.hook(text, true)
}

func (k watchedKernel) hook(text string, after bool) error {
	state := func() (func(string, bool) error, bool) {
		k.p.mu.Lock()
		defer k.p.mu.Unlock()
		return k.p.onWrite, k.p.crashed
	}
	if hook, crashed := state(); hook != nil && !crashed {
		if err := hook(text, after); err != nil {
			return err
		}
	}
	if _, crashed := state(); crashed {
		return errors.New("the process is dead")
	}
	return nil
}

// testPolicy is [policy.Default] until a test gives it rules.
type testPolicy struct {
	mu       sync.Mutex
	rules    func(icon.Question) icon.Verdict
	settings icon.Settings
}

func (p *testPolicy) Settings() icon.Settings {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.settings
}

func (p *testPolicy) Decide(q icon.Question) icon.Verdict {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.rules == nil {
		return policy.Default().Decide(q)
	}
	return p.rules(q)
}

func (l *lab) rule(rules func(icon.Question) icon.Verdict) {
	l.policy.mu.Lock()
	defer l.policy.mu.Unlock()
	l.policy.rules = rules
}

func (l *lab) set(change func(*icon.Settings)) {
	l.policy.mu.Lock()
	defer l.policy.mu.Unlock()
	change(&l.policy.settings)
}

func (l *lab) check(err error) {
	l.Helper()
	if err != nil {
		l.Fatal(err)
	}
}

func (l *lab) byHand(node string, a icon.Action) {
	l.Helper()
	l.check(linux.Do(context.Background(), l.routers[node].kernel, a))
}

// snapshot is the configuration of every kernel, one object a line.
func (l *lab) snapshot() string {
	var lines []string
	for name, r := range l.routers {
		for _, object := range must.Get(r.kernel.Snapshot(context.Background(), linux.Kinds()...)).Objects(linux.Kinds()...) {
			lines = append(lines, fmt.Sprint(name, " ", object))
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

func (l *lab) wantSnapshot(want string) {
	l.Helper()
	got, wanted := strings.Split(l.snapshot(), "\n"), strings.Split(want, "\n")
	for _, line := range got {
		if !slices.Contains(wanted, line) {
			l.Errorf("the kernels hold %q", line)
		}
	}
	for _, line := range wanted {
		if !slices.Contains(got, line) {
			l.Errorf("the kernels lack %q", line)
		}
	}
}

func (l *lab) written() []write {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.writes)
}

// wantWrites compares every write so far, in order. "r2+5" is r2 adding or
// replacing route 5, and "r2-5" deleting it.
func (l *lab) wantWrites(want ...string) {
	l.Helper()
	var got []string
	for _, w := range l.written() {
		short := w.node + w.text
		if _, rest, ok := strings.Cut(w.text, "192.0.2."); ok {
			short = w.node + w.text[:1] + rest[:strings.IndexAny(rest, "/ ")]
		}
		got = append(got, short)
	}
	if !slices.Equal(got, want) {
		l.Errorf("the gates wrote %q, want %q", got, want)
	}
}

// events returns what a node has logged of one kind.
func (l *lab) events(node string, kind eventlog.Kind) (events []eventlog.Event) {
	time.Sleep(time.Second) // for those that were only posted
	for e, err := range l.on(node).log.Read(context.Background(), eventlog.Filter{Kind: kind}) {
		l.check(err)
		events = append(events, e)
	}
	return events
}
