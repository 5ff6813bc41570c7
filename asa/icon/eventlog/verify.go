package eventlog

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"golang.org/x/mod/sumdb/tlog"
)

// A Scan is what hashing a history afresh has found.
type Scan struct {
	Size    uint64 // the Seq of the last event that is sound
	Checked uint64 // how many events were hashed
	// Expired counts the oldest events, which retention has removed, and Missed
	// those that a copy lacks because they expired before they could be sent.
	Expired, Missed uint64
	// Roots has the root at each size asked for, if the events up to it are sound
	// and the last of them is kept.
	Roots map[uint64]tlog.Hash
	// Damage says what is wrong with the first event that is not sound.
	Damage string
}

// Scan hashes every event that is kept, in memory that does not grow with
// their number. It finds damage, but a history that was rewritten whole shows
// only in roots that differ from those that other nodes hold.
func (h *History) Scan(ctx context.Context, sizes ...uint64) (Scan, error) {
	for {
		first, _, err := h.Oldest(ctx)
		if err != nil {
			return Scan{}, err
		}
		s := scanner{History: h, sizes: sizes, Scan: Scan{Roots: map[uint64]tlog.Hash{}}}
		if err := s.run(ctx); err != nil || s.Damage == "" {
			return s.Scan, err
		}
		// Retention may have overtaken the scan.
		if now, _, err := h.Oldest(ctx); err != nil || now == first {
			return s.Scan, err
		}
	}
}

type scanner struct {
	*History
	Scan
	sizes []uint64
	tree  Tree
	noted uint64 // the most that the log says has expired
}

func (s *scanner) run(ctx context.Context) error {
	var planted bool
	err := s.db.QueryRow(ctx, `SELECT EXISTS (SELECT 1 FROM events WHERE seq = ?1) OR ?1 = 0 AND EXISTS (SELECT 1 FROM events WHERE seq < 0)`, s.base).Scan(&planted)
	if err != nil {
		return err
	} else if planted {
		s.Damage = "an event was put in before the first"
	}
	s.reach()
	for size := s.History.Size(); s.tree.Size < size && s.Damage == ""; {
		p, err := s.page(ctx, Filter{After: s.tree.Size}, size)
		if err == nil && len(p.rows) == 0 {
			err = s.skipTo(ctx, size)
		}
		for i := 0; i < len(p.rows) && err == nil && s.Damage == ""; i++ {
			if err = s.skipTo(ctx, p.rows[i].Seq-1); s.Damage == "" {
				s.add(&p.rows[i])
			}
		}
		if err != nil {
			return err
		}
	}
	if s.Damage == "" && s.base == 0 && s.Expired > s.noted {
		s.Damage = fmt.Sprintf("%s gone, and the log has no record of their expiry", span(s.noted+1, s.Expired))
	}
	return nil
}

// skipTo passes over the events up to seq, which must be accounted for.
func (s *scanner) skipTo(ctx context.Context, seq uint64) error {
	if seq == s.tree.Size {
		return nil
	}
	edge, err := s.edgeFrom(reading{ctx, s.db}, seq)
	switch {
	case edge.Size != seq, s.base == 0 && s.Checked > 0:
		s.Damage = span(s.tree.Size+1, seq) + " missing"
		return err
	case s.Checked == 0:
		s.Expired = seq
	default:
		s.Missed += seq - s.tree.Size
	}
	s.tree = edge
	s.reach()
	return nil
}

func (s *scanner) add(r *row) {
	if !bytes.Equal(joinHashes(s.tree.Add(r.Hash())), r.hashes) {
		s.Damage = fmt.Sprintf("event %d was altered: it does not match its hash", r.Seq)
		return
	}
	var expiry Expiry
	if r.Kind == KindExpired && json.Unmarshal(r.Body, &expiry) == nil {
		s.noted = max(s.noted, expiry.Through)
	}
	s.Checked++
	s.reach()
}

func (s *scanner) reach() {
	if s.Scan.Size = s.tree.Size; slices.Contains(s.sizes, s.tree.Size) {
		s.Roots[s.tree.Size] = s.tree.Root()
	}
}

func span(first, last uint64) string {
	if first == last {
		return fmt.Sprintf("event %d is", first)
	}
	return fmt.Sprintf("events %d to %d are", first, last)
}
