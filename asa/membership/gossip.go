package membership

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/grasp/wire"
	"github.com/tendril/tendril/internal/wait"
	"github.com/tendril/tendril/rendezvous"
	"github.com/tendril/tendril/rendezvous/rpc"
)

const (
	objectiveRevocations = rendezvous.Own + "revocations"
	// partSize is how much of a list fits one multicast.
	partSize = 1000
	// A longer list than maxPushed is only announced, and neighbours fetch it, which takes a handshake.
	maxPushed      = 64 * partSize
	maxRevocations = 8 << 20
	maxSenders     = 64
	fetchTimeout   = 10 * time.Second
	reannounce     = time.Minute
)

func revocationsChannel() rendezvous.Objective {
	return rendezvous.Objective{Name: objectiveRevocations, Class: grasp.Urgent, MaxItemSize: maxRevocations}
}

// gossip passes the revocation list from neighbour to neighbour. A node
// announces its list when it gets a newer one and whenever a link comes up, so
// one that was away learns from its first neighbour, supervisor or not. The CA
// signs the list, so it does not matter who passes it on.
type gossip struct {
	Config
	trust    *pki.Trust
	listener *rendezvous.Listener

	mu       sync.Mutex
	fetching map[grasp.Link]uint64 // the number that each neighbour has announced
}

// An announcement with no Part says that the sender holds that list. Those
// before it, if any, hold the list itself, in order.
type announcement struct {
	_      struct{} `cbor:",toarray"`
	Number uint64
	Part   []byte
}

func newGossip(c Config) (*gossip, error) {
	listener, err := rendezvous.Listen(c.Engine, revocationsChannel())
	return &gossip{Config: c, trust: c.Peers.Keyring().Trust(), listener: listener, fetching: map[grasp.Link]uint64{}}, err
}

func (g *gossip) run(ctx context.Context) error {
	defer g.listener.Close()
	var tasks sync.WaitGroup
	defer tasks.Wait()
	tasks.Go(func() { g.announce(ctx) })
	tasks.Go(func() { g.save(ctx) })
	tasks.Go(func() { g.serve(ctx) })
	pushed := map[grasp.Link][]byte{}
	for flood, err := range g.Engine.Watch(ctx, objectiveRevocations) {
		var heard announcement
		list := pushed[flood.Link]
		delete(pushed, flood.Link)
		switch {
		case err != nil || flood.Value.Decode(&heard) != nil || heard.Number <= g.held().number:
		case len(heard.Part) > 0:
			if len(list) < maxPushed && len(pushed) < maxSenders {
				pushed[flood.Link] = append(list, heard.Part...)
			}
		case g.adopt(list) && heard.Number <= g.held().number:
			clear(pushed)
		case g.want(flood.Link, heard.Number):
			tasks.Go(func() { g.fetch(ctx, flood.Link, flood.Initiator) })
		}
	}
	return nil
}

// adopt reports whether a list was whole, genuine and newer.
func (g *gossip) adopt(list []byte) bool {
	adopted, err := g.trust.SetRevocations(list)
	return adopted && err == nil
}

type revocations struct {
	number uint64 // zero: there is none
	list   []byte
}

func (g *gossip) held() revocations {
	list := g.trust.Revocations()
	if list == nil {
		return revocations{}
	}
	return revocations{list.Number.Uint64(), list.Raw}
}

func (g *gossip) announce(ctx context.Context) {
	again := time.NewTicker(reannounce)
	defer again.Stop()
	var told []grasp.Link
	var number uint64
	for {
		newer, relinked := g.trust.Changed(), g.ACP.Changed()
		held, links := g.held(), g.ACP.Links()
		news := held.number != number
		if news || held.number > 0 && slices.ContainsFunc(links, func(l grasp.Link) bool { return !slices.Contains(told, l) }) {
			// A flood goes to every neighbour, so a long list is pushed only while it is news.
			if len(held.list) <= partSize || news && len(held.list) <= maxPushed {
				for part := range slices.Chunk(held.list, partSize) {
					g.tell(announcement{Number: held.number, Part: part})
				}
			}
			g.tell(announcement{Number: held.number})
		}
		told, number = links, held.number
		select {
		case <-newer:
		case <-relinked:
		case <-again.C:
			told = nil
		case <-ctx.Done():
			return
		}
	}
}

func (g *gossip) tell(a announcement) {
	toNeighbours := grasp.Objective{Name: objectiveRevocations, LoopCount: 1}
	if err := g.Engine.Flood(reannounce, grasp.Announcement{Objective: toNeighbours, Value: a}); err != nil {
		g.Logger.Debug("cannot announce the revocation list", "error", err)
	}
}

// save keeps the list on disk, apart from announce so that a slow disk delays no neighbour.
func (g *gossip) save(ctx context.Context) {
	var saved uint64
	for {
		newer := g.trust.Changed()
		var retry <-chan time.Time
		if held := g.held(); held.number > saved {
			if err := g.Dir.SaveRevocations(held.list); err != nil {
				g.Logger.Error("cannot save the revocation list", "error", err)
				retry = time.After(round)
			} else {
				saved = held.number
			}
		}
		if ctx.Err() != nil {
			return
		}
		select {
		case <-newer:
		case <-retry:
		case <-ctx.Done():
		}
	}
}

func (g *gossip) serve(ctx context.Context) {
	var senders sync.WaitGroup
	defer senders.Wait()
	slots := make(chan struct{}, maxSenders)
	for {
		channel, err := g.listener.Accept(ctx)
		if err != nil {
			return
		}
		slots <- struct{}{}
		senders.Go(func() {
			defer func() { <-slots }()
			defer channel.Close()
			ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
			defer cancel()
			_ = channel.Send(ctx, g.held().list) // the other end asks again
		})
	}
}

// want notes what a neighbour has, and reports whether a fetch must be started.
func (g *gossip) want(from grasp.Link, number uint64) (start bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	_, underWay := g.fetching[from]
	g.fetching[from] = number
	return !underWay
}

// fetch keeps trying for a while, because a new link may have no routes yet.
func (g *gossip) fetch(ctx context.Context, from grasp.Link, neighbour netip.Addr) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	at := wire.IPLocator(wire.TCP, netip.AddrPortFrom(neighbour, g.Engine.Addr().Port()))
	for pause := time.Duration(0); !g.fetched(from, wait.For(ctx, pause) != nil); pause = max(2*pause, 50*time.Millisecond) {
		channel, err := rendezvous.DialLocator(ctx, g.Engine, revocationsChannel(), at)
		if err == nil {
			err = receiveRevocations(ctx, channel, g.trust)
		}
		if err != nil {
			g.Logger.Debug("cannot fetch the revocation list", "from", neighbour, "error", err)
		}
	}
}

// fetched ends a fetch that has got what was announced, or has run out of time.
func (g *gossip) fetched(from grasp.Link, timedOut bool) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	done := timedOut || g.fetching[from] <= g.held().number
	if done {
		delete(g.fetching, from)
	}
	return done
}

// FetchRevocations returns once this node holds the supervisor's revocation list.
func FetchRevocations(ctx context.Context, peers *rpc.Peers) error {
	channel, err := dialSupervisor(ctx, peers, revocationsChannel())
	if err != nil {
		return err
	}
	return receiveRevocations(ctx, channel, peers.Keyring().Trust())
}

func receiveRevocations(ctx context.Context, channel *rendezvous.Channel, trust *pki.Trust) error {
	defer channel.Close()
	var list []byte
	if err := channel.Receive(ctx, &list); err != nil || len(list) == 0 {
		return err
	}
	_, err := trust.SetRevocations(list)
	return err
}
