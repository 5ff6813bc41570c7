package pki_test

import (
	"bytes"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/need"
)

func write(t *testing.T, name string, data []byte) {
	t.Helper()
	if err := os.WriteFile(name, data, 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestCredentialFilesAsPeopleSaveThem(t *testing.T) {
	t.Chdir(t.TempDir())
	a := newAuthority()
	alice, bob := must.Get(a.Issue(person("alice", pki.Approve))), must.Get(a.Issue(person("bob", pki.Approve)))
	cert, key := pki.EncodeCertificate(alice.Certificate), must.Get(pki.EncodeKey(alice.Key))
	for name, text := range map[string][]byte{
		"key-first": slices.Concat(key, []byte("\nBag Attributes\n\n"), cert),
		"notepad":   append([]byte("\uFEFF"), bytes.ReplaceAll(slices.Concat(cert, key), []byte("\n"), []byte("\r\n"))...),
	} {
		write(t, name, text)
		if got, err := pki.ReadCredential(name, name); err != nil || !got.Certificate.Equal(alice.Certificate) {
			t.Errorf("%s: %v", name, err)
		}
	}
	write(t, "alice.pem", cert)
	write(t, "bob.key", must.Get(pki.EncodeKey(bob.Key)))
	_, err := pki.ReadCredential("alice.pem", "bob.key")
	wantError(t, err, nil, "does not belong to the certificate of alice")
	_, err = pki.ReadCredential("alice.pem", "alice.pem")
	wantError(t, err, nil, "alice.pem holds no private key")
}

func TestWithAnIntermediateCAFromOpenSSL(t *testing.T) {
	path := need.Program(t, "openssl")
	t.Chdir(t.TempDir())
	openssl := func(args string) string {
		out, _ := exec.Command(path, strings.Fields(args)...).CombinedOutput() // judged by what it prints or writes
		return string(out)
	}
	openssl("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-384 -nodes -subj /CN=root -keyout root.key -out root.pem")
	openssl("genrsa -traditional -out ca.key 2048")
	openssl("req -x509 -key ca.key -subj /CN=issuing -CA root.pem -CAkey root.key -days 20 -addext keyUsage=keyCertSign,cRLSign -out ca.pem")
	openssl("pkey -in ca.key -aes256 -passout pass:secret -out locked.key")
	open := func(cert, key string) (*pki.Authority, error) {
		return pki.OpenAuthority("Example.NET", must.Get(pki.ReadCertificate(cert)), must.Get(pki.ReadKey(key)), new(pki.MemoryLedger))
	}
	_, err := pki.ReadKey("locked.key")
	wantError(t, err, nil, "encrypted")
	_, err = open("ca.pem", "root.key")
	wantError(t, err, nil, "does not belong")
	_, err = open("root.pem", "root.key")
	wantError(t, err, nil, "cRLSign")

	a := must.Get(open("ca.pem", "ca.key"))
	node := must.Get(a.IssueNode("r2", false)).Node()
	must.Get(a.Trust().VerifyMember(chain(node)))
	if node.Certificate.NotAfter.After(a.Certificate().NotAfter) {
		t.Error("the certificate outlives its CA")
	}
	write(t, "node.pem", pki.EncodeCertificate(node.Certificate))
	write(t, "list.der", revoke(a, "r2"))
	openssl("crl -inform DER -in list.der -out list.pem")
	for args, want := range map[string]string{
		"verify -CAfile root.pem -untrusted ca.pem -purpose sslserver node.pem":           "node.pem: OK",
		"verify -CAfile root.pem -untrusted ca.pem -crl_check -CRLfile list.pem node.pem": "certificate revoked",
		"x509 -in node.pem -noout -ext subjectAltName":                                    pki.NodeName{Address: node.Address, Domain: "example.net"}.String(),
		"x509 -in node.pem -noout -serial":                                                pki.Serial(node.Certificate),
	} {
		if got := openssl(args); !strings.Contains(got, want) {
			t.Errorf("openssl %s:\n%s\nwant %s", args, got, want)
		}
	}
}
