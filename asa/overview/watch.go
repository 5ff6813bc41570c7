package overview

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tendril/tendril/internal/wait"
	"github.com/tendril/tendril/rendezvous/rpc"
)

const (
	// patience is how long a node may take to answer.
	patience  = 4 * time.Second
	askAtOnce = 16
	// A node that has not answered is asked again after a pause, which grows.
	firstPause, longestPause = time.Second / 2, 4 * time.Second
	// listEvery is how often a live watch looks for new members.
	listEvery = 10 * time.Second
)

// A watch gathers the parts of all nodes for one caller: once, or if it is
// live for as long as it is used. It keeps one call open to each node, which
// the node answers when it has news.
type watch struct {
	peers *rpc.Peers
	live  bool
	quiet []string      // the nodes that are left out
	ready chan struct{} // closed once there is enough to answer with
	turns chan struct{}

	mu      sync.Mutex
	proof   rpc.Envelope
	used    time.Time
	reports map[string]report
}

// A report is the latest that is known of a node.
type report struct {
	part
	problem string
}

func newWatch(peers *rpc.Peers, proof rpc.Envelope, live bool, quiet []string) *watch {
	return &watch{
		peers: peers, live: live, quiet: quiet, ready: make(chan struct{}), turns: make(chan struct{}, askAtOnce),
		proof: proof, used: time.Now(), reports: map[string]report{},
	}
}

func (w *watch) renew(proof rpc.Envelope) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.proof, w.used = proof, time.Now()
}

func (w *watch) leavesOut(node string) bool { return slices.Contains(w.quiet, node) }

func (w *watch) wanted() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.live && time.Since(w.used) < keepFor
}

func (w *watch) run(ctx context.Context) {
	var followers sync.WaitGroup
	defer followers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	following, open := map[string]context.CancelFunc{}, sync.OnceFunc(func() { close(w.ready) })
	if w.live { // its caller will see the slow nodes' parts later
		defer time.AfterFunc(patience, open).Stop()
	}
	for {
		listing, done := context.WithTimeout(ctx, patience)
		nodes, _ := w.peers.Nodes(listing) // if it fails, these are the ones known before
		done()
		var asked sync.WaitGroup
		members := map[string]context.CancelFunc{}
		for _, node := range slices.DeleteFunc(nodes, w.leavesOut) {
			if members[node] = following[node]; members[node] == nil {
				life, end := context.WithCancel(ctx)
				members[node] = end
				asked.Add(1)
				followers.Go(func() { w.follow(life, node, asked.Done) })
			}
			delete(following, node)
		}
		for _, end := range following { // they have been revoked
			end()
		}
		following = members
		asked.Wait()
		open()
		if !w.live || wait.For(ctx, listEvery) != nil || !w.wanted() {
			return
		}
	}
}

func (w *watch) follow(ctx context.Context, node string, asked func()) {
	seen := w.connect(ctx, node)
	asked()
	for pause := firstPause; w.live && ctx.Err() == nil; {
		if seen != 0 {
			seen, pause = w.ask(ctx, node, seen), firstPause
		} else if wait.For(ctx, pause) == nil {
			seen, pause = w.connect(ctx, node), min(2*pause, longestPause)
		}
	}
}

// connect is ask for a node that may need a new connection, which is costly,
// so only a few are asked at once. A node that is slow gives its turn up.
func (w *watch) connect(ctx context.Context, node string) uint64 {
	select {
	case w.turns <- struct{}{}:
	case <-ctx.Done():
		return 0
	}
	leave := sync.OnceFunc(func() { <-w.turns })
	defer leave()
	defer time.AfterFunc(patience/2, leave).Stop()
	return w.ask(ctx, node, 0)
}

// ask stores the node's next part and returns its version, or 0 if there is none.
func (w *watch) ask(ctx context.Context, node string, seen uint64) uint64 {
	timeout := patience
	if seen != 0 {
		timeout += quietFor
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	w.mu.Lock()
	proof := w.proof
	w.mu.Unlock()
	p, err := opPart.Call(ctx, w.peers.Client(node), partRequest{Proof: proof, Seen: seen})

	w.mu.Lock()
	defer w.mu.Unlock()
	switch last := w.reports[node].part; {
	case err != nil && ctx.Err() != nil:
		w.reports[node] = report{last, fmt.Sprintf("no answer within %v", timeout)}
	case err != nil:
		w.reports[node] = report{last, err.Error()}
	case p.Version != seen:
		w.reports[node] = report{part: p}
	}
	return p.Version
}

func (w *watch) overview() Overview {
	members := slices.DeleteFunc(w.peers.Members(), func(m rpc.Member) bool { return w.leavesOut(m.Name) })
	w.mu.Lock()
	defer w.mu.Unlock()
	return merge(w.peers.Self(), members, w.reports)
}
