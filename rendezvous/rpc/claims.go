package rpc

import "github.com/veraison/go-cose"

// Operation returns the operation that e asks for. It verifies nothing, and
// serves to choose whose Verify to call.
func (e Envelope) Operation() string { return e.claims().Operation }

// Nonce returns what tells e from every other request, however it is encoded.
// It verifies nothing.
func (e Envelope) Nonce() []byte { return e.claims().Nonce }

func (e Envelope) claims() (r request) {
	var message cose.Sign1Message
	if message.UnmarshalCBOR(e) == nil {
		r, _ = decodeInput[request]("the envelope", message.Payload) // what is malformed claims nothing
	}
	return r
}
