package rpc_test

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/rpctest"
	"github.com/tendril/tendril/rendezvous/rpc"
)

const approve = rpc.Op[string, rpc.Envelope]("test:approve")

// handleApprove answers with the proof that the node would pass on.
func handleApprove(n *rpctest.Node) {
	approve.Handle(n.Mux, func(_ context.Context, c rpc.Caller, digest string) (rpc.Envelope, error) {
		return approve.Prove(n, c, digest)
	})
}

// A rawConn speaks the wire format by hand.
type rawConn struct {
	net.Conn
	frames *cbor.Decoder
}

type rawFrame struct {
	_    struct{} `cbor:",toarray"`
	Kind uint8
	Body []byte
}

const rawRequest = 2

func (c rawConn) read() (f rawFrame) {
	if err := c.frames.Decode(&f); err != nil {
		panic(err)
	}
	return f
}

func dialRaw(s *rpc.Server) rawConn {
	conn := must.Get(s.Dial(context.Background()))
	c := rawConn{conn, cbor.NewDecoder(conn)}
	c.read() // the hello
	return c
}

// send returns the error that answers an envelope.
func (c rawConn) send(envelope rpc.Envelope) error {
	must.Get(c.Write(must.Get(cbor.Marshal(rawFrame{Kind: rawRequest, Body: envelope}))))
	refusal := new(rpc.Error)
	if err := cbor.Unmarshal(c.read().Body, refusal); err != nil {
		return err
	}
	return refusal
}

func TestReplayIsRefused(t *testing.T) {
	inDomain(t, three, func(t *testing.T, d *rpctest.Domain) {
		r1 := d.Nodes[0]
		handleApprove(r1)
		var first net.Conn
		client := rpc.NewClient(must.Get(d.Authority.Issue(pki.Operator())), func(ctx context.Context) (_ net.Conn, err error) {
			first, err = r1.Server.Dial(ctx)
			return first, err
		})
		defer client.Close()
		envelope := must.Get(approve.Call(t.Context(), client, "plan"))

		restarted := rpc.NewServer(r1.Mux, r1.Keyring(), nil)
		defer restarted.Close()
		for _, conn := range []rawConn{{first, cbor.NewDecoder(first)}, dialRaw(r1.Server), dialRaw(restarted)} {
			wantError(t, conn.send(envelope), rpc.Unauthorized, "replay")
		}
		wantError(t, dialRaw(d.Nodes[1].Server).send(envelope), rpc.Unauthorized, `addressed to "r1", and this is r2`)
	})
}

func TestProofs(t *testing.T) {
	inDomain(t, three, func(t *testing.T, d *rpctest.Domain) {
		r1, r2, r3 := d.Nodes[0], d.Nodes[1], d.Nodes[2]
		handleApprove(r2)
		signed := must.Get(approve.Call(t.Context(), d.Client(r2, pki.Operator()), "plan"))
		byTLS := rpc.Caller{Identity: pki.Operator(), Via: "restconf"}
		wordOfR1, wordOfR2 := must.Get(approve.Prove(r1, byTLS, "plan")), must.Get(approve.Prove(r2, byTLS, "plan"))
		made := time.Now()
		time.Sleep(time.Hour)

		for _, c := range []struct {
			at              *rpctest.Node
			proof           rpc.Envelope
			target, voucher string
		}{{r3, signed, "r2", ""}, {r3, signed, "r2", ""}, {r3, wordOfR1, "r1", "r1"}, {r2, wordOfR2, "r2", "r2"}} {
			got, digest, err := approve.Verify(c.at, c.proof)
			if err != nil || digest != "plan" || got.Name != "operator" || !got.Has(pki.Approve) ||
				got.Target != c.target || got.Voucher != c.voucher || !got.Signed.Equal(made) {
				t.Errorf("got %+v, %q, %v", got, digest, err)
			}
		}
		_, _, err := approve.Verify(r3, wordOfR2)
		wantError(t, err, rpc.Forbidden, "r2 is not a supervisor")
		_, _, err = rpc.Op[string, none]("test:undo").Verify(r3, signed)
		wantError(t, err, rpc.Forbidden, "not for test:undo")

		for i := range signed {
			altered := slices.Clone(signed)
			altered[i] ^= 1
			if _, _, err := approve.Verify(r3, altered); err == nil {
				t.Errorf("accepted with byte %d changed", i)
			}
		}

		time.Sleep(rpc.ProofLifetime)
		_, _, err = approve.Verify(r3, signed)
		wantError(t, err, rpc.Unauthorized, "expired")
		if _, _, err := approve.VerifyWithin(r3, signed, 2*rpc.ProofLifetime); err != nil {
			t.Error(err)
		}
		revoke(t, d, "operator", r3)
		_, _, err = approve.VerifyWithin(r3, signed, 2*rpc.ProofLifetime)
		wantError(t, err, rpc.Unauthorized, "revoked")
	})
}

func TestANodesWordLapsesWithItsUser(t *testing.T) {
	inDomain(t, three, func(t *testing.T, d *rpctest.Domain) {
		r1, r3 := d.Nodes[0], d.Nodes[2]
		chain := []*x509.Certificate{must.Get(d.Authority.Issue(pki.Operator())).Certificate}
		word := must.Get(approve.Prove(r1, must.Get(rpc.Authenticate(r1.Keyring().Trust(), chain, "restconf")), "plan"))
		if _, _, err := approve.Verify(r3, word); err != nil {
			t.Fatal(err)
		}

		revoke(t, d, "operator", r3)
		_, _, err := approve.Verify(r3, word)
		wantError(t, err, rpc.Unauthorized, "revoked")
		_, err = rpc.Authenticate(r3.Keyring().Trust(), chain, "restconf")
		wantError(t, err, rpc.Unauthorized, "revoked")
	})
}

