package statedir

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/shared"
)

// LedgerKey is where the CA's ledger is in the supervisors' shared state.
const LedgerKey = "ledger"

// A Ledger is the [pki.Ledger] of a domain, which lives in the shared state. Any
// supervisor may change it, leading or not. Each keeps a copy in ledger.json, which
// answers while the store is away, and fills one that is new or out of date.
type Ledger struct {
	dir    *Dir
	store  shared.Store // nil for a command, which opens the database for each change
	inEtcd bool
	// unsaved is a later copy that the disk would not take.
	unsaved atomic.Pointer[[]byte]
}

// ledgerCopy is the contents of ledger.json.
type ledgerCopy struct {
	pki.Records
	InEtcd bool `json:"copy-of-etcd,omitzero"`
}

func (c ledgerCopy) encode() ([]byte, error) { return json.Marshal(c, jsontext.WithIndent("  ")) }

// Ledger returns the ledger for a command, which may run beside the daemon.
// It can change it only on a supervisor that is alone.
func (d *Dir) Ledger() *Ledger { return &Ledger{dir: d} }

// LedgerOf returns the ledger for a running supervisor.
func (d *Dir) LedgerOf(e *shared.Election) *Ledger {
	return &Ledger{dir: d, store: e.Store(), inEtcd: e.Contested()}
}

// Read answers from the copy.
func (l *Ledger) Read() (pki.Records, error) {
	own, err := l.copy()
	return own.Records, err
}

func (l *Ledger) copy() (own ledgerCopy, err error) {
	var text []byte
	if unsaved := l.unsaved.Load(); unsaved != nil {
		text = *unsaved
	} else {
		text, err = os.ReadFile(l.dir.File(ledgerFile))
	}
	if err == nil {
		err = json.Unmarshal(text, &own)
	}
	if err != nil {
		return ledgerCopy{}, fmt.Errorf("cannot read the CA's ledger %s, a copy that the node writes afresh when it starts: %w", l.dir.File(ledgerFile), err)
	}
	return own, nil
}

// Update starts from the copy if the store is behind that, so that one that was
// emptied or restored takes back no revocation.
func (l *Ledger) Update(change func(*pki.Records) error) error {
	if l.store == nil {
		return l.updateInDatabase(change)
	}
	ctx, cancel := context.WithTimeout(context.Background(), shared.Timeout)
	defer cancel()
	var changed *pki.Records
	err := shared.Update(ctx, l.store, LedgerKey, func(r *pki.Records) error {
		if own, err := l.Read(); err != nil && r.Nodes == 0 {
			return err
		} else if err == nil && (r.Nodes == 0 || r.Edition < own.Edition) {
			*r = own
		}
		r.Edition++
		changed = r
		return change(r)
	})
	if err == nil {
		_ = l.keep(*changed) // the change stands; Reconcile tries again, and reports a failure
	}
	return err
}

func (l *Ledger) updateInDatabase(change func(*pki.Records) error) (err error) {
	if own, _ := l.copy(); own.InEtcd { // Update reports a damaged copy
		return errors.New("the CA's ledger is in etcd: start this node, or run the command on one that is running")
	}
	unlock, err := l.dir.flock("commands.lock", 0) // two must not make the database at once
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, unlock()) }()
	db, err := l.dir.OpenDatabase()
	if err != nil {
		return err
	}
	store, err := shared.OpenSQLite(db)
	if err == nil {
		err = (&Ledger{dir: l.dir, store: store}).Update(change)
	}
	return errors.Join(err, db.Close())
}

// Reconcile makes the copy and the store agree on the later of the two.
func (l *Ledger) Reconcile(ctx context.Context) error {
	own, _ := l.Read() // a damaged copy is replaced
	stored, revision, err := shared.Read[pki.Records](ctx, l.store, LedgerKey)
	switch {
	case err != nil:
		return err
	case revision == 0 || stored.Edition < own.Edition:
		return l.Update(func(*pki.Records) error { return nil })
	}
	return l.keep(stored)
}

// keep makes some records the copy, unless that is later.
func (l *Ledger) keep(records pki.Records) error {
	if unlock, err := l.dir.flock("ledger.lock", 0); err == nil { // or the disk takes nothing
		defer unlock() //nolint:errcheck // the file is empty
	}
	own, err := l.copy()
	current := records.Edition == own.Edition && own.InEtcd == l.inEtcd && l.unsaved.Load() == nil
	if err == nil && (records.Edition < own.Edition || current) {
		return nil
	}
	text, err := ledgerCopy{records, l.inEtcd}.encode()
	if err != nil {
		return err
	}
	if err = l.dir.WriteFile(ledgerFile, text); err != nil {
		l.unsaved.Store(&text)
	} else {
		l.unsaved.Store(nil)
	}
	return err
}

// TakeLedgerFrom moves the ledger from the database of a supervisor that is no longer
// alone to its copy, which fills etcd. Left there, it could stand in for a later one.
func (d *Dir) TakeLedgerFrom(ctx context.Context, own shared.Store) error {
	stored, revision, err := shared.Read[pki.Records](ctx, own, LedgerKey)
	if err != nil || revision == 0 {
		return err
	}
	copied, err := d.Ledger().copy()
	if err == nil {
		err = (&Ledger{dir: d, inEtcd: copied.InEtcd}).keep(stored) // a full disk may have left it behind
	}
	if err != nil {
		return err
	}
	return own.Commit(ctx, nil, shared.Write{Key: LedgerKey})
}

// CheckAlone returns an error if the domain has other supervisors than self,
// with whom it could agree only in etcd.
func (l *Ledger) CheckAlone(self string) error {
	own, _ := l.copy() // whoever uses a damaged ledger reports it
	if others := slices.DeleteFunc(own.Supervisors(), func(name string) bool { return name == self }); own.InEtcd && len(others) > 0 {
		return fmt.Errorf("the domain has other supervisors (%s), and this one has no etcd to agree with them in: set etcd.endpoints and restart it", strings.Join(others, ", "))
	}
	return nil
}
