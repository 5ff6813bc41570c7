package membership

import (
	"context"
	"sync"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/shared"
	"github.com/tendril/tendril/internal/statedir"
)

const ledgerKey = "ledger"

// A sharedLedger is the [pki.Ledger] of several supervisors. Any of them may
// change it, leading or not. Each keeps a copy in its state directory, which
// goes into its backups and fills a store that is empty.
type sharedLedger struct {
	store shared.Store
	dir   *statedir.Dir

	mu       sync.Mutex
	revision int64
	latest   []byte // nil until the store has answered
}

// Read answers from the copy, so that it works while the store is away.
func (l *sharedLedger) Read() (records pki.Records, err error) {
	l.mu.Lock()
	latest := l.latest
	l.mu.Unlock()
	if latest == nil {
		return l.dir.Ledger().Read()
	}
	err = json.Unmarshal(latest, &records)
	return records, err
}

func (l *sharedLedger) Update(change func(*pki.Records) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), shared.Timeout)
	defer cancel()
	err := shared.Update(ctx, l.store, ledgerKey, func(r *pki.Records) (err error) {
		if r.Nodes == 0 {
			if *r, err = l.Read(); err != nil {
				return err
			}
		}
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

// filled returns the store's ledger, and first gives it the copy if it has none.
func (l *sharedLedger) filled(ctx context.Context) (shared.Entry, error) {
	if entry, err := l.store.Get(ctx, ledgerKey); err != nil || entry.Revision != 0 {
		return entry, err
	}
	if err := l.Update(func(*pki.Records) error { return nil }); err != nil {
		return shared.Entry{}, err
	}
	return l.store.Get(ctx, ledgerKey)
}

// keep makes an entry the copy, unless that is newer.
func (l *sharedLedger) keep(entry shared.Entry) error {
	var records pki.Records
	if err := json.Unmarshal(entry.Value, &records); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if entry.Revision < l.revision {
		return nil
	}
	l.revision, l.latest = entry.Revision, entry.Value
	return l.dir.SaveLedgerCopy(records)
}