func TestCredentialOfAnotherDomainIsRefused(t *testing.T) {
	inDomain(t, one, func(t *testing.T, d *rpctest.Domain) {
		for domain, reason := range map[string]string{"example.net": "another certificate authority", "example.org": "another domain"} {
			client := rpc.NewClient(must.Get(must.Get(pki.NewAuthority(domain)).Issue(pki.Operator())), d.Nodes[0].Server.Dial)
			_, err := whoami.Call(t.Context(), client, none{})
			wantError(t, err, rpc.Unauthorized, reason)
			client.Close()
		}
	})
}

func TestEveryTypeOfKeySigns(t *testing.T) {
	_, edwards, _ := ed25519.GenerateKey(nil)
	keys := []crypto.Signer{must.Get(rsa.GenerateKey(rand.Reader, 2048)), must.Get(ecdsa.GenerateKey(elliptic.P384(), rand.Reader)), edwards}
	inDomain(t, one, func(t *testing.T, d *rpctest.Domain) {
		for _, key := range keys {
			credential := must.Get(pki.NewCredential(must.Get(d.Authority.Certify(pki.Grant{Identity: pki.Operator()}, key.Public())), key))
			if _, err := whoami.Call(t.Context(), d.Nodes[0].Client("r1").As(func() pki.Credential { return credential }), none{}); err != nil {
				t.Errorf("%T: %v", key, err)
			}
		}
	})
}

// A slow connection makes a request look as if it came from a clock that is behind.
type slow struct{ net.Conn }

func (c slow) Write(p []byte) (int, error) {
	time.Sleep(rpc.MaxClockSkew + time.Second)
	return c.Conn.Write(p)
}

func TestClockBehindIsNamed(t *testing.T) {
	inDomain(t, one, func(t *testing.T, d *rpctest.Domain) {
		client := rpc.NewClient(must.Get(d.Authority.Issue(pki.Operator())), func(ctx context.Context) (net.Conn, error) {
			return slow{must.Get(d.Nodes[0].Server.Dial(ctx))}, nil
		})
		defer client.Close()
		_, err := whoami.Call(t.Context(), client, none{})
		wantError(t, err, rpc.Unauthorized, "signed the request at 2000-01-01T00:00:00Z, and the clock of r1 says 2000-01-01T00:05:01Z")
	})
}

func TestClockAheadIsNamed(t *testing.T) {
	var keyring *pki.Keyring
	var proof rpc.Envelope
	synctest.Test(t, func(*testing.T) {
		keyring = must.Get(must.Get(pki.NewAuthority("example.net")).IssueNode("r1", true))
		time.Sleep(time.Hour)
		proof = must.Get(approve.Prove(rpc.NewServer(rpc.NewMux(), keyring, nil), rpc.Caller{Identity: pki.Operator()}, "plan"))
	})
	synctest.Test(t, func(t *testing.T) { // each bubble starts at the same time
		_, _, err := approve.Verify(rpc.NewServer(rpc.NewMux(), keyring, nil), proof)
		if got := rpc.AsError(err); got == nil || got.Code != rpc.CodeClock || !strings.Contains(got.Message, "one of the two clocks is wrong") {
			t.Errorf("got %#v", got)
		}
	})
}

func TestOversizedFrameIsRefusedFromItsHead(t *testing.T) {
	inDomain(t, one, func(t *testing.T, d *rpctest.Domain) {
		conn := dialRaw(d.Nodes[0].Server)
		start := time.Now()
		must.Get(conn.Write([]byte{0x82, rawRequest, 0x5a, 0x7f, 0, 0, 0}))
		if _, err := io.ReadAll(conn); err != nil || time.Since(start) > 0 {
			t.Errorf("closed after %v: %v", time.Since(start), err)
		}
	})
}

// FuzzServer holds that no bytes from a peer reach a handler, and that the server
// hangs up by itself, whether or not the peer reads. On fake time a hang is a
// deadlock, which fails at once.
func FuzzServer(f *testing.F) {
	r1, made := rpctest.Line(f, "r1").Nodes[0], time.Now()
	request := must.Get(cbor.Marshal(rawFrame{Kind: rawRequest, Body: must.Get(approve.Prove(r1, rpc.Caller{Identity: pki.Operator()}, "plan"))}))
	for _, input := range [][]byte{request, {0x82, 1, 0x40}, request[:9]} {
		f.Add(input, false)
		f.Add(input, true)
	}
	f.Fuzz(func(t *testing.T, input []byte, reads bool) {
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(time.Until(made)) // when the certificates hold
			mux := rpc.NewMux()
			approve.Handle(mux, func(context.Context, rpc.Caller, string) (rpc.Envelope, error) {
				t.Error("the handler ran")
				return nil, nil
			})
			server := rpc.NewServer(mux, r1.Keyring(), nil)
			defer server.Close()
			conn := dialRaw(server)
			go conn.Write(input) //nolint:errcheck // the server may hang up first
			if reads {
				_, _ = io.Copy(io.Discard, conn)
			}
			time.Sleep(time.Hour)
			if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
				t.Errorf("after an hour the connection gives %v", err)
			}
		})
	})
}
