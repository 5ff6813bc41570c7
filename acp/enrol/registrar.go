package enrol

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"net"
	"net/http"

	"github.com/smallstep/pkcs7"

	"github.com/tendril/tendril/acp/pki"
)

// A Registrar is a domain's EST server.
type Registrar struct {
	Authority *pki.Authority
	Keyring   *pki.Keyring // of a supervisor, whose certificate has id-kp-cmcRA
	Logger    *slog.Logger // nil discards
	// Enrolled, if not nil, is told of each answer to a node that showed a token.
	Enrolled func(ctx context.Context, node *x509.Certificate)
}

// Serve speaks TLS on the connections of l until ctx ends, and then returns nil.
func (r Registrar) Serve(ctx context.Context, l net.Listener) error {
	if r.Logger == nil {
		r.Logger = slog.New(slog.DiscardHandler)
	}
	mux := http.NewServeMux()
	mux.Handle("GET "+pathCACerts, r.answer(func(*http.Request) (*x509.Certificate, error) { return r.Authority.Certificate(), nil }))
	mux.Handle("POST "+pathEnrol, r.answer(r.enrol))
	mux.Handle("POST "+pathReenrol, r.answer(r.reenrol))
	mux.Handle("POST "+pathForAgent, r.answer(r.certifyAgent))
	server := &http.Server{
		Handler: mux, ReadTimeout: exchangeTimeout, WriteTimeout: exchangeTimeout, MaxHeaderBytes: 8 << 10,
		ErrorLog: slog.NewLogLogger(r.Logger.Handler(), slog.LevelDebug),
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { server.Close() })()
	// The authority judges client certificates, because it honours a node's that has expired.
	config := &tls.Config{MinVersion: tls.VersionTLS13, GetCertificate: r.Keyring.Certificate, ClientAuth: tls.RequestClientCert, SessionTicketsDisabled: true}
	if err := server.Serve(tls.NewListener(l, config)); ctx.Err() == nil {
		return err
	}
	return nil
}

// A rejection is a request that is turned away before the authority sees it.
type rejection struct {
	status  int
	message string
}

func (r rejection) Error() string { return r.message }

func (r Registrar) answer(issue func(*http.Request) (*x509.Certificate, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		cert, err := issue(request)
		var body []byte
		if err == nil {
			body, err = pkcs7.DegenerateCertificate(cert.Raw)
		}
		if err != nil {
			r.Logger.Warn("refused a certificate request", "path", request.URL.Path, "error", err)
			status, message := statusOf(err)
			if status == http.StatusUnauthorized {
				w.Header().Set("WWW-Authenticate", `Basic realm="tendril"`)
			}
			http.Error(w, message, status)
			return
		}
		w.Header().Set("Content-Type", typeCertificates)
		w.Header().Set("Content-Transfer-Encoding", "base64")
		_, _ = w.Write(encodeBody(body)) // the client asks again
	}
}

func statusOf(err error) (status int, message string) {
	if r, ok := errors.AsType[rejection](err); ok {
		return r.status, r.message
	}
	switch {
	case errors.Is(err, pki.ErrInvalid):
		return http.StatusBadRequest, err.Error()
	case errors.Is(err, pki.ErrDenied):
		return http.StatusForbidden, err.Error()
	case errors.Is(err, pki.ErrConflict):
		return http.StatusConflict, err.Error()
	}
	return http.StatusInternalServerError, "the supervisor cannot issue a certificate: see its log"
}

// enrol takes only the key and the wished-for name from the request (RFC 7030 §4.2.1).
func (r Registrar) enrol(request *http.Request) (*x509.Certificate, error) {
	_, password, ok := request.BasicAuth()
	if !ok {
		return nil, rejection{http.StatusUnauthorized, "enrolment needs the secret of a token"}
	}
	csr, err := readRequest(request)
	if err != nil {
		return nil, err
	}
	cert, err := r.Authority.Enrol([]byte(password), csr.Subject.CommonName, csr.PublicKey)
	if err == nil && r.Enrolled != nil {
		r.Enrolled(request.Context(), cert)
	}
	return cert, err
}

func (r Registrar) reenrol(request *http.Request) (*x509.Certificate, error) {
	node, csr, err := readNodeRequest(request)
	if err != nil {
		return nil, err
	}
	if !bytes.Equal(csr.RawSubject, node.RawSubject) || !bytes.Equal(csr.RawSubjectPublicKeyInfo, node.RawSubjectPublicKeyInfo) {
		return nil, rejection{http.StatusBadRequest, "renewal keeps a node's name and key"}
	}
	return r.Authority.Renew(node)
}

func (r Registrar) certifyAgent(request *http.Request) (*x509.Certificate, error) {
	node, csr, err := readNodeRequest(request)
	if err != nil {
		return nil, err
	}
	return r.Authority.CertifyAgent(node, csr.PublicKey)
}

func readNodeRequest(request *http.Request) (*x509.Certificate, *x509.CertificateRequest, error) {
	if chain := request.TLS.PeerCertificates; len(chain) > 0 {
		if id, err := pki.IdentityOf(chain[0]); err == nil && id.Kind == pki.Node {
			csr, err := readRequest(request)
			return chain[0], csr, err
		}
	}
	return nil, nil, rejection{http.StatusForbidden, "this needs a node's certificate"}
}

func readRequest(request *http.Request) (csr *x509.CertificateRequest, err error) {
	raw, err := readBody(request.Body)
	if err == nil {
		csr, err = x509.ParseCertificateRequest(raw)
	}
	if err == nil {
		err = csr.CheckSignature()
	}
	if err != nil {
		return nil, rejection{http.StatusBadRequest, "the body is not a signed PKCS #10 request in base64: " + err.Error()}
	}
	return csr, nil
}
