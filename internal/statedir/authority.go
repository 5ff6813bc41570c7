package statedir

import (
	"crypto"
	"errors"
	"fmt"
	"io/fs"

	"github.com/tendril/tendril/acp/pki"
)

// ErrNoAuthority means that the directory is not the supervisor's.
var ErrNoAuthority = errors.New("does not hold the domain's CA")

// Authority returns the domain's CA. Several processes may use it at once.
func (d *Dir) Authority() (*pki.Authority, error) { return d.AuthorityWith(d.Ledger()) }

// AuthorityWith is [Dir.Authority] for a running supervisor, with [Dir.LedgerOf].
func (d *Dir) AuthorityWith(l pki.Ledger) (*pki.Authority, error) {
	if err := checkPrivate(d.File("ca.key")); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s %w", d.path, ErrNoAuthority)
	} else if err != nil {
		return nil, err
	}
	key, err := pki.ReadKey(d.File("ca.key"))
	if err != nil {
		return nil, err
	}
	cert, err := pki.ReadCertificate(d.File("ca.pem"))
	if err != nil {
		return nil, err
	}
	node, err := d.credential("node")
	if err != nil {
		return nil, err
	}
	return pki.OpenAuthority(node.Domain, cert, key, l)
}

// SaveAuthority stores the CA's key and a copy of its ledger, for a further supervisor.
func (d *Dir) SaveAuthority(key crypto.Signer, records pki.Records) error {
	text, err := pki.EncodeKey(key)
	if err != nil {
		return err
	}
	if err := (&Ledger{dir: d, inEtcd: true}).keep(records); err != nil {
		return err
	}
	return d.WriteFile("ca.key", text)
}
