package eventlog

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/tendril/tendril/asa/icon/redact"
	"github.com/tendril/tendril/internal/hlc"
)

// MaxBody is the size in bytes of the largest body that is kept, so that any
// event fits a message to a supervisor. Of a larger one, its length and digest are.
const MaxBody = 8 << 20

// Kind says what happened, as "area.what", such as "task.submitted".
type Kind string

// Duration is a [time.Duration] that JSON writes as a number.
type Duration time.Duration

// A Stamp is the reading of a hybrid logical clock: nanoseconds since 1970, and
// yet above the stamp of every cause. Its method Time gives the moment.
type Stamp = hlc.Stamp

// Event is one entry. The log fills in Seq, Time, Stamp and Node.
type Event struct {
	Seq    uint64    `json:"seq,string"`   // on its node: from 1, with no gaps
	Time   time.Time `json:"time"`         // by its node's clock; rises with Seq, even if that is set back
	Stamp  Stamp     `json:"stamp,string"` // above that of every cause, on any node
	Node   string    `json:"node"`
	Kind   Kind      `json:"kind"`
	Task   string    `json:"task-id,omitzero"`
	Root   string    `json:"root-task-id,omitzero"` // the outermost task that delegated Task, if any
	Step   string    `json:"step-id,omitzero"`
	Actor  string    `json:"actor,omitzero"`  // who did it
	Object string    `json:"object,omitzero"` // what it was done to
	// Took is how long the thing took, ending at Time.
	Took Duration       `json:"took-ns,omitzero,string"`
	Body jsontext.Value `json:"body,omitzero"`
}

// BodyOf returns as much of an event's body as fits T. Another release may have
// written it, or the log may have put a digest in its place.
func BodyOf[T any](e Event) (body T) {
	_ = json.Unmarshal(e.Body, &body, jsonv1.ReportErrorsWithLegacySemantics(true))
	return body
}

// Compare orders the events of any nodes so that no effect comes before its cause.
func Compare(a, b Event) int {
	return cmp.Or(cmp.Compare(a.Stamp, b.Stamp), cmp.Compare(a.Node, b.Node), cmp.Compare(a.Seq, b.Seq))
}

// Hash returns e's leaf in the tree of its node. It covers every field but
// Node, for which the signature on the tree stands.
func (e *Event) Hash() tlog.Hash {
	head := append(make([]byte, 0, 256), 0) // a leaf: RFC 6962 §2.1
	for _, n := range [...]uint64{e.Seq, uint64(e.Time.UnixNano()), uint64(e.Stamp), uint64(e.Took)} {
		head = binary.BigEndian.AppendUint64(head, n)
	}
	for _, text := range [...]string{string(e.Kind), e.Task, e.Root, e.Step, e.Actor, e.Object} {
		head = append(binary.BigEndian.AppendUint32(head, uint32(len(text))), text...)
	}
	h := sha256.New()
	h.Write(head)
	h.Write(e.Body)
	return tlog.Hash(h.Sum(head[:0]))
}

// prepare gives e the form in which it is hashed, stored and exported.
func (e *Event) prepare(body any) (err error) {
	if body != nil {
		if e.Body, err = json.Marshal(body, jsontext.AllowInvalidUTF8(true)); err != nil {
			return fmt.Errorf("encode event %s: %w", e.Kind, err)
		}
	}
	if e.Body = redact.JSON(e.Body); len(e.Body) > MaxBody {
		e.Body = fmt.Appendf(nil, `{"omitted-bytes":%d,"sha256":"%x"}`, len(e.Body), sha256.Sum256(e.Body))
	}
	// A bare name stays, even one that is an e-mail address: it says who is answerable.
	if strings.ContainsAny(e.Object, " =/") {
		e.Object = redact.Text(e.Object)
	}
	for _, text := range [...]*string{(*string)(&e.Kind), &e.Task, &e.Root, &e.Step, &e.Actor, &e.Object} {
		*text = strings.ToValidUTF8((*text)[:min(len(*text), maxField)], "\uFFFD")
	}
	return nil
}

const maxField = 4096

// size is about what e takes on disk, with its hashes and indexes.
func (e *Event) size() int { return len(e.Body) + 2*len(e.Object) + 256 }

func fromNanoseconds(n int64) time.Time { return time.Unix(0, n).UTC() }
