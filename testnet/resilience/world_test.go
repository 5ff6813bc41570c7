package resilience_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tendril/tendril/acp/media/memnet"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/icon/policy"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/shared"
	"github.com/tendril/tendril/internal/wait"
	"github.com/tendril/tendril/rendezvous/rpc"
	"github.com/tendril/tendril/testnet"
	"github.com/tendril/tendril/testnet/topology"
)

// Under this policy a plan of r2's agent may run unasked, up to medium risk.
const rules = `
inventory:
  tools: {device: [set]}
agents:
  r2: {authority: autonomous}
rules:
  - {name: sacred, match: {objects: [sacred]}, then: deny}
`

var baseline = map[string]string{"shared 0": "original", "shared 1": "original", "sacred 0": "original"}

// A world is a ring of nodes, those who use it, and a record of all that they
// saw, which is kept outside the nodes.
type world struct {
	seed     uint64
	dir      string
	plan     *topology.Topology
	machines map[string]*machine
	people   map[string]pki.Credential
	// several is set once every node is a supervisor.
	several bool
	// sabotage, if set, changes the config of each node.
	sabotage func(*asa.Config)

	// These last for one era.
	lab     *testnet.Memory
	clients map[string]*rpc.Client
	etcd    shared.Store

	mu    sync.Mutex
	luck  *rand.Rand
	links []memnet.Conditions
	record
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{seed: seed, dir: t.TempDir(), plan: must.Get(topology.Load("ring:3")), machines: map[string]*machine{}, record: newRecord()}
	w.luck, w.links = w.dice(0), make([]memnet.Conditions, len(w.plan.Links))
	for _, name := range w.plan.Routers() {
		w.machines[name] = &machine{world: w, name: name, objects: maps.Clone(baseline)}
	}
	// The domain is founded long before it is used, so that its clocks can be set back.
	w.era(t, time.Time{}, func(ctx context.Context) {
		w.people = map[string]pki.Credential{"operator": must.Get(stateOf(w.lab, "r1").Operator())}
		for _, name := range []string{"alice", "bob", "carol", "dave"} {
			w.people[name] = issue(w.lab, name, pki.Person, pki.Propose, pki.Approve, pki.Intervene)
		}
		w.people["oss"], w.people["bot"] = issue(w.lab, "oss", pki.System, pki.Propose), issue(w.lab, "bot", pki.Agent, pki.Propose)
		check(t, second(policy.OpApply.Call(ctx, w.client("operator", "r1"), policy.ApplyInput{Document: rules})))
	})
	return w
}

// opening is a day after the clock of a bubble begins.
var opening = time.Date(2000, 1, 2, 0, 0, 0, 0, time.UTC)

// dice gives each actor a sequence of its own, which the scheduler cannot disturb.
func (w *world) dice(actor int) *rand.Rand { return rand.New(rand.NewPCG(w.seed, uint64(actor))) }

// era starts the nodes with their clocks at some time, runs f, and crashes them
// all. It returns the time of that.
func (w *world) era(t *testing.T, start time.Time, f func(context.Context)) (end time.Time) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(start))
		w.mend()
		if w.several {
			defer w.openEtcd()() //nolint:errcheck // nothing is written any more
		}
		lab, err := testnet.UpInMemory(t.Context(), w.plan, testnet.MemoryOptions{Dir: w.dir, Seed: w.seed, Configure: w.configure})
		check(t, err)
		w.locked(func() { w.lab, w.clients = lab, map[string]*rpc.Client{} })
		for name, m := range w.machines {
			w.clients[name] = rpc.NewClient(pki.Credential{}, m.dial)
		}
		defer w.powerOff()
		ctx, cancel := context.WithCancel(t.Context())
		var repairs sync.WaitGroup
		defer repairs.Wait()
		defer cancel()
		repairs.Go(func() { w.restartCrashed(ctx) })
		f(ctx)
		end = time.Now()
	})
	return end
}

func (w *world) configure(node string, cfg *asa.Config) {
	if w.machines[node].boot(cfg); w.sabotage != nil {
		w.sabotage(cfg)
	}
}

