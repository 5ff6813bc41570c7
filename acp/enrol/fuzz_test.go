package enrol

import (
	"bytes"
	"testing"

	"github.com/smallstep/pkcs7"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/must"
)

// FuzzReadCertificates is of the answer that a new node takes from any neighbour.
func FuzzReadCertificates(f *testing.F) {
	f.Add(must.Get(pkcs7.DegenerateCertificate(must.Get(pki.NewAuthority("example.net")).Certificate().Raw)))
	f.Fuzz(func(t *testing.T, raw []byte) {
		if certs, err := readCertificates(bytes.NewReader(encodeBody(raw))); err == nil && len(certs) == 0 {
			t.Error("neither a certificate nor an error")
		}
	})
}
