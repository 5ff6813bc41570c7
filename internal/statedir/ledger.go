package statedir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/acp/pki"
)

// ErrNoAuthority means that the directory is not the supervisor's.
var ErrNoAuthority = errors.New("does not hold the domain's CA")

// Authority returns the domain's CA. Several processes may use it at once.
func (d *Dir) Authority() (*pki.Authority, error) {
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
	return pki.OpenAuthority(node.Domain, cert, key, ledger{d})
}

// A ledger is a [pki.Ledger] in a file. It is kept out of the database so that
// a command can use it beside the daemon, and a busy database delays no revocation.
type ledger struct{ dir *Dir }

func (l ledger) Read() (records pki.Records, err error) {
	path := l.dir.File(ledgerFile)
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, &records)
	}
	if err != nil {
		return records, fmt.Errorf("cannot read the CA's ledger %s: %w", path, err)
	}
	return records, nil
}

func (l ledger) Update(change func(*pki.Records) error) (err error) {
	unlock, err := l.dir.flock("ledger.lock", 0)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, unlock()) }()
	records, err := l.Read()
	if err != nil {
		return err
	}
	if err := change(&records); err != nil {
		return err
	}
	text, err := encodeLedger(records)
	if err != nil {
		return err
	}
	return l.dir.WriteFile(ledgerFile, text)
}

func encodeLedger(records pki.Records) ([]byte, error) {
	return json.Marshal(records, jsontext.WithIndent("  "))
}
