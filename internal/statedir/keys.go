package statedir

import (
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/tendril/tendril/acp/pki"
)

// Keyring reads the node's credentials, trust anchor and revocation list. It
// does not check dates: a node with a wrong clock keeps its identity and waits.
func (d *Dir) Keyring() (*pki.Keyring, error) {
	node, err := d.credential("node")
	if err != nil {
		return nil, err
	}
	agent, err := d.credential("agent")
	if err != nil {
		return nil, err
	}
	anchor, err := pki.ReadCertificate(d.File("ca.pem"))
	if err != nil {
		return nil, err
	}
	if err := node.Certificate.CheckSignatureFrom(anchor); err != nil {
		return nil, fmt.Errorf("%s was not issued by %s: %w", d.File("node.pem"), d.File("ca.pem"), err)
	}
	trust := pki.NewTrust(node.Domain, anchor)
	list, err := os.ReadFile(d.File(revocationsFile))
	if err == nil {
		_, err = trust.SetRevocations(list)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w; if it is damaged, remove it and the node will fetch it again", d.File(revocationsFile), err)
	}
	return pki.NewKeyring(trust, node, agent), nil
}

// Operator returns the credential that commands sign with by default: the
// operator's, or where there is none the node's own, which may only read there.
func (d *Dir) Operator() (pki.Credential, error) {
	if _, err := os.Stat(d.File("operator.key")); errors.Is(err, fs.ErrNotExist) {
		return d.credential("node")
	}
	return d.credential("operator")
}

// SaveCertificate stores a renewed certificate in place of the one for the same
// key: the node's, its agent's, or else the operator's.
func (d *Dir) SaveCertificate(cert *x509.Certificate) error {
	id, err := pki.IdentityOf(cert)
	if err != nil {
		return err
	}
	name := "operator.pem"
	if _, builtIn := id.Home(); builtIn {
		name = "agent.pem"
	} else if id.Kind == pki.Node {
		name = "node.pem"
	}
	return d.WriteFile(name, pki.EncodeCertificate(cert))
}

// SaveRevocations stores the latest revocation list.
func (d *Dir) SaveRevocations(list []byte) error { return d.WriteFile(revocationsFile, list) }

func (d *Dir) credential(name string) (pki.Credential, error) {
	if err := checkPrivate(d.File(name + ".key")); err != nil {
		return pki.Credential{}, err
	}
	return pki.ReadCredential(d.File(name+".pem"), d.File(name+".key"))
}

func checkPrivate(path string) error {
	info, err := os.Stat(path)
	if err == nil && info.Mode().Perm()&0o077 != 0 {
		return fmt.Errorf("other users can get at the key %s (mode %04o): run `chmod 600` on it", path, info.Mode().Perm())
	}
	return err
}
