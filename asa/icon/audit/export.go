package audit

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// feedExport answers with the bytes of a bundle.
const feedExport = rpc.Feed[ExportInput, []byte]("tendril-audit:export")

const chunkBytes = 256 << 10

// ExportInput says what goes into a bundle.
type ExportInput struct {
	// Selection may name logs that were set aside.
	Selection
	Since time.Time `json:"since,omitzero"`
	// Pseudonyms makes the bundle that a reader without the right would get.
	Pseudonyms bool `json:"pseudonyms,omitzero"`
}

// Export writes a bundle, which [VerifyBundle] checks. It asks a supervisor by
// way of the node, unless only that node's log is wanted.
func Export(ctx context.Context, node *rpc.Client, in ExportInput, w io.Writer) error {
	st, err := opStatus.Call(ctx, node, struct{}{})
	if err != nil {
		return err
	}
	sources := []string{st.Node}
	if !slices.Contains(st.Supervisors, st.Node) && !slices.Equal(in.Nodes, sources) {
		sources = st.Supervisors
	}
	err = errors.New("the node knows no supervisor")
	var chunks iter.Seq2[[]byte, error]
	for _, source := range sources {
		if chunks, err = feedExport.Call(ctx, node.On(source), in); !rpc.Unanswered(err) {
			break
		}
	}
	if len(sources) == 0 || rpc.Unanswered(err) {
		return fmt.Errorf("%w; without a supervisor, only the log of %s can be exported: name it", err, st.Node)
	} else if err != nil {
		return err
	}
	for chunk, err := range chunks {
		if err == nil {
			_, err = w.Write(chunk)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Service) export(ctx context.Context, caller rpc.Caller, in ExportInput) (iter.Seq2[[]byte, error], error) {
	if err := cmp.Or(caller.RequireNoTenant("the log"), requireRecord(caller)); err != nil {
		return nil, err
	}
	// Or each node's name, and then its pseudonym, could be found out.
	if len(in.Nodes) > 0 && !caller.MayRead() && !slices.Equal(in.Nodes, []string{s.self}) {
		return nil, rpc.Errorf(rpc.Forbidden, "the role %s exports the logs of all nodes together: name none", pki.Audit)
	}
	q := question{caller, Scope{By: s.self}}
	if !s.supervises() {
		q.Alone = "it is not a supervisor"
	}
	live := Selection{slices.DeleteFunc(slices.Clone(in.Nodes), func(name string) bool {
		return name != eventlog.Author(name) && s.cfg.Log.History(name) != nil
	})}
	if err := s.checkSelection(ctx, q, live); err != nil {
		return nil, err
	}
	v, err := s.veilIf(ctx, q, in.Pseudonyms || !exportsInClear(caller))
	if err != nil {
		return nil, err
	}
	head := bundleHead{Format: bundleFormat, Time: s.cfg.Log.Clock().Wall().UTC(), Pseudonymous: v != nil}
	for _, source := range s.catchUp(ctx, q, slices.DeleteFunc(s.nodes(ctx, q), func(node string) bool { return !in.has(node) })) {
		if source.Problem != "" {
			head.Unheard = append(head.Unheard, v.node(source.Node))
		}
	}
	return func(yield func([]byte, error) bool) {
		b := bundleWriter{Service: s, veil: v, yield: yield, digest: sha256.New()}
		if err := b.write(ctx, q, head, in); err != nil && !errors.Is(err, errReaderGone) {
			yield(nil, err)
		}
	}, nil
}

var errReaderGone = errors.New("the reader has gone")

type bundleWriter struct {
	*Service
	veil   *veil
	yield  func([]byte, error) bool
	chunk  []byte
	digest hash.Hash
	lines  uint64
}

func (b *bundleWriter) write(ctx context.Context, q question, head bundleHead, in ExportInput) error {
	if err := b.line(line{Bundle: &head}); err != nil {
		return err
	}
	histories := b.cfg.Log.Histories()
	slices.SortFunc(histories, func(x, y *eventlog.History) int { return strings.Compare(b.veil.node(x.Node()), b.veil.node(y.Node())) })
	for _, h := range histories {
		if in.has(h.Node()) && (h.Size() > 0 || h.Node() == b.self) {
			if err := b.history(ctx, q, h, in.Since); err != nil {
				return err
			}
		}
	}
	seal, err := sign(ofBundle, b.cfg.Peers.Keyring().Node(), b.lines, tlog.Hash(b.digest.Sum(nil)))
	if err != nil {
		return err
	}
	return b.line(line{Seal: string(seal)})
}

func (b *bundleWriter) history(ctx context.Context, q question, h *eventlog.History, since time.Time) error {
	head := logHead{Node: b.veil.node(h.Node())}
	if b.veil == nil && h.Node() == b.self { // its own word for its own log proves little
		head.Held, _ = b.gatherHeld(ctx, q, Selection{[]string{b.self}})
	}
	signed, c, err := b.latestCheckpoint(ctx, h)
	if err != nil {
		return err
	}
	// A veiled event has no hash: with one, its addresses could be guessed.
	if b.veil == nil {
		head.Checkpoint = string(signed)
	}
	if err := b.line(line{Log: &head}); err != nil {
		return err
	}
	var last uint64
	for e, err := range h.Read(ctx, eventlog.Filter{Since: since}) {
		if err != nil {
			return err
		}
		if e.Seq > c.Size {
			break
		}
		if err := b.skip(ctx, h, last, e.Seq-1); err != nil {
			return err
		}
		if last, err = e.Seq, b.line(line{Event: new(b.veil.event(e))}); err != nil {
			return err
		}
	}
	return b.skip(ctx, h, last, c.Size)
}

// skip stands in for the events after one Seq and up to another.
func (b *bundleWriter) skip(ctx context.Context, h *eventlog.History, from, to uint64) error {
	if from == to || b.veil != nil {
		return nil
	}
	tree, err := h.Tree(ctx, to)
	if err != nil {
		return fmt.Errorf("%w: export again if they have just expired, or else run `tendril audit verify`", err)
	}
	return b.line(line{Skip: &tree})
}

func (b *bundleWriter) line(l line) error {
	text, err := json.Marshal(l, jsontext.PreserveRawStrings(true)) // a body is hashed as it is written
	if err != nil {
		return err
	}
	text = append(text, '\n')
	b.digest.Write(text)
	b.lines++
	if b.chunk = append(b.chunk, text...); len(b.chunk) >= chunkBytes || l.Seal != "" {
		if !b.yield(b.chunk, nil) {
			return errReaderGone
		}
		b.chunk = b.chunk[:0]
	}
	return nil
}
