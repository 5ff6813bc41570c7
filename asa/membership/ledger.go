package membership

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/shared"
	"github.com/tendril/tendril/internal/statedir"
)

const ledgerKey = "ledger"

// A sharedLedger is the [pki.Ledger] of several supervisors. Any of them may
// change it, leading or not. Each keeps a copy in its state directory, which
// goes into its backups and fills a store that is empty or out of date.
type sharedLedger struct {
	store shared.Store
	dir   *statedir.Dir

	keeping sync.Mutex
	latest  atomic.Pointer[[]byte] // nil until the store has answered
}

// Read answers from the copy, so that it works while the store is away.
func (l *sharedLedger) Read() (records pki.Records, err error) {
	latest := l.latest.Load()
	if latest == nil {
		return l.dir.Ledger().Read()
	}
	err = json.Unmarshal(*latest, &records)
	return records, err
}

// Update starts from the copy if the store is behind that, so that one that was
// emptied or restored takes back no revocation.
func (l *sharedLedger) Update(change func(*pki.Records) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), shared.Timeout)
	defer cancel()
	err := shared.Update(ctx, l.store, ledgerKey, func(r *pki.Records) error {
		if own, err := l.Read(); err != nil && r.Nodes == 0 {
			return err
		} else if err == nil && (r.Nodes == 0 || r.Edition < own.Edition) {
			*r = own
		}
		r.Edition++
		return change(r)
	})
	if err != nil {
		return err
	}
	if entry, err := l.store.Get(ctx, ledgerKey); err == nil {
		_ = l.keep(entry) // the watch tries again, and reports a failure
	}
	return nil
}

// reconcile makes the copy and the store agree on the later of the two.
func (l *sharedLedger) reconcile(ctx context.Context) error {
	own, _ := l.Read() // a damaged copy is replaced
	entry, err := l.store.Get(ctx, ledgerKey)
	if err != nil {
		return err
	}
	var stored pki.Records
	if entry.Revision == 0 || json.Unmarshal(entry.Value, &stored) == nil && stored.Edition < own.Edition {
		return l.Update(func(*pki.Records) error { return nil })
	}
	return l.keep(entry)
}

// keep makes an entry the copy, unless that is later.
func (l *sharedLedger) keep(entry shared.Entry) error {
	var records pki.Records
	if err := json.Unmarshal(entry.Value, &records); err != nil {
		return err
	}
	l.keeping.Lock()
	defer l.keeping.Unlock()
	if own, err := l.Read(); err == nil && records.Edition < own.Edition {
		return nil
	}
	l.latest.Store(&entry.Value)
	return l.dir.SaveLedgerCopy(records)
}
