package pki

import (
	"crypto/x509"
	"fmt"
	"maps"
	"slices"
	"time"
)

// Revocations returns the revocation list in force, or nil before the first.
func (t *Trust) Revocations() *x509.RevocationList {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.list
}

// IsRevoked reports whether the list in force holds a certificate's [Serial].
func (t *Trust) IsRevoked(serial string) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.revoked[serial]
}

// SetRevocations adopts a DER revocation list (RFC 5280 §5) if the domain's CA
// signed it and its number is higher than that of the list in force. It may
// therefore come from anyone.
func (t *Trust) SetRevocations(raw []byte) (adopted bool, err error) {
	list, err := x509.ParseRevocationList(slices.Clone(raw))
	if err != nil {
		return false, fmt.Errorf("revocation list: %w", err)
	}
	if err := list.CheckSignatureFrom(t.anchor); err != nil {
		return false, fmt.Errorf("the domain's CA did not sign the revocation list: %w", err)
	}
	revoked := make(map[string]bool, len(list.RevokedCertificateEntries))
	for _, entry := range list.RevokedCertificateEntries {
		revoked[serialText(entry.SerialNumber)] = true
	}

	t.mu.Lock()
	if list.Number == nil || t.list != nil && list.Number.Cmp(t.list.Number) <= 0 {
		t.mu.Unlock()
		return false, nil
	}
	t.list, t.revoked = list, revoked
	close(t.changed)
	t.changed = make(chan struct{})
	t.mu.Unlock()
	t.Recheck()
	return true, nil
}

// Changed returns a channel that is closed when a newer revocation list is adopted.
func (t *Trust) Changed() <-chan struct{} {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.changed
}

type watch struct {
	cert   *x509.Certificate
	lapsed func(error)
	expiry *time.Timer
}

// Watch calls lapsed once, in its own goroutine, as soon as cert is revoked or
// out of date: a connection must end then (RFC 8994 §6.8.2). Call stop when
// the connection ends for another reason.
func (t *Trust) Watch(cert *x509.Certificate, lapsed func(error)) (stop func()) {
	w := &watch{cert: cert, lapsed: lapsed}
	t.mu.Lock()
	t.watches[w] = struct{}{}
	w.expiry = time.AfterFunc(time.Until(cert.NotAfter)+time.Millisecond, func() { t.check(w) })
	t.mu.Unlock()
	t.check(w)
	return func() { t.unwatch(w) }
}

// Recheck applies the wall clock to every watched certificate. Timers stand
// still while a machine sleeps and ignore a clock that is set, so a
// long-running program calls this now and then.
func (t *Trust) Recheck() {
	t.mu.RLock()
	watches := slices.Collect(maps.Keys(t.watches))
	t.mu.RUnlock()
	for _, w := range watches {
		t.check(w)
	}
}

func (t *Trust) check(w *watch) {
	if _, _, err := t.VerifyDER(w.cert.Raw); err != nil && t.unwatch(w) {
		go w.lapsed(err)
	}
}

func (t *Trust) unwatch(w *watch) (wasWatched bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, wasWatched = t.watches[w]
	delete(t.watches, w)
	w.expiry.Stop()
	return wasWatched
}
