package rpc

import (
	"crypto/rand"
	"time"

	"github.com/tendril/tendril/acp/pki"
)

// ProofLifetime is how long after it was signed [Op.Verify] accepts a proof.
const ProofLifetime = 24 * time.Hour

// A Witness is a node that makes and checks proofs: its [*Peers] or its [*Server].
type Witness interface{ Keyring() *pki.Keyring }

// Keyring returns the credentials of the server's node.
func (s *Server) Keyring() *pki.Keyring { return s.keyring }

// Prove returns evidence for other nodes that caller asked for op with this
// input, from within op's handler. That is the caller's own envelope, whose
// input is the one that was sent. Without one it is this node's signed word,
// which others believe only of a supervisor, and until the caller is revoked.
func (op Op[In, Out]) Prove(w Witness, caller Caller, in In) (Envelope, error) {
	if caller.Proof != nil {
		return caller.Proof, nil
	}
	input, err := encoding().Marshal(in)
	if err != nil {
		return nil, Errorf(InternalError, "encode the input of %s: %w", op, err)
	}
	self := w.Keyring().Node()
	r := request{Operation: string(op), Input: input, Target: self.Name, Nonce: []byte(rand.Text())}
	if caller.Name != self.Name {
		r.For, r.ForSerial = &caller.Identity, caller.Serial
	}
	return r.seal(self)
}

// Verify checks a proof that another node passed on, and returns who asked for
// what. A proof may be shown many times and to any node, so the input itself
// must say what it is good for, such as a plan's digest, and a handler that
// must not act twice compares [Caller.Signed] or an id in the input.
func (op Op[In, Out]) Verify(w Witness, proof Envelope) (Caller, In, error) {
	return op.VerifyWithin(w, proof, ProofLifetime)
}

// VerifyWithin is [Op.Verify] with another limit on the proof's age.
func (op Op[In, Out]) VerifyWithin(w Witness, proof Envelope, maxAge time.Duration) (caller Caller, in In, err error) {
	r, err := proof.open(w.Keyring(), "proof")
	if err != nil {
		return caller, in, err
	}
	if r.Operation != string(op) {
		return caller, in, Errorf(Forbidden, "%s signed a request for %.100q, not for %s", r.caller.Name, r.Operation, op)
	}
	if err := r.checkAge(w.Keyring().Node().Name, maxAge); err != nil {
		return caller, in, err
	}
	if in, err = decodeInput[In](string(op), r.Input); err != nil {
		return caller, in, err
	}
	return r.caller, in, nil
}

// Prove is [Op.Prove].
func (op Urgent[In, Out]) Prove(w Witness, caller Caller, in In) (Envelope, error) {
	return Op[In, Out](op).Prove(w, caller, in)
}

// Verify is [Op.Verify].
func (op Urgent[In, Out]) Verify(w Witness, proof Envelope) (Caller, In, error) {
	return Op[In, Out](op).Verify(w, proof)
}

// VerifyWithin is [Op.VerifyWithin].
func (op Urgent[In, Out]) VerifyWithin(w Witness, proof Envelope, maxAge time.Duration) (Caller, In, error) {
	return Op[In, Out](op).VerifyWithin(w, proof, maxAge)
}