func (w *world) powerOff() {
	lab := w.lab
	w.locked(func() {
		for _, m := range w.machines {
			m.process.dead = true
		}
		w.rewire()
		w.lab = nil
	})
	for _, client := range w.clients {
		client.Close()
	}
	_ = lab.Close() // the dead cannot store their last words
}

// restartCrashed is the nodes' service manager. A node may crash again as it recovers.
func (w *world) restartCrashed(ctx context.Context) {
	for wait.For(ctx, time.Second) == nil {
		for _, name := range w.plan.Routers() {
			if w.machines[name].current().alive() && w.lab.Node(name) != nil {
				continue
			}
			_ = w.lab.Kill(ctx, name) // as in powerOff
			if err := w.lab.Restart(ctx, name); err != nil {
				w.locked(func() { w.note("%s did not start: %v", name, err) })
			}
		}
	}
}

func (w *world) locked(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

func (w *world) client(person, node string) *rpc.Client {
	return w.clients[node].As(func() pki.Credential { return w.people[person] })
}

// rewire needs the lock.
func (w *world) rewire() {
	for i := 0; w.lab != nil && i < len(w.links); i++ {
		c, l := w.links[i], w.plan.Links[i]
		c.Silent = c.Silent || w.machines[l.A.Node].process.dead || w.machines[l.B.Node].process.dead
		w.lab.Wire(i).Set(c)
	}
}

// mend ends every fault.
func (w *world) mend() {
	w.locked(func() {
		clear(w.links)
		for _, m := range w.machines {
			m.fuse, m.diskFull, m.flaky, m.noEtcd = 0, time.Time{}, time.Time{}, time.Time{}
		}
		w.rewire()
	})
}

// wreak causes a fault every few seconds.
func (w *world) wreak(ctx context.Context, dice *rand.Rand) {
	for wait.For(ctx, upTo(dice, 5*time.Second)) == nil {
		m, link := w.machines[pick(dice, w.plan.Routers()...)], dice.IntN(len(w.links))
		faults := 10
		if w.several {
			faults = 13
		}
		w.mu.Lock()
		switch dice.IntN(faults) {
		case 10, 11, 12:
			m.noEtcd = time.Now().Add(upTo(dice, 6*time.Second))
			w.inflict("losses of etcd", "%s until %s", m.name, m.noEtcd.Format(clockFormat))
		case 0, 1, 2:
			m.fuse = 1 + dice.IntN(30)
		case 3:
			for i, l := range w.plan.Links {
				w.links[i].Silent = l.A.Node == m.name || l.B.Node == m.name
			}
			w.inflict("partitions", "%s", m.name)
		case 4:
			w.links[link] = pick(dice, memnet.Conditions{Cut: true}, memnet.Conditions{Loss: 0.2}, memnet.Conditions{Delay: upTo(dice, 400*time.Millisecond)})
			w.inflict("cut, lossy or slow links", "%s: %+v", w.plan.Links[link].A, w.links[link])
		case 5:
			m.flaky = time.Now().Add(upTo(dice, 10*time.Second))
		case 6:
			m.diskFull = time.Now().Add(upTo(dice, 5*time.Second))
			w.inflict("full disks", "%s until %s", m.name, m.diskFull.Format(clockFormat))
		default:
			clear(w.links)
			w.note("the links are healed")
		}
		w.rewire()
		w.mu.Unlock()
	}
}

func pick[T any](dice *rand.Rand, among ...T) T { return among[dice.IntN(len(among))] }

func upTo(dice *rand.Rand, most time.Duration) time.Duration {
	return time.Duration(dice.Int64N(int64(most)))
}

// A tally counts what happened, by kind.
type tally map[string]int

func (t tally) String() string {
	var parts []string
	for _, kind := range slices.Sorted(maps.Keys(t)) {
		parts = append(parts, fmt.Sprint(t[kind], " ", kind))
	}
	return strings.Join(parts, "; ")
}
