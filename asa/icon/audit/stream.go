package audit

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/internal/fan"
	"github.com/tendril/tendril/internal/wait"
	"github.com/tendril/tendril/rendezvous/rpc"
)

const (
	// gather is how long events collect before they are sent, so that a busy node
	// signs a few batches a second and no task waits for any.
	gather = 200 * time.Millisecond
	// In a domain of more than crowd nodes, each further one adds gatherEach to
	// that. An order for all makes events everywhere at once, and their batches
	// must not compete with its answers. A pressing event does not wait for that.
	crowd, gatherEach = 16, 20 * time.Millisecond
	// gatherCheckpoint is the same for a checkpoint that goes without its events.
	gatherCheckpoint = 5 * time.Second
	// A failed send is tried again after a time that doubles between these.
	firstRetry, lastRetry = time.Second, 30 * time.Second
	sendTimeout           = time.Minute
	// reviewEvery is how often a node looks for new supervisors and witnesses.
	reviewEvery = 15 * time.Second
)

const (
	// opSend gives a supervisor the caller's events, and returns how many it now holds.
	opSend = rpc.Op[batch, uint64]("tendril-audit:send")
	// opFetch is how a supervisor that cannot wait gets the events after a Seq.
	opFetch = rpc.Op[uint64, batch]("tendril-audit:fetch")
)

// A batch is a run of events and the checkpoint of the tree at its end. A node
// that has fewer events than were asked after signs for those that it has.
type batch struct {
	eventlog.Run
	Checkpoint []byte `json:"checkpoint"`
	// Busy is set if the node has an unfinished task, or more events than these.
	Busy bool `json:"busy,omitzero"`
}

// A keeper is a node that holds this one's events or, as a witness, only its checkpoint.
type keeper struct {
	node    string
	witness bool
}

// Run keeps the other nodes up to date with this one's log until ctx ends.
// While the log does not grow, only a supervisor sends anything.
func (s *Service) Run(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { s.fillGaps(ctx) })
	running.Go(func() { s.watchNodes(ctx) })
	if s.cfg.Checkpoints != nil {
		running.Go(func() { s.share(ctx) })
	}
	stops := map[keeper]context.CancelFunc{}
	for {
		keepers := s.keepers()
		for k, stop := range stops {
			if !slices.Contains(keepers, k) {
				stop()
				delete(stops, k)
			}
		}
		for _, k := range keepers {
			if stops[k] == nil {
				ctx, stop := context.WithCancel(ctx)
				stops[k] = stop
				running.Go(func() { s.supply(ctx, k) })
			}
		}
		pause := reviewEvery
		if len(keepers) == 0 {
			pause = firstRetry
		}
		if err := wait.For(ctx, pause); err != nil {
			return ctx.Err()
		}
	}
}

func (s *Service) keepers() (keepers []keeper) {
	supervisors := s.cfg.Peers.Supervisors()
	for _, node := range supervisors {
		if node != s.self {
			keepers = append(keepers, keeper{node: node})
		}
	}
	if s.supervises() {
		others := slices.DeleteFunc(s.cfg.Neighbours(), func(node string) bool { return slices.Contains(supervisors, node) })
		slices.Sort(others)
		others = slices.Compact(others)
		for _, node := range others[:min(len(others), witnesses)] {
			keepers = append(keepers, keeper{node, true})
		}
	}
	return keepers
}

// supply sends what a keeper lacks. The keeper says what that is in each answer,
// so neither end has a place to remember, and a lost answer costs one repeat.
func (s *Service) supply(ctx context.Context, k keeper) {
	events := &sender{Service: s}
	send, pause := events.send, events.gather
	if k.witness {
		send, pause = s.sendCheckpoint, func(ctx context.Context, _ uint64) { _ = wait.For(ctx, gatherCheckpoint) }
	}
	held, heard, retry := s.own().Size(), false, firstRetry
	if s.crowded() {
		pause(ctx, held)
	}
	for ctx.Err() == nil {
		grown := s.cfg.Log.Grown()
		size := s.own().Size()
		if size == 0 || heard && held == size {
			select {
			case <-grown:
				pause(ctx, held)
			case <-ctx.Done():
			}
			continue
		}
		now, err := send(ctx, k.node, held)
		if err != nil {
			s.cfg.Logger.Debug("cannot send the log on", "to", k.node, "error", err)
			_ = wait.For(ctx, retry/2+rand.N(retry/2)) //nolint:gosec // it only spreads the retries
			retry = min(2*retry, lastRetry)
			continue
		}
		if now >= size && now < s.own().Size() || heard && now == held {
			pause(ctx, now)
		}
		held, heard, retry = now, true, firstRetry
	}
}

// A sender sends this node's events to one supervisor.
type sender struct {
	*Service
	pressed time.Time // when it last sent a pressing event
}

