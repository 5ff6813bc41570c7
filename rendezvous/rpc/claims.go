package rpc

import "github.com/veraison/go-cose"

// Claims returns the operation that e asks for, and the nonce that tells it from
// every other request. It verifies nothing. Both are empty if e is no envelope.
func (e Envelope) Claims() (operation string, nonce []byte) {
	var message cose.Sign1Message
	if message.UnmarshalCBOR(e) != nil {
		return "", nil
	}
	r, _ := decodeInput[request]("the envelope", message.Payload)
	return r.Operation, r.Nonce
}
