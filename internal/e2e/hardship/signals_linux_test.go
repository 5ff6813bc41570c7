package hardship_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
)

var kills = flag.Int("kills", 20, "how many times a daemon is killed under load")

func TestKillsUnderLoad(t *testing.T) { signalUnderLoad(t, syscall.SIGKILL, *kills) }

func TestTerminationInTheMiddleOfAChange(t *testing.T) { signalUnderLoad(t, syscall.SIGTERM, 4) }

// routeWatch counts the kernels' own announcements of new routes.
type routeWatch struct {
	mu      sync.Mutex
	added   map[string]int // by prefix and node
	written chan struct{}  // ready only at the moment of a write
}

func (w *routeWatch) follow(d *daemon) {
	updates := make(chan netlink.RouteUpdate, 1024)
	check(d.t, d.net.Do(func() error { return netlink.RouteSubscribe(updates, d.t.Context().Done()) }))
	go func() {
		for update := range updates {
			if update.Type != syscall.RTM_NEWROUTE || update.Route.Type != syscall.RTN_BLACKHOLE {
				continue
			}
			w.mu.Lock()
			w.added[update.Dst.String()+" on "+d.name]++
			w.mu.Unlock()
			select {
			case w.written <- struct{}{}:
			default:
			}
		}
	}()
}

// signalUnderLoad has four people add routes to two nodes, either of which gets
// the signal just after one of those writes.
func signalUnderLoad(t *testing.T, signal syscall.Signal, times int) {
	t.Parallel()
	domain := startDomain(t, 2, t.TempDir(), "")
	watch := &routeWatch{added: map[string]int{}, written: make(chan struct{})}
	for _, d := range domain {
		watch.follow(d)
	}
	var (
		people sync.WaitGroup
		enough atomic.Bool
		count  atomic.Int32
		told   sync.Map // the task, by prefix
	)
	for person := range 4 {
		people.Go(func() {
			for !enough.Load() {
				network := prefix(int(count.Add(1)))
				task, err := domain[person%2].change(t.Context(), "blackhole "+network+" on r1 and r2")
				if err != nil {
					t.Errorf("the change of %s has no end: %v", network, err)
					return
				}
				told.Store(network, task)
			}
		})
	}
	for range times {
		select {
		case <-watch.written:
		case <-time.After(patience):
			t.Error("nothing is written any more")
		}
		time.Sleep(rand.N(time.Millisecond << rand.N(7)))
		victim := domain[rand.N(2)]
		if err := victim.stop(signal); signal == syscall.SIGTERM && err != nil {
			t.Errorf("%s ended with %v", victim.name, err)
		}
		if victim.start(); t.Failed() {
			break
		}
	}
	enough.Store(true)
	people.Wait()

	states := wantNothingLost(t, domain, &told, int(count.Load()))
	watch.mu.Lock()
	defer watch.mu.Unlock()
	for route, n := range watch.added {
		if n > 1 {
			t.Errorf("%s was written %d times", route, n)
		}
	}
	domain[0].wantIntactAudit()
	t.Log(fmt.Sprintf("%d times %v;", times, signal), len(watch.added), "writes; tasks:", states)
}

// wantNothingLost compares what people were told with the nodes and their
// kernels, undoes it all, and counts the tasks by state.
func wantNothingLost(t *testing.T, domain []*daemon, told *sync.Map, requests int) map[a2u.TaskState]int {
	stored, states := map[string]a2u.TaskState{}, map[a2u.TaskState]int{}
	for _, d := range domain {
		for task, err := range a2u.All(t.Context(), a2u.NewClient(d.operator).Tasks, a2u.Page{}) {
			check(t, err)
			stored[task.ID] = task.State
			states[task.State]++
		}
	}
	if len(stored) != requests {
		t.Errorf("%d requests became %d tasks", requests, len(stored))
	}
	for network, value := range told.Range {
		task := value.(a2u.Task)
		if stored[task.ID] != task.State || !task.State.Final() {
			t.Errorf("%s was %s, and is now %q", task.ID, task.State, stored[task.ID])
		}
		for _, d := range domain {
			if routed := slices.Contains(d.blackholes(), network.(string)); routed != (task.State == a2u.Completed) {
				t.Errorf("%s is %s (%s), but whether %s has %s is %v", task.ID, task.State, task.Result.Summary, d.name, network, routed)
			}
		}
		check(t, domain[0].order(t.Context(), icon.Undo, icon.Target{Task: task.ID}))
	}
	for _, d := range domain {
		if left := d.blackholes(); len(left) > 0 {
			t.Errorf("after every undo %s has %v", d.name, left)
		}
	}
	return states
}
