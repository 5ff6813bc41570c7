package membership

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// Issued says where a new credential was written.
type Issued struct {
	pki.Identity
	Serial          string    `json:"serial"`
	Expires         time.Time `json:"expires"`
	CertificateFile string    `json:"certificate-file"`
	KeyFile         string    `json:"key-file"`
	AnchorFile      string    `json:"ca-file"`
}

// Issue makes a key, has the supervisor certify it, and writes NAME.key and
// NAME.pem in dir, with ca.pem if there is none. It replaces no file.
func Issue(ctx context.Context, supervisor *rpc.Client, in IssueInput, dir string) (_ Issued, err error) {
	if err := in.Identity.Check(); err != nil {
		return Issued{}, rpc.Errorf(rpc.InvalidRequest, "%w", err)
	}
	base := filepath.Join(dir, in.Identity.Name)
	issued := Issued{CertificateFile: base + ".pem", KeyFile: base + ".key", AnchorFile: filepath.Join(dir, "ca.pem")}
	if issued.CertificateFile == issued.AnchorFile {
		return Issued{}, rpc.Errorf(rpc.InvalidRequest, "the name ca is kept for the CA's own certificate: choose another")
	}
	key, err := pki.NewKey()
	if err != nil {
		return Issued{}, err
	}
	keyText, err := pki.EncodeKey(key)
	if err != nil {
		return Issued{}, err
	}
	if in.PublicKey, err = x509.MarshalPKIXPublicKey(key.Public()); err != nil {
		return Issued{}, err
	}

	// Claim both files first, so that nothing is issued that cannot be kept.
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return Issued{}, err
	}
	for path, data := range map[string][]byte{issued.KeyFile: keyText, issued.CertificateFile: nil} {
		if err = writeNew(path, data); errors.Is(err, fs.ErrExist) {
			return Issued{}, fmt.Errorf("%s already exists: move it away, or choose another --out", path)
		} else if err != nil {
			return Issued{}, err
		}
		defer func() {
			if err != nil {
				os.Remove(path)
			}
		}()
	}

	out, err := OpIssue.Call(ctx, supervisor, in)
	if err != nil {
		return Issued{}, err
	}
	cert, certErr := x509.ParseCertificate(out.Certificate)
	anchor, anchorErr := x509.ParseCertificate(out.Anchor)
	if err := errors.Join(certErr, anchorErr); err != nil {
		return Issued{}, err
	}
	credential, err := pki.NewCredential(cert, key)
	if err != nil {
		return Issued{}, err
	}
	issued.Identity, issued.Serial, issued.Expires = credential.Identity, pki.Serial(cert), cert.NotAfter
	if err := writeNew(issued.AnchorFile, pki.EncodeCertificate(anchor)); err != nil && !errors.Is(err, fs.ErrExist) {
		return Issued{}, err
	}
	return issued, os.WriteFile(issued.CertificateFile, pki.EncodeCertificate(cert), 0o600)
}

func writeNew(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}
