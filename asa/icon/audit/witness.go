package audit

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/internal/fan"
	"github.com/tendril/tendril/internal/store"
	"github.com/tendril/tendril/internal/wait"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// witnesses is how many neighbours hold a supervisor's checkpoint.
const witnesses = 2

// sharedHolder stands for [Config.Checkpoints] where a node's name would.
const sharedHolder = "the shared store"

const (
	// opWitness gives a node a supervisor's checkpoint, and returns the size of the one that it now holds.
	opWitness = rpc.Op[growth, uint64]("tendril-audit:witness")
	// opHeld returns the checkpoints that a node holds of others.
	opHeld = rpc.Op[Selection, []Held]("tendril-audit:held")
	// opRelease has a node give up what it holds of another, and returns the name of the copy.
	opRelease = rpc.Op[release, string]("tendril-audit:release")
)

// growth is a checkpoint, and the proof that it extends the one of size From.
type growth struct {
	Checkpoint []byte         `json:"checkpoint"`
	From       uint64         `json:"from"`
	Proof      tlog.TreeProof `json:"proof"`
	// Expired is set in place of a proof that would need events which have expired.
	Expired bool `json:"expired"`
}

func (s *Service) sendCheckpoint(ctx context.Context, witness string, held uint64) (_ uint64, err error) {
	g, size := growth{From: held}, s.own().Size()
	if 0 < held && held < size {
		if g.Proof, err = s.own().ProveGrowth(ctx, size, held); errors.Is(err, eventlog.ErrNotKept) {
			g.Expired, err = true, nil
		}
	}
	if err == nil {
		g.Checkpoint, err = s.checkpointAt(ctx, size)
	}
	if err != nil {
		return 0, err
	}
	return call(ctx, s, opWitness, witness, sendTimeout, g)
}

func (s *Service) witness(ctx context.Context, caller rpc.Caller, g growth) (held uint64, err error) {
	if err := caller.Require(pki.Supervisor); err != nil {
		return 0, err
	}
	next, err := openCheckpointOf(caller.Name, g.Checkpoint, s.ca())
	if err != nil {
		return 0, rpc.Errorf(rpc.InvalidRequest, "%w", err)
	}
	err = s.cfg.DB.Write(ctx, func(tx *store.Tx) error {
		var signed []byte
		err := tx.QueryRow(`SELECT checkpoint FROM audit_witnessed WHERE node = ?`, caller.Name).Scan(&signed)
		if err != nil && !errors.Is(err, sql.ErrNoRows) {
			return err
		}
		last, err := OpenCheckpoint(signed, s.ca())
		switch held = last.Size; {
		case err != nil || held == 0: // the first
		case g.From != held:
			return nil
		case g.Expired && next.Size > held:
			reason := fmt.Sprintf("%s can no longer prove that its log extends the checkpoint at %d events", caller.Name, held)
			if err := s.cfg.Log.Append(tx, eventlog.Event{Kind: KindGap, Actor: s.self, Object: caller.Name}, remark{reason, string(signed)}); err != nil {
				return err
			}
		case tlog.CheckTree(g.Proof, int64(next.Size), next.Root, int64(held), last.Root) != nil:
			return s.forked(caller.Name, g.Checkpoint)
		}
		held = next.Size
		_, err = tx.Exec(`REPLACE INTO audit_witnessed VALUES (?, ?)`, caller.Name, g.Checkpoint)
		return err
	})
	return held, err
}

func (in Selection) has(node string) bool {
	return len(in.Nodes) == 0 || slices.Contains(in.Nodes, node)
}

func (s *Service) held(ctx context.Context, in Selection) ([]Held, error) {
	rows, err := s.cfg.DB.Query(ctx, `SELECT node, checkpoint FROM audit_witnessed`)
	if err != nil {
		return nil, err
	}
	all, err := store.Collect(rows, func(rows *sql.Rows) (Held, error) {
		h := Held{Holder: s.self}
		err := rows.Scan(&h.Node, &h.Checkpoint)
		return h, err
	})
	for node := range s.cfg.Log.Heads() {
		if h := s.cfg.Log.History(node); h != nil && in.has(node) && err == nil {
			var signed []byte
			signed, err = h.Checkpoint(ctx)
			all = append(all, Held{node, s.self, string(signed)})
		}
	}
	return slices.DeleteFunc(all, func(h Held) bool { return h.Checkpoint == "" || !in.has(h.Node) }), err
}

// holders returns the nodes that may hold a checkpoint of those selected, and those too.
func (s *Service) holders(ctx context.Context, q question, in Selection) []string {
	supervisors := s.cfg.Peers.Supervisors()
	anyone := slices.ContainsFunc(supervisors, in.has)
	return slices.DeleteFunc(s.nodes(ctx, q), func(node string) bool {
		return !anyone && node != s.self && !in.has(node) && !slices.Contains(supervisors, node)
	})
}

