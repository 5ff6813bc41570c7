package pki

import (
	"cmp"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// A Ledger is the durable memory of an [Authority].
type Ledger interface {
	// Update calls change on the current records, with no other Update under
	// way in any process, and stores them durably unless it returns an error.
	Update(change func(*Records) error) error
	// Read returns a copy of the current records.
	Read() (Records, error)
}

// Records are all that an authority must remember.
type Records struct {
	Nodes       uint16       `json:"nodes"` // addresses given out; none is given twice (RFC 8994 §6.11.7.2)
	NodeSeconds int64        `json:"node-lifetime-seconds,omitzero"`
	Issued      []Record     `json:"issued"`
	Invitations []Invitation `json:"invitations,omitempty"`
	Revocations []byte       `json:"revocations,omitempty"` // the latest list, in DER
	// Appointed lists the nodes that were made supervisors after they joined.
	Appointed []netip.Addr `json:"appointed,omitempty"`
	// Edition counts the changes, where a ledger has copies and must tell which is later.
	Edition uint64 `json:"edition,omitzero"`
}

// A Record describes one certificate that was issued.
type Record struct {
	Identity
	Serial    string    `json:"serial"`
	Issued    time.Time `json:"issued"`
	IssuedBy  string    `json:"issued-by,omitempty"`
	Expires   time.Time `json:"expires"`
	Revoked   time.Time `json:"revoked,omitzero"`
	AllDuties string    `json:"all-duties,omitempty"` // why IssuedBy let this identity hold all five duties
}

// An Invitation lets one new node enrol.
type Invitation struct {
	Digest      []byte    `json:"digest"`         // SHA-256 of the secret
	Node        string    `json:"node,omitempty"` // empty: the node names itself
	By          string    `json:"by"`
	Expires     time.Time `json:"expires"`
	Certificate []byte    `json:"certificate,omitempty"` // what it was spent on
}

func (r *Records) nodeLifetime() time.Duration {
	return cmp.Or(time.Duration(r.NodeSeconds)*time.Second, NodeLifetime)
}

// prune forgets certificates that are long expired. It keeps each holder's
// latest, by which one that was away is renewed, every authorisation, and every
// revocation, which a clock that was wrongly ahead must not undo.
func (r *Records) prune(now time.Time) {
	stale := func(record Record) bool {
		retention := min(record.Expires.Sub(record.Issued), 30*24*time.Hour) // short lives make many records
		return now.Sub(record.Expires) > retention && record.AllDuties == "" && record.Revoked.IsZero()
	}
	if !slices.ContainsFunc(r.Issued, stale) {
		return
	}
	latest := map[string]string{}
	for _, record := range r.Issued {
		if record.Revoked.IsZero() {
			latest[record.Name] = record.Serial
		}
	}
	r.Issued = slices.DeleteFunc(r.Issued, func(record Record) bool { return stale(record) && latest[record.Name] != record.Serial })
}

func (r *Records) clone() Records {
	c := *r
	c.Issued, c.Invitations = slices.Clone(r.Issued), slices.Clone(r.Invitations)
	c.Appointed = slices.Clone(r.Appointed)
	return c
}

// MemoryLedger is a [Ledger] that forgets. Its zero value is empty.
type MemoryLedger struct {
	mu      sync.Mutex
	records Records
}

// Update implements [Ledger].
func (l *MemoryLedger) Update(change func(*Records) error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	records := l.records.clone()
	if err := change(&records); err != nil {
		return err
	}
	l.records = records
	return nil
}

// Read implements [Ledger].
func (l *MemoryLedger) Read() (Records, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.records.clone(), nil
}
