package rpc

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/veraison/go-cose"

	"github.com/tendril/tendril/acp/pki"
)

// An Envelope is a signed request: a COSE_Sign1 (RFC 9052 §4.2) with the
// signer's certificate as its x5chain (RFC 9360 §2).
type Envelope []byte

// MaxClockSkew is how far the clocks of a signer and a node may differ.
const MaxClockSkew = 5 * time.Minute

// signatureContext keeps these signatures apart from any other use of the same key (RFC 9052 §4.3).
const signatureContext = "tendril request 1"

// A request is the payload of an Envelope.
type request struct {
	Operation string          `cbor:"1,keyasint"`
	Input     cbor.RawMessage `cbor:"2,keyasint"`
	Target    string          `cbor:"3,keyasint"`
	Signed    int64           `cbor:"4,keyasint"` // Unix nanoseconds; it expires MaxClockSkew later
	Nonce     []byte          `cbor:"5,keyasint"`
	For       *pki.Identity   `cbor:"6,keyasint,omitempty"` // the user whom the signer authenticated,
	ForSerial string          `cbor:"7,keyasint,omitempty"` // and by which certificate
	Under     Delegation      `cbor:"9,keyasint,omitempty"` // the signer's leave to ask in another's name

	stamp      uint64 // travels in a header
	repeatable bool   // does not travel
}

func nonce(challenge []byte, count uint64) []byte {
	return binary.BigEndian.AppendUint64(slices.Clip(challenge), count)
}

func algorithm(key crypto.PublicKey) cose.Algorithm {
	switch key := key.(type) {
	case *ecdsa.PublicKey:
		switch key.Params().BitSize {
		case 384:
			return cose.AlgorithmES384
		case 521:
			return cose.AlgorithmES512
		}
		return cose.AlgorithmES256
	case ed25519.PublicKey:
		return cose.AlgorithmEdDSA
	}
	return cose.AlgorithmPS256
}

func (r request) seal(by pki.Credential) (Envelope, error) {
	r.Signed = time.Now().UnixNano()
	payload, err := encoding().Marshal(r)
	if err != nil {
		return nil, err
	}
	signer, err := cose.NewSigner(algorithm(by.Certificate.PublicKey), by.Key)
	if err != nil {
		return nil, err
	}
	headers := cose.Headers{Protected: cose.ProtectedHeader{
		cose.HeaderLabelAlgorithm: signer.Algorithm(),
		cose.HeaderLabelX5Chain:   by.Certificate.Raw,
	}}
	if r.stamp != 0 {
		headers.Protected[stampLabel] = r.stamp
	}
	envelope, err := cose.Sign1(rand.Reader, signer, headers, payload, []byte(signatureContext))
	if len(envelope) > MaxMessage {
		return nil, Errorf(InvalidRequest, "the request is %d bytes and the limit is %d", len(envelope), MaxMessage)
	}
	return envelope, err
}

// An opened request has a good signature. Whether it is meant for here and now
// is for its reader to check.
type opened struct {
	request
	caller   Caller
	signer   *x509.Certificate // under a delegation, the requester's
	signedBy pki.Identity
	grant    *grant
}

// open returns the request with the caller whose it is, who need not be its signer.
func (e Envelope) open(keyring *pki.Keyring, via string) (opened, error) {
	r, err := e.verify(keyring)
	r.caller.Via = via
	switch {
	case err != nil:
		return opened{}, err
	case r.Under != nil:
		return r.delegated(keyring)
	case r.For != nil:
		return r.vouched(keyring)
	}
	return r, nil
}

// verify checks the signature, and takes the signer to be the caller.
func (e Envelope) verify(keyring *pki.Keyring) (opened, error) {
	var message cose.Sign1Message
	if err := message.UnmarshalCBOR(e); err != nil {
		return opened{}, Errorf(Unauthorized, "the request is not a signed envelope: %w", err)
	}
	raw, _ := message.Headers.Protected[cose.HeaderLabelX5Chain].([]byte)
	cert, id, err := keyring.Trust().VerifyDER(raw)
	if err != nil {
		refusal := Errorf(Unauthorized, "%s refuses the credential: %w", keyring.Node().Name, err)
		if errors.Is(err, pki.ErrNotYetValid) {
			refusal.Code = CodeClock
		}
		return opened{}, refusal
	}
	verifier, err := cose.NewVerifier(algorithm(cert.PublicKey), cert.PublicKey)
	if err == nil {
		err = message.Verify([]byte(signatureContext), verifier)
	}
	if err != nil {
		return opened{}, Errorf(Unauthorized, "the request does not bear the signature of %s: %w", id.Name, err)
	}
	r, err := decodeInput[request]("the envelope", message.Payload)
	if err != nil {
		return opened{}, err
	}
	caller := Caller{Identity: id, Serial: pki.Serial(cert), Proof: e, Signed: time.Unix(0, r.Signed).UTC(), Target: r.Target}
	stamp, _ := message.Headers.Protected[stampLabel].(int64)
	r.stamp = uint64(stamp)
	return opened{request: r, caller: caller, signer: cert, signedBy: id}, nil
}

// vouched turns a node's request into that of the user whom it authenticated.
func (o opened) vouched(keyring *pki.Keyring) (opened, error) {
	self, node := keyring.Node(), o.caller.Identity
	if node.Kind != pki.Node || !node.Has(pki.Supervisor) && node.Address != self.Address {
		return opened{}, Errorf(Forbidden, "%s is not a supervisor, so %s does not take its word for what %.80q asked: ask through the supervisor, or with the tendril command",
			node.Name, self.Name, o.For.Name)
	}
	if keyring.Trust().IsRevoked(o.ForSerial) {
		return opened{}, Errorf(Unauthorized, "%s refuses the credential: the certificate of %.80q has been %w", self.Name, o.For.Name, pki.ErrRevoked)
	}
	o.caller.Identity, o.caller.Serial, o.caller.Voucher = *o.For, o.ForSerial, node.Name
	return o, nil
}

// checkAge refuses a request from the future, or from longer ago than maxAge.
func (o opened) checkAge(node string, maxAge time.Duration) error {
	now := time.Now()
	if age := now.Sub(o.caller.Signed); -MaxClockSkew <= age && age <= maxAge {
		return nil
	}
	return Errorf(Unauthorized, "%s signed the request at %s, and the clock of %s says %s: the request has expired or one of the two clocks is wrong",
		o.caller.Name, o.caller.Signed.Format(time.RFC3339), node, now.UTC().Format(time.RFC3339)).WithCode(CodeClock)
}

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
