package enrol

import (
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/smallstep/pkcs7"
)

// The operations of RFC 7030 §3.2.2.
const (
	pathCACerts  = "/.well-known/est/cacerts"
	pathEnrol    = "/.well-known/est/simpleenroll"
	pathReenrol  = "/.well-known/est/simplereenroll"
	pathForAgent = "/.well-known/est/agent/simpleenroll"
)

const (
	typeRequest      = "application/pkcs10"
	typeCertificates = "application/pkcs7-mime; smime-type=certs-only"

	maxBody = 64 << 10
	// exchangeTimeout bounds one connection, at the client, the proxy and the registrar.
	exchangeTimeout = 10 * time.Second
)

// readBody reads base64, which may be broken into lines (RFC 8951 §3).
func readBody(r io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(r, maxBody+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxBody {
		return nil, fmt.Errorf("the body is over %d bytes", maxBody)
	}
	return base64.StdEncoding.AppendDecode(nil, text)
}

// encodeBody writes lines as short as MIME's, which OpenSSL needs.
func encodeBody(raw []byte) (text []byte) {
	const perLine = 48
	for ; len(raw) > 0; raw = raw[min(perLine, len(raw)):] {
		text = append(base64.StdEncoding.AppendEncode(text, raw[:min(perLine, len(raw))]), '\n')
	}
	return text
}

func readCertificates(r io.Reader) ([]*x509.Certificate, error) {
	raw, err := readBody(r)
	if err != nil {
		return nil, err
	}
	message, err := pkcs7.Parse(raw)
	if err != nil {
		return nil, err
	}
	if len(message.Certificates) == 0 {
		return nil, errors.New("the answer holds no certificate")
	}
	return message.Certificates, nil
}
