package enrol

import (
	"bytes"
	"crypto/rand"
	"strings"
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

func TestABodyIsBounded(t *testing.T) {
	must.Get(readBody(strings.NewReader(strings.Repeat("A", 64<<10))))
	if _, err := readBody(rand.Reader); err == nil || !strings.Contains(err.Error(), "over 65536 bytes") {
		t.Errorf("an endless body gave %v", err)
	}
}
