package enrol

import (
	"bufio"
	"bytes"
	"context"
	"crypto"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"unicode"

	"github.com/tendril/tendril/acp/pki"
)

// A Dialer opens a stream that should lead to the registrar. It need not be trusted.
type Dialer func(context.Context) (net.Conn, error)

// ErrRefused marks the answer of the domain's own registrar that it will not
// issue a certificate. Another proxy or another try would not help.
var ErrRefused = errors.New("the supervisor refused")

// A client makes one connection for each EST operation.
type client struct {
	dial     Dialer
	verify   func([]*x509.Certificate) error // nil while the CA is unknown
	node     *pki.Credential                 // authenticates a member
	password string                          // authenticates a new node
}

// verifyRegistrar runs before anything is sent: every member, the proxy too,
// has a certificate from the same CA (RFC 7030 §3.6.1).
func verifyRegistrar(trust *pki.Trust, chain []*x509.Certificate) (pki.Identity, error) {
	id, err := trust.VerifyMember(chain)
	if err == nil && !pki.IsRegistrar(chain[0]) {
		err = fmt.Errorf("%s answered, which is not the domain's registrar", id.Name)
	}
	return id, err
}

// Renew returns new credentials for a node and its agent, with the same keys.
// It works with a certificate that has expired, through a [Proxy].
func Renew(ctx context.Context, dial Dialer, keyring *pki.Keyring) (node, agent pki.Credential, err error) {
	old := keyring.Node()
	c := client{dial: dial, node: &old, verify: func(chain []*x509.Certificate) error {
		_, err := verifyRegistrar(keyring.Trust(), chain)
		return err
	}}
	if node, err = c.certify(ctx, pathReenrol, old.Name, old.Key); err == nil {
		agent, err = c.certify(ctx, pathForAgent, keyring.Agent().Name, keyring.Agent().Key)
	}
	return node, agent, err
}

func (c client) certify(ctx context.Context, path, name string, key crypto.Signer) (pki.Credential, error) {
	csr, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: pkix.Name{CommonName: name}}, key)
	if err != nil {
		return pki.Credential{}, err
	}
	certs, err := c.do(ctx, http.MethodPost, path, encodeBody(csr))
	if err != nil {
		return pki.Credential{}, err
	}
	return pki.NewCredential(certs[0], key)
}

func (c client) do(ctx context.Context, method, path string, body []byte) ([]*x509.Certificate, error) {
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, "https://registrar"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if body != nil {
		request.Header.Set("Content-Type", typeRequest)
	}
	if c.password != "" {
		request.SetBasicAuth("", c.password) // RFC 7030 §3.2.3
	}

	stream, err := c.dial(ctx)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	defer context.AfterFunc(ctx, func() { stream.Close() })()
	conn := tls.Client(stream, c.tlsConfig())
	if err := request.Write(conn); err != nil {
		return nil, explain(ctx, err)
	}
	response, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, 2*maxBody)), request)
	if err != nil {
		return nil, explain(ctx, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, c.refusal(response)
	}
	return readCertificates(response.Body)
}

func (c client) tlsConfig() *tls.Config {
	config := &tls.Config{MinVersion: tls.VersionTLS13, InsecureSkipVerify: true} //nolint:gosec // RFC 7030 §4.1.1, then VerifyConnection
	if c.verify != nil {
		config.VerifyConnection = func(state tls.ConnectionState) error { return c.verify(state.PeerCertificates) }
	}
	if c.node != nil {
		config.Certificates = []tls.Certificate{c.node.TLS()}
	}
	return config
}

func explain(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return errors.New("the supervisor did not answer")
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.ErrClosedPipe):
		return errors.New("the connection closed early: the neighbour may have no way to the supervisor")
	}
	return err
}

func (c client) refusal(response *http.Response) error {
	raw, _ := io.ReadAll(io.LimitReader(response.Body, 512)) // the status is enough without it
	text := strings.Join(strings.FieldsFunc(string(raw), func(r rune) bool { return !unicode.IsPrint(r) }), " ")
	if c.verify != nil && response.StatusCode < http.StatusInternalServerError {
		return fmt.Errorf("%w: %s", ErrRefused, text)
	}
	return fmt.Errorf("the answer was %d: %s", response.StatusCode, text)
}