// gatherHeld returns the checkpoints of the selected nodes that others hold,
// and why each node that did not answer did not.
func (s *Service) gatherHeld(ctx context.Context, q question, in Selection) (all []Held, lost map[string]error) {
	type answer struct {
		held []Held
		err  error
	}
	holders := s.holders(ctx, q, in)
	lost = map[string]error{}
	for i, a := range fan.Limited(holders, atOnce, func(node string) (a answer) {
		if node == s.self {
			a.held, a.err = s.held(ctx, in)
		} else {
			a.held, a.err = call(ctx, s, opHeld, node, patience, in)
		}
		return a
	}) {
		if a.err != nil {
			lost[holders[i]] = a.err
		}
		for _, h := range a.held {
			if h.Holder = holders[i]; h.Node != h.Holder && in.has(h.Node) {
				all = append(all, h)
			}
		}
	}
	if s.cfg.Checkpoints == nil {
		return all, lost
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, node := range holders {
		if !in.has(node) {
			continue
		}
		if signed, err := s.cfg.Checkpoints.Get(ctx, node); err == nil && len(signed) > 0 {
			all = append(all, Held{node, sharedHolder, string(signed)})
		}
	}
	return all, lost
}

func (s *Service) checkpoints(ctx context.Context, q question, in Selection) (Holdings, error) {
	held, _ := s.gatherHeld(ctx, q, in)
	return Holdings{q.Scope, held}, nil
}

// share puts each history's checkpoint in the shared store as it grows.
func (s *Service) share(ctx context.Context) {
	shared := eventlog.Cursor{}
	for wait.For(ctx, gatherCheckpoint) == nil {
		for node, size := range s.cfg.Log.Heads() {
			if size == shared[node] {
				continue
			}
			if err := s.shareCheckpoint(ctx, node); err != nil {
				s.cfg.Logger.Debug("cannot share a checkpoint", "of", node, "error", err)
				break
			}
			shared[node] = size
		}
	}
}

// shareCheckpoint replaces a shared checkpoint only with one that extends it.
func (s *Service) shareCheckpoint(ctx context.Context, node string) error {
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	h := s.cfg.Log.History(node)
	signed, err := s.cfg.Checkpoints.Get(ctx, node)
	if err != nil || h == nil {
		return err
	}
	if last, err := OpenCheckpoint(signed, s.ca()); err == nil {
		if last.Size >= h.Size() {
			return nil
		}
		if then, err := h.Tree(ctx, last.Size); err == nil && then.Root() != last.Root {
			_ = s.forked(node, signed)
			return nil
		}
	}
	if signed, _, err = s.latestCheckpoint(ctx, h); err != nil {
		return err
	}
	return s.cfg.Checkpoints.Put(ctx, node, signed)
}

// latestCheckpoint returns a checkpoint of all that is held of a history.
func (s *Service) latestCheckpoint(ctx context.Context, h *eventlog.History) (signed []byte, c Checkpoint, err error) {
	if h.Node() == s.self {
		signed, err = s.checkpointAt(ctx, h.Size())
	} else {
		signed, err = h.Checkpoint(ctx)
	}
	if err == nil {
		c, err = openCheckpointOf(eventlog.Author(h.Node()), signed, s.ca())
	}
	return signed, c, err
}

type release struct {
	AcceptInput
	By string `json:"by"`
}

func (s *Service) accept(ctx context.Context, q question, in AcceptInput) (out Accepted, err error) {
	switch {
	case q.Alone != "":
		return out, rpc.Errorf(rpc.Conflict, "only a supervisor can accept a log: %s", q.Alone)
	case strings.TrimSpace(in.Reason) == "" || len(in.Reason) > 1024:
		return out, rpc.Errorf(rpc.InvalidRequest, "give a reason of up to 1024 bytes, for the record")
	}
	selected := Selection{[]string{in.Node}}
	if err := s.checkSelection(ctx, q, selected); err != nil {
		return out, err
	}
	r := release{in, q.Name}
	if out.KeptAs, err = s.release(ctx, r); err != nil {
		return out, err
	}
	others := slices.DeleteFunc(s.holders(ctx, q, selected), func(node string) bool { return node == s.self || node == in.Node })
	for i, err := range fan.Limited(others, atOnce, func(node string) error {
		_, err := call(ctx, s, opRelease, node, patience, r)
		return err
	}) {
		if err != nil {
			out.Unheard = append(out.Unheard, Source{Node: others[i], Problem: err.Error()})
		}
	}
	if s.cfg.Checkpoints != nil {
		err = s.cfg.Checkpoints.Put(ctx, in.Node, nil)
	}
	return out, err
}

// release keeps the checkpoint that it gives up in this node's own log.
func (s *Service) release(ctx context.Context, r release) (keptAs string, err error) {
	held, err := s.held(ctx, Selection{[]string{r.Node}})
	if err != nil || len(held) == 0 {
		return "", err
	}
	err = s.cfg.DB.Write(ctx, func(tx *store.Tx) error {
		_, err := tx.Exec(`DELETE FROM audit_witnessed WHERE node = ?`, r.Node)
		return cmp.Or(err, s.cfg.Log.Append(tx, eventlog.Event{Kind: KindAccepted, Actor: r.By, Object: r.Node}, remark{r.Reason, held[0].Checkpoint}))
	})
	if err != nil {
		return "", err
	}
	s.mu.Lock()
	delete(s.alarmed, alarm{KindForked, r.Node})
	s.mu.Unlock()
	return s.cfg.Log.SetAside(ctx, r.Node)
}
