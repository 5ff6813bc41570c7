package rpc

import "github.com/veraison/go-cose"

// Operation returns the name of the operation that e claims to ask for, or "".
// It verifies nothing, and serves only to choose whose Verify to call.
func (e Envelope) Operation() string {
	var message cose.Sign1Message
	if message.UnmarshalCBOR(e) != nil {
		return ""
	}
	r, _ := decodeInput[request]("the envelope", message.Payload)
	return r.Operation
}
