package audit

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/internal/fan"
	"github.com/tendril/tendril/internal/store"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// scansAtOnce is how many logs are hashed at a time.
const scansAtOnce = 4

// opScan has a node hash its own log afresh, and give the roots at these sizes.
const opScan = rpc.Op[[]uint64, eventlog.Scan]("tendril-audit:scan")

func (s *Service) scan(ctx context.Context, sizes []uint64) (eventlog.Scan, error) {
	return s.own().Scan(ctx, sizes...)
}

func (s *Service) checkSelection(ctx context.Context, q question, in Selection) error {
	known := s.nodes(ctx, q)
	for _, node := range in.Nodes {
		switch {
		case slices.Contains(known, node):
		case q.Alone != "":
			return rpc.Errorf(rpc.NotFound, "%s has only its own log, not that of %.80q: %s", s.self, node, q.Alone)
		default:
			return rpc.Errorf(rpc.NotFound, "the domain has no node %.80q; `tendril audit clocks` lists them", node)
		}
	}
	return nil
}

func (s *Service) verify(ctx context.Context, q question, in Selection) (Verification, error) {
	if err := s.checkSelection(ctx, q, in); err != nil {
		return Verification{}, err
	}
	held, lost := s.gatherHeld(ctx, q, in)
	nodes := slices.DeleteFunc(s.nodes(ctx, q), func(node string) bool { return !in.has(node) })
	reports := fan.Limited(nodes, scansAtOnce, func(node string) Report {
		return s.verifyNode(ctx, evidenceOn(node, held, s.ca()), lost[node])
	})
	return Verification{q.Scope, reports}, ctx.Err()
}

// verifyNode checks a node's own store, unless the node is lost, and the copy here.
func (s *Service) verifyNode(ctx context.Context, ev evidence, lost error) Report {
	var scan eventlog.Scan
	if ev.node == s.self {
		scan, lost = s.scan(ctx, ev.sizes())
	} else if lost == nil {
		scan, lost = opScan.Call(ctx, s.cfg.Peers.Client(ev.node), ev.sizes())
	}
	report := ev.judge(scan)
	if lost != nil {
		report = Report{Node: ev.node, Lost: lost.Error()}
		if !rpc.Unanswered(lost) {
			report.Problems = []string{"its store cannot be read: " + lost.Error()}
		}
	}
	h := s.cfg.Log.History(ev.node)
	if h == nil || ev.node == s.self {
		return report
	}
	// Another supervisor may be ahead of this one.
	ev.vouchers = slices.DeleteFunc(slices.Clone(ev.vouchers), func(v voucher) bool { return v.holder != s.self && v.Size > h.Size() })
	ev.problems = nil
	scan, err := h.Scan(ctx, ev.sizes()...)
	copied := ev.judge(scan)
	if err != nil {
		copied.Problems = []string{err.Error()}
	}
	for _, problem := range copied.Problems {
		report.Problems = append(report.Problems, fmt.Sprintf("in the copy on %s, %s", s.self, problem))
	}
	if report.Missed = copied.Missed; lost != nil {
		copied.Lost, copied.Problems = report.Lost, report.Problems
		return copied
	}
	return report
}

// VerifyStore checks a node's database file, or a copy of one, against the
// checkpoints that [OpCheckpoints] has returned. It trusts nothing in the file,
// and works on a copy in the temporary directory, since SQLite writes to what it opens.
func VerifyStore(ctx context.Context, path, node string, held []Held, ca *x509.Certificate) (Report, error) {
	dir, err := os.MkdirTemp("", "tendril-verify-")
	if err != nil {
		return Report{}, err
	}
	defer os.RemoveAll(dir)
	scratch := filepath.Join(dir, "tendril.db")
	if err := copyFile(scratch, path); err != nil {
		return Report{}, err
	}
	if err := copyFile(scratch+"-wal", path+"-wal"); err != nil && !errors.Is(err, os.ErrNotExist) {
		return Report{}, err
	}
	db, err := store.Open(scratch)
	if err != nil {
		return Report{}, fmt.Errorf("%s is no database that can be read: %w", path, errors.Unwrap(err))
	}
	defer db.Close()
	ev := evidenceOn(node, held, ca)
	h, err := eventlog.Inspect(ctx, db, node)
	var scan eventlog.Scan
	if err == nil {
		scan, err = h.Scan(ctx, ev.sizes()...)
	}
	if err != nil {
		return Report{}, fmt.Errorf("%s holds no event log that can be read: %w", path, err)
	}
	return ev.judge(scan), nil
}

func copyFile(to, from string) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Close())
}

// evidence is what others hold of one node's log.
type evidence struct {
	node     string
	vouchers []voucher
	problems []string
}

type voucher struct {
	Checkpoint
	holder string
}

func evidenceOn(node string, held []Held, ca *x509.Certificate) evidence {
	ev := evidence{node: node}
	for _, h := range held {
		if h.Node != node {
			continue
		}
		if c, err := openCheckpointOf(eventlog.Author(node), []byte(h.Checkpoint), ca); err != nil {
			ev.problems = append(ev.problems, fmt.Sprintf("what %s holds is no good: %v", h.Holder, err))
		} else {
			ev.vouchers = append(ev.vouchers, voucher{c, h.Holder})
		}
	}
	return ev
}

func (ev evidence) sizes() (sizes []uint64) {
	for _, v := range ev.vouchers {
		sizes = append(sizes, v.Size)
	}
	return sizes
}

func (ev evidence) judge(scan eventlog.Scan) Report {
	r := Report{Node: ev.node, Problems: slices.Clone(ev.problems), Checked: scan.Checked, Expired: scan.Expired, Missed: scan.Missed}
	if scan.Damage != "" {
		r.Problems = append(r.Problems, scan.Damage)
		return r
	}
	for _, v := range ev.vouchers {
		switch root, found := scan.Roots[v.Size]; {
		case v.Size > scan.Size:
			r.Problems = append(r.Problems, fmt.Sprintf("it ends at event %d, but %s holds its signed checkpoint at %d: its end was cut off, or an older copy put back", scan.Size, v.holder, v.Size))
		case !found && (v.Size < scan.Expired || scan.Missed > 0): // it vouches for nothing that is kept
		case root != v.Root:
			r.Problems = append(r.Problems, fmt.Sprintf("its first %d events are not those of the signed checkpoint that %s holds: it was rewritten", v.Size, v.holder))
		case v.Size > r.Vouched:
			r.Vouched, r.Holder = v.Size, v.holder
		}
	}
	r.Newer = scan.Size - max(r.Vouched, min(scan.Expired, scan.Size))
	return r
}
