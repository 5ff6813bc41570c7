package acp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/quic-go/quic-go"

	"github.com/tendril/tendril/acp/internal/rpl"
	"github.com/tendril/tendril/acp/media"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/grasp/wire"
)

// Config describes a node.
type Config struct {
	// Keyring proves membership. Without one the node is a pledge, which can
	// only look for [Node.Proxies] to enrol through.
	Keyring *pki.Keyring
	// Interfaces names the interfaces to use, as patterns for [path.Match].
	// With none, the node is alone.
	Interfaces []string
	// Media provides the interfaces. Nil is this machine's.
	Media media.Media
	// Logger hears of neighbours and faults. Nil discards.
	Logger *slog.Logger
}

var (
	errStopped = fmt.Errorf("the ACP has stopped: %w", net.ErrClosed)
	errPledge  = errors.New("this node has no certificate yet; enrol it first")
)

// Node is one node of the ACP.
type Node struct {
	keyring  *pki.Keyring
	self     pki.Identity
	patterns []string
	media    media.Media
	log      *slog.Logger

	started chan struct{}
	life    context.Context // ends when Run begins to stop
	stop    context.CancelFunc
	tasks   sync.WaitGroup

	overlay  *overlayPort
	endToEnd *quic.Transport
	received chan grasp.Datagram
	accepted chan grasp.Stream

	mu          sync.Mutex // also guards attachments, neighbours and the router
	attachments map[media.Interface]*attachment
	channels    map[grasp.Link]*channel
	links       []grasp.Link // of the channels that answer; replaced, never changed
	lastLink    grasp.Link
	router      *rpl.Router
	members     map[*member]struct{}
	sessions    map[netip.AddrPort]*session
	pings       map[uint64]chan<- time.Duration
	contested   map[netip.Prefix]time.Time // since when
	unroutable  uint64
	lastUrgent  time.Time // when an urgent packet last left
	changed     chan struct{}
	joins       *joinListener
	seekers     map[chan Proxy]struct{}
}

var _ grasp.Network = (*Node)(nil)

// New returns a node that does nothing until it is run.
func New(c Config) (*Node, error) {
	for _, pattern := range c.Interfaces {
		if _, err := path.Match(pattern, ""); err != nil || pattern == "" {
			return nil, fmt.Errorf("interface %q is neither a name such as eth1 nor a pattern such as 'eth*'", pattern)
		}
	}
	n := &Node{
		keyring:     c.Keyring,
		patterns:    slices.Clone(c.Interfaces),
		media:       c.Media,
		log:         cmp.Or(c.Logger, slog.New(slog.DiscardHandler)),
		started:     make(chan struct{}),
		received:    make(chan grasp.Datagram, 64),
		accepted:    make(chan grasp.Stream),
		attachments: map[media.Interface]*attachment{},
		channels:    map[grasp.Link]*channel{},
		members:     map[*member]struct{}{},
		sessions:    map[netip.AddrPort]*session{},
		pings:       map[uint64]chan<- time.Duration{},
		seekers:     map[chan Proxy]struct{}{},
	}
	if n.media == nil {
		n.media = media.Host{}
	}
	n.overlay = newOverlayPort(n)
	// Long connection IDs make even a small packet large enough to draw a reset.
	n.endToEnd = &quic.Transport{Conn: &socket{Port: n.overlay}, ConnectionIDLength: 20}
	if c.Keyring != nil {
		n.self, n.endToEnd.StatelessResetKey = c.Keyring.Node().Identity, resetKey(c.Keyring.Node())
	}
	preference := rpl.Ordinary
	if n.self.Has(pki.Supervisor) {
		preference = rpl.Registrar
	}
	n.router = rpl.New(n.self.Address, preference)
	n.life, n.stop = context.WithCancel(context.Background())
	return n, nil
}

// Run serves until ctx ends, takes leave of the other nodes, and returns nil
// once all its goroutines have ended. A node runs only once.
func (n *Node) Run(ctx context.Context) error {
	// Links outlive ctx for a moment, to carry the farewells of end-to-end connections.
	linkLife, dropLinks := context.WithCancelCause(context.WithoutCancel(ctx))
	defer func() {
		n.mu.Lock()
		n.stop()
		n.mu.Unlock()
		n.closeEndToEnd()
		dropLinks(errStopping)
		n.tasks.Wait()
	}()
	if n.keyring != nil {
		if err := n.listenEndToEnd(); err != nil {
			return err
		}
		n.tasks.Go(n.keepHouse)
	}
	close(n.started)
	if len(n.patterns) == 0 {
		<-ctx.Done()
		return nil
	}
	changed := newSignal()
	n.tasks.Go(func() { n.followInterfaces(linkLife, changed) })
	return n.media.Watch(ctx, changed.raise)
}

// Addr implements [grasp.Network]: it is the ACP address in the node's
// certificate, with the GRASP port.
func (n *Node) Addr() netip.AddrPort { return netip.AddrPortFrom(n.self.Address, wire.Port) }

// Changed returns a channel that is closed when a link or a route may have changed.
func (n *Node) Changed() <-chan struct{} {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.changed == nil {
		n.changed = make(chan struct{})
	}
	return n.changed
}

// noteChange is called with the lock held.
func (n *Node) noteChange() {
	if n.changed != nil {
		close(n.changed)
		n.changed = nil
	}
}

const housePeriod = 3 * time.Second

// keepHouse does the work that no event prompts.
func (n *Node) keepHouse() {
	tick := time.NewTicker(housePeriod)
	defer tick.Stop()
	renewed := n.keyring.Renewed()
	for {
		select {
		case <-n.life.Done():
			return
		case <-renewed:
			renewed = n.keyring.Renewed()
			n.shareRenewal()
		case <-tick.C:
			n.keyring.Trust().Recheck()
			n.findDuplicates()
		}
	}
}

// A signal wakes one goroutine. Raising it never blocks, and raising it twice
// is the same as once.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// pause waits for d to pass or for early, which may be nil. It reports whether
// ctx is still alive.
func pause(ctx context.Context, d time.Duration, early signal) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-early:
	case <-timer.C:
	}
	return ctx.Err() == nil
}
