package statedir

import (
	"crypto"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/acp/pki"
)

// ErrNoAuthority means that the directory is not the supervisor's.
var ErrNoAuthority = errors.New("does not hold the domain's CA")

// Authority returns the domain's CA. Several processes may use it at once.
func (d *Dir) Authority() (*pki.Authority, error) { return d.AuthorityWith(d.Ledger()) }

// AuthorityWith is [Dir.Authority] with a ledger that is kept elsewhere.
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
	if err := d.SaveLedgerCopy(records); err != nil {
		return err
	}
	return d.WriteFile("ca.key", text)
}

// Ledger returns the CA's ledger in this directory. It is kept out of the database
// so that a command can use it beside the daemon, and a busy database delays no revocation.
func (d *Dir) Ledger() pki.Ledger { return ledger{d} }

// SaveLedgerCopy stores the ledger that several supervisors share. From then
// on [Dir.Ledger] can only be read.
func (d *Dir) SaveLedgerCopy(records pki.Records) error {
	return ledger{d}.write(storedLedger{records, true})
}

// ReclaimLedger makes a copy the ledger itself again, for a supervisor that is
// to work alone. It fails if the domain has another.
func (d *Dir) ReclaimLedger(self string) error {
	stored, err := ledger{d}.read()
	if err != nil || !stored.Copy {
		return nil //nolint:nilerr // whoever uses a damaged ledger reports it
	}
	if others := slices.DeleteFunc(stored.Supervisors(), func(name string) bool { return name == self }); len(others) > 0 {
		return fmt.Errorf("the domain has other supervisors (%s), and this one has no etcd to agree with them in: set etcd.endpoints and restart it", strings.Join(others, ", "))
	}
	return ledger{d}.write(storedLedger{Records: stored.Records})
}

type ledger struct{ dir *Dir }

type storedLedger struct {
	pki.Records
	Copy bool `json:"copy-of-etcd,omitzero"`
}

func (l ledger) Read() (pki.Records, error) {
	stored, err := l.read()
	return stored.Records, err
}

func (l ledger) read() (stored storedLedger, err error) {
	path := l.dir.File(ledgerFile)
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, &stored)
	}
	if err != nil {
		return stored, fmt.Errorf("cannot read the CA's ledger %s: %w", path, err)
	}
	return stored, nil
}

func (l ledger) Update(change func(*pki.Records) error) (err error) {
	unlock, err := l.dir.flock("ledger.lock", 0)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, unlock()) }()
	stored, err := l.read()
	if err != nil {
		return err
	}
	if stored.Copy {
		return errors.New("the CA's ledger is in etcd: start this node, or run the command on one that is running")
	}
	if err := change(&stored.Records); err != nil {
		return err
	}
	stored.Edition++
	return l.write(stored)
}

func (l ledger) write(stored storedLedger) error {
	text, err := stored.encode()
	if err != nil {
		return err
	}
	return l.dir.WriteFile(ledgerFile, text)
}

func (s storedLedger) encode() ([]byte, error) { return json.Marshal(s, jsontext.WithIndent("  ")) }