// gather returns when it is time to send the events after a Seq.
func (s *sender) gather(ctx context.Context, after uint64) {
	turn := time.Duration(len(s.cfg.Peers.Known())-crowd) * gatherEach
	if turn <= 0 {
		_ = wait.For(ctx, gather)
		return
	}
	gathering, cancel := context.WithTimeout(ctx, gather+turn/2+rand.N(turn))
	defer cancel()
	for e, err := range s.cfg.Log.Follow(gathering, eventlog.Filter{After: after}) {
		if err == nil && pressing(e) {
			_ = wait.For(ctx, time.Until(s.pressed.Add(gather)))
			return
		}
	}
	<-gathering.Done() // in case the log could not be read
}

func (s *sender) send(ctx context.Context, supervisor string, held uint64) (uint64, error) {
	b, err := s.batchAfter(ctx, held)
	if err != nil {
		return 0, err
	}
	if slices.ContainsFunc(b.Events, pressing) {
		s.pressed = time.Now()
	}
	return call(ctx, s.Service, opSend, supervisor, sendTimeout, b)
}

func (s *Service) batchAfter(ctx context.Context, after uint64) (b batch, err error) {
	if b.Run, err = s.own().RunAfter(ctx, after); err == nil {
		b.Checkpoint, err = s.checkpointAt(ctx, min(b.End(), s.own().Size()))
		b.Busy = s.cfg.Busy() || b.End() < s.own().Size()
	}
	return b, err
}

func (s *Service) checkpointAt(ctx context.Context, size uint64) ([]byte, error) {
	tree, err := s.own().Tree(ctx, size)
	if err != nil {
		return nil, err
	}
	return Sign(s.cfg.Peers.Keyring().Node(), size, tree.Root())
}

func (s *Service) receive(ctx context.Context, caller rpc.Caller, b batch) (uint64, error) {
	if caller.Kind != pki.Node || !s.supervises() {
		return 0, rpc.Errorf(rpc.Forbidden, "only a node sends events, and only to a supervisor")
	}
	held, err := s.keep(ctx, caller.Name, b)
	switch {
	case err != nil || held < b.End():
		s.forget(caller.Name)
	case slices.ContainsFunc(b.Events, pressing):
		s.note(caller.Name, word{b.End(), b.Busy, time.Now()})
	default:
		s.note(caller.Name, word{size: b.End(), busy: b.Busy})
	}
	return held, err
}

// keep adds a batch to the copy of a node's log, and returns the size of that.
func (s *Service) keep(ctx context.Context, node string, b batch) (held uint64, err error) {
	c, err := openCheckpointOf(node, b.Checkpoint, s.ca())
	if err != nil {
		return 0, rpc.Errorf(rpc.InvalidRequest, "%w", err)
	}
	before := s.heldOf(node)
	switch {
	case c.Size == b.End():
		held, err = s.cfg.Log.Copy(ctx, node, b.Run, c.Root, b.Checkpoint)
	case c.Size < before:
		err = eventlog.ErrForked
	default:
		held = before
	}
	if errors.Is(err, eventlog.ErrForked) {
		return 0, s.forked(node, b.Checkpoint)
	}
	if err == nil && b.Edge != nil && b.After > before {
		s.raise(KindGap, node, remark{Reason: fmt.Sprintf("events %d to %d of %s expired before %s got them", before+1, b.After, node, s.self)})
	}
	return held, err
}

func (s *Service) forked(node string, checkpoint []byte) error {
	reason := fmt.Sprintf("the log of %s is not what it told %s before: run `tendril audit verify %[1]s`, and `tendril audit accept %[1]s` if it was restored on purpose", node, s.self)
	s.raise(KindForked, node, remark{reason, string(checkpoint)})
	return rpc.Errorf(rpc.Conflict, "%s", reason)
}

func (s *Service) heldOf(node string) uint64 {
	if h := s.cfg.Log.History(node); h != nil {
		return h.Size()
	}
	return 0
}

// catchUp fetches what the nodes have not sent yet, so that an answer is as
// fresh as they are. Of a node that is lost, the copy has to do.
func (s *Service) catchUp(ctx context.Context, q question, nodes []string) []Source {
	return fan.Limited(nodes, atOnce, func(node string) Source {
		if q.Alone != "" && node != s.self {
			return Source{Node: node, Problem: "only a supervisor can read its events"}
		}
		return s.hear(ctx, node)
	})
}

func (s *Service) hear(ctx context.Context, node string) Source {
	source := Source{Node: node}
	st, err := s.ask(ctx, node)
	if err == nil {
		source.Clock = &st.Clock
	}
	if err == nil && node != s.self {
		err = s.fetch(ctx, node, st.Size)
	}
	if err != nil {
		source.Problem = err.Error()
		s.forget(node)
	} else {
		s.note(node, word{size: st.Size, busy: st.Busy})
	}
	return source
}

func (s *Service) fetch(ctx context.Context, node string, size uint64) error {
	began := time.Now()
	for held := s.heldOf(node); held != size; {
		b, err := call(ctx, s, opFetch, node, 2*patience, held)
		if err == nil {
			held, err = s.keep(ctx, node, b)
		}
		if err != nil || held >= size {
			return err
		}
		if time.Since(began) > 2*patience {
			return fmt.Errorf("%d of its events are still on their way", size-held)
		}
	}
	return nil
}
