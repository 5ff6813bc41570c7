package audit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/internal/shared"
)

// This file lets a leader's last events outlive it (ICON CTL-15). The stream to
// the other supervisors runs behind its answers, so it also puts each batch in
// their store for a while, and [shared.Election.Settle] waits for that.

const (
	batchPrefix = "history/"
	// batchLife is far longer than the stream needs to catch up.
	batchLife = time.Minute
	// overlap is how many events from before its term a leader begins with.
	overlap = 256
)

// Bequeath has the events of whichever supervisor leads reach the others through
// their store. Call it before the election runs. It returns the work to run beside [Service.Run].
func (s *Service) Bequeath(election *shared.Election) (run func(context.Context) error) {
	var inherited []storedBatch
	election.Assign(shared.Duty{
		TakeOver: func(ctx context.Context, term *shared.Term) error {
			entries, err := term.Store.List(ctx, batchPrefix)
			inherited = nil
			for _, entry := range entries {
				s.inherit(ctx, entry)
				inherited = append(inherited, storedBatch{entry.Key, time.Now()})
			}
			return err
		},
		Serve: func(term *shared.Term) {
			size := s.own().Size()
			b := bequest{s: s, term: term, end: size - min(size, overlap), stored: inherited}
			term.Mirror(b.round)
		},
	})
	return func(ctx context.Context) error {
		election.Follow(ctx, batchPrefix, func(entry shared.Entry) error { s.inherit(ctx, entry); return nil })
		return nil
	}
}

// inherit treats a batch in the store as if its node had sent it. One that does
// not fit is left to the stream, which reports what is wrong.
func (s *Service) inherit(ctx context.Context, entry shared.Entry) {
	node, _, _ := strings.Cut(strings.TrimPrefix(entry.Key, batchPrefix), "/")
	if node == s.self {
		return
	}
	var b batch
	err := json.Unmarshal(entry.Value, &b)
	if err == nil && b.End() > s.heldOf(node) {
		_, err = s.keep(ctx, node, b)
	}
	if err != nil {
		s.cfg.Logger.Debug("cannot keep a batch of events", "key", entry.Key, "error", err)
	}
}

type storedBatch struct {
	key   string
	since time.Time
}

// A bequest is what one term has put in the store.
type bequest struct {
	s      *Service
	term   *shared.Term
	end    uint64        // the Seq of the last event stored
	stored []storedBatch // oldest first
}

func (b *bequest) round() (again <-chan struct{}) {
	ctx := b.term.Context()
	err := errors.Join(b.s.cfg.Log.Flush(ctx), b.store(ctx), b.expire())
	if err != nil && ctx.Err() == nil {
		b.s.cfg.Logger.Debug("cannot leave events to the next leader", "error", err)
	}
	due := make(chan struct{})
	time.AfterFunc(time.Second, func() { close(due) })
	return due
}

func (b *bequest) store(ctx context.Context) error {
	for size := b.s.own().Size(); b.end < size; {
		next, err := b.s.batchAfter(ctx, b.end)
		if err != nil || next.End() <= b.end {
			return err
		}
		key := fmt.Sprintf("%s%s/%020d", batchPrefix, b.s.self, next.End())
		if err := b.term.Put(key, next); err != nil && !errors.Is(err, shared.ErrTooLarge) { // that is left to the stream
			return err
		}
		b.end, b.stored = next.End(), append(b.stored, storedBatch{key, time.Now()})
	}
	return nil
}

func (b *bequest) expire() error {
	var deletions []shared.Write
	for len(b.stored) > 0 && time.Since(b.stored[0].since) > batchLife {
		deletions, b.stored = append(deletions, shared.Write{Key: b.stored[0].key}), b.stored[1:]
	}
	for some := range slices.Chunk(deletions, shared.MaxWrites) {
		if err := b.term.Write(some...); err != nil {
			return err
		}
	}
	return nil
}
