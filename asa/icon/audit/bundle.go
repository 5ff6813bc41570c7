package audit

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"hash"
	"io"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/tendril/tendril/asa/icon/eventlog"
)

const (
	bundleFormat = 1
	maxLine      = eventlog.MaxBody + 1<<20
)

// InBundle is the [Report.Holder] of the checkpoint that came with a log in a bundle.
const InBundle = "the bundle"

// A line of a bundle has one of its members. The first is Bundle and the last
// Seal, which signs the number of lines before it and their SHA-256.
type line struct {
	Bundle *bundleHead     `json:"bundle,omitzero"`
	Log    *logHead        `json:"log,omitzero"`
	Event  *eventlog.Event `json:"event,omitzero"`
	// Skip is the tree of the current log after events that are left out.
	Skip *eventlog.Tree `json:"skip,omitzero"`
	Seal string         `json:"seal,omitzero"`
}

type bundleHead struct {
	Format       int       `json:"format"`
	Time         time.Time `json:"time"`
	Pseudonymous bool      `json:"pseudonymous,omitzero"`
	Unheard      []string  `json:"unheard,omitempty"`
}

type logHead struct {
	Node       string `json:"node"`
	Checkpoint string `json:"checkpoint,omitzero"`
	Held       []Held `json:"held,omitempty"`
}

// A Bundle is what [VerifyBundle] has found.
type Bundle struct {
	By   string    `json:"exported-by"`
	Time time.Time `json:"time"`
	// Pseudonymous events have no hashes, so only By vouches for them.
	Pseudonymous bool `json:"pseudonymous,omitzero"`
	// Unheard names the nodes whose latest events may be missing.
	Unheard []string `json:"unheard,omitempty"`
	// In each of Logs, Expired counts the oldest events, which were left out.
	Logs []Report `json:"log,omitempty"`
}

// VerifyBundle checks what [Export] wrote, with no node and in bounded memory.
// An error means that the bundle is not the one that was exported. A log that
// was not intact even then has problems in its report.
func VerifyBundle(r io.Reader, ca *x509.Certificate) (Bundle, error) {
	v := bundleVerifier{ca: ca, digest: sha256.New()}
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxLine)
	for number := 1; lines.Scan(); number++ {
		text := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")))
		if len(text) == 0 {
			continue
		}
		if err := v.read(text); err != nil {
			return Bundle{}, fmt.Errorf("line %d: %w", number, err)
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return Bundle{}, errors.New("it is not an audit bundle: a line is longer than any event")
	case err != nil:
		return Bundle{}, err
	case v.By == "":
		return Bundle{}, errors.New("it ends before its seal: the export did not finish, or the file was cut short")
	}
	return v.Bundle, nil
}

type bundleVerifier struct {
	Bundle
	ca     *x509.Certificate
	digest hash.Hash
	lines  uint64

	// Of the current log:
	evidence
	sizes []uint64
	tree  eventlog.Tree
	scan  eventlog.Scan
}

func (v *bundleVerifier) read(text []byte) error {
	var l line
	switch err := json.Unmarshal(text, &l); {
	case v.lines == 0 && bytes.IndexByte(text, 0) >= 0:
		return errors.New("it is UTF-16 or binary, and a bundle is UTF-8: export it again with --out")
	case v.lines == 0 && (err != nil || l.Bundle == nil):
		return errors.New("it is not a bundle from `tendril audit export`")
	case err != nil:
		return fmt.Errorf("it is damaged: %w", err)
	case v.By != "":
		return errors.New("something follows the seal")
	case l.Seal != "":
		return v.seal(l.Seal)
	case v.lines == 0 && l.Bundle.Format != bundleFormat:
		return fmt.Errorf("it has format %d, and this Tendril reads %d: upgrade Tendril", l.Bundle.Format, bundleFormat)
	case v.lines == 0:
		v.Time, v.Pseudonymous, v.Unheard = l.Bundle.Time, l.Bundle.Pseudonymous, l.Bundle.Unheard
	case l.Log != nil:
		v.endLog()
		v.beginLog(*l.Log)
	case v.node != "" && l.Event != nil:
		v.event(l.Event)
	case v.node != "" && l.Skip != nil && l.Skip.Valid() && l.Skip.Size > v.tree.Size:
		v.skip(*l.Skip)
	default:
		return errors.New("it is out of place")
	}
	v.digest.Write(text)
	v.digest.Write([]byte{'\n'})
	v.lines++
	return nil
}

func (v *bundleVerifier) beginLog(head logHead) {
	v.evidence, v.tree, v.scan = evidence{node: head.Node}, eventlog.Tree{}, eventlog.Scan{Roots: map[uint64]tlog.Hash{}}
	if !v.Pseudonymous {
		v.evidence = evidenceOn(head.Node, append(head.Held, Held{head.Node, InBundle, head.Checkpoint}), v.ca)
	}
	v.sizes = v.evidence.sizes()
	v.reach()
}

func (v *bundleVerifier) event(e *eventlog.Event) {
	if v.scan.Checked++; v.Pseudonymous {
		return
	}
	if (e.Seq != v.tree.Size+1 || e.Node != v.node) && v.scan.Damage == "" {
		v.scan.Damage = fmt.Sprintf("event %d is missing or out of place", v.tree.Size+1)
	}
	v.tree.Add(e.Hash())
	v.reach()
}

func (v *bundleVerifier) skip(to eventlog.Tree) {
	if v.scan.Checked == 0 {
		v.scan.Expired = to.Size
	} else {
		v.scan.Missed += to.Size - v.tree.Size
	}
	v.tree = to
	v.reach()
}

func (v *bundleVerifier) reach() {
	if v.scan.Size = v.tree.Size; slices.Contains(v.sizes, v.tree.Size) {
		v.scan.Roots[v.tree.Size] = v.tree.Root()
	}
}

func (v *bundleVerifier) endLog() {
	if v.node != "" {
		v.Logs = append(v.Logs, v.judge(v.scan))
	}
}

func (v *bundleVerifier) seal(signed string) error {
	v.endLog()
	seal, err := openNote(ofBundle, []byte(signed), v.ca)
	if err != nil {
		return fmt.Errorf("the seal: %w", err)
	}
	if seal.Size != v.lines || seal.Root != tlog.Hash(v.digest.Sum(nil)) {
		return fmt.Errorf("the bundle was changed after %s sealed it", seal.Node)
	}
	v.By = seal.Node
	return nil
}
