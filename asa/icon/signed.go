package icon

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon/redact"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// A signedOrder is an order as it travels. Each node verifies it for itself.
type signedOrder struct {
	Command Command      `json:"command"`
	Proof   rpc.Envelope `json:"proof"`
	// Time orders stops and resumes. It is when the order was signed, except that
	// a stop is moved past any resume that it followed, whatever the clocks say.
	Time time.Time `json:"time"`
}

// An order is a verified signedOrder.
type order struct {
	Signed   signedOrder  `json:"signed"`
	Order    Order        `json:"order"`
	By       pki.Identity `json:"by"`
	Received time.Time    `json:"received"`
	// Stopped lists the tasks of this node that the order ended.
	Stopped []string `json:"stopped,omitempty"`
	// late is set on the order that a node spreads again after it was away.
	late bool
	// The lock of [orders] guards these, and Stopped.
	live  bool
	holds int       // how strictly, from 0 for not at all
	added time.Time // or unshelved
}

// open verifies an order and that its signer may give it.
func (g *Gate) open(s signedOrder) (*order, error) {
	maxAge := time.Duration(math.MaxInt64) // a stop binds a node that learns of it late
	if s.Command == Undo || s.Command == Correct || s.Command == Inquire {
		maxAge = rpc.ProofLifetime
	}
	caller, in, err := s.Command.Op().VerifyWithin(g.config.Peers, s.Proof, maxAge)
	if err == nil {
		err = cmp.Or(g.mayOrder(caller, s.Command, in), in.check(s.Command))
	}
	if err != nil {
		return nil, err
	}
	if s.Command == Resume || s.Time.Before(caller.Signed) || s.Time.Sub(caller.Signed) > 2*rpc.MaxClockSkew {
		s.Time = caller.Signed
	}
	if in.ID == "" { // every node must come to the same name
		sum := sha256.Sum256(fmt.Append(nil, caller.Signed.UnixNano(), s.Command, in.Target))
		in.ID = hex.EncodeToString(sum[:8])
	}
	in.Reason = redact.Text(in.Reason) // of a client that signed it as it was; a stop is never refused for that
	o := &order{Signed: s, Order: in, By: caller.Identity, Received: time.Now().UTC()}
	g.unshelveBeside(o)
	return o, nil
}

func (g *Gate) mayOrder(caller rpc.Caller, c Command, in Order) error {
	switch {
	case c == Inquire:
		return caller.RequireRead()
	case c == Resume && in.All && caller.Kind != pki.Person:
		return rpc.Errorf(rpc.Forbidden, "only a person lifts a stop of the whole domain, and %s is of kind %s", caller.Name, caller.Kind)
	case caller.Kind == pki.Node && (c == Pause || c == Kill || c == Isolate) && !in.Rollback && (caller.Has(pki.Supervisor) || caller.Name == g.self):
		return nil // policy reacting by itself (ICON ARC-11)
	}
	return caller.Require(pki.Intervene)
}

func (o *order) key() string { return o.By.Name + "/" + o.Order.ID }

// conflicts reports whether another order with the same key is no mere repeat.
func (o *order) conflicts(other *order) bool {
	return o.Signed.Command != other.Signed.Command || o.target() != other.target() ||
		o.Order.Rollback != other.Order.Rollback || !slices.Equal(o.Order.Steps, other.Order.Steps)
}

func errReused(o *order) error {
	return rpc.Errorf(rpc.Conflict, "order-id %q was used for another order: choose a new one", o.Order.ID)
}

func (o *order) target() Target {
	if o.Order.Agent != "" {
		return agentTarget(o.Order.Agent)
	}
	return o.Order.Target
}

func (o *order) mode() Mode {
	switch c := o.Signed.Command; {
	case c == Pause:
		return Paused
	case c == Isolate:
		return Isolated
	case c == Kill, c == Undo && len(o.Order.Steps) == 0:
		return Killed
	}
	return Running
}

func (o *order) undoes() bool { return o.Signed.Command == Undo || o.Order.Rollback }

// final reports whether nothing can lift the order.
func (o *order) final() bool { return o.mode() == Killed && !o.target().wide() }

// spent reports whether an order can hold back no task that is yet to begin.
func (o *order) spent() bool {
	return o.final() || !o.live || o.Signed.Command == Resume && !o.target().wide()
}

func (o *order) concerns(t Task) bool {
	if o.Order.Task != "" {
		return o.sees(t.Tenant) && t.within(o.Order.Task)
	}
	return o.sees(t.Tenant) && slices.Contains(t.targets(), o.target())
}

func (o *order) sees(tenant string) bool { return o.By.Tenant == "" || o.By.Tenant == tenant }

// lifts reports whether o makes another order with the same target void: by
// resuming (ICON CTL-12), or by ending the task for good.
func (o *order) lifts(other *order) bool {
	voids := o.Signed.Command == Resume && !other.Signed.Time.After(o.Signed.Time) || o.final()
	return voids && !other.final() && o.sees(other.By.Tenant) && rankOf(o.By) >= rankOf(other.By)
}

func (o *order) String() string {
	text := fmt.Sprintf("%s %s by %s", o.Order.Target, o.mode(), o.By.Name)
	if o.Order.Reason != "" {
		text += ": " + o.Order.Reason
	}
	return text
}

func (o *order) refusal() error {
	switch {
	case o == nil:
		return nil
	case o.mode() == Paused:
		return refuse(CodePaused, "%s", o)
	case o.mode() == Isolated:
		return refuse(CodeIsolated, "%s", o)
	}
	return refuse(CodeKilled, "%s", o)
}

func modeOf(hold *order) Mode {
	if hold == nil {
		return Running
	}
	return hold.mode()
}

// signAsNode returns a statement of this node's own, for another to pass on.
func signAsNode[In any](w rpc.Witness, op rpc.Op[In, nothing], in In) (rpc.Envelope, error) {
	return op.Prove(w, rpc.Caller{Identity: w.Keyring().Node().Identity}, in)
}

// signedByNode verifies what [signAsNode] returned, and says which node signed it.
func signedByNode[In any](w rpc.Witness, op rpc.Op[In, nothing], e rpc.Envelope, maxAge time.Duration) (pki.Identity, In, error) {
	signer, in, err := op.VerifyWithin(w, e, maxAge)
	if err == nil && (signer.Kind != pki.Node || signer.Voucher != "") {
		err = rpc.Errorf(rpc.Forbidden, "only a node signs %s, and %s is none", op, signer.Name)
	}
	return signer.Identity, in, err
}
