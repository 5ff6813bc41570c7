package icon

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/store"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// proofs are the signed requests on which a plan rests.
type proofs struct {
	// request is the submit-intent that began the task, or the outermost task
	// that delegated it. It is nil if the coordinator showed none.
	request   rpc.Envelope
	nonce     []byte // of the request
	handovers []rpc.Envelope
	approvals []rpc.Envelope
}

// maxHandovers bounds the signatures of a chain that a gate checks.
const maxHandovers = 16

// sortProofs tells the request and its handovers, which come first if at all,
// from the approvals. One that nobody believes is passed over later like any bad approval.
func sortProofs(all []rpc.Envelope) (p proofs) {
	if len(all) > 0 && all[0].Operation() == string(a2u.OpSubmit) {
		p.request, p.nonce, all = all[0], all[0].Nonce(), all[1:]
	}
	for len(all) > 0 && len(p.handovers) < maxHandovers && all[0].Operation() == string(opHandOver) {
		p.handovers, all = append(p.handovers, all[0]), all[1:]
	}
	p.approvals = all
	return p
}

const opHandOver rpc.Op[handover, nothing] = "tendril-gate:hand-over" // only signed, never called

type handover struct{ Task, Requester, To string }

// HandOver returns the signed word of the node w that its task t delegates to
// another node. The delegate shows it to gates after the request and any earlier
// handovers. Without it, a node that has merely seen a request could spend it.
func HandOver(w rpc.Witness, t Task, node string) (rpc.Envelope, error) {
	return signAsNode(w, opHandOver, handover{t.ID, t.Requester.Name, node})
}

// holder returns the node to which the handovers lead from the one that a request was sent to.
func (g *Gate) holder(node string, t Task, handovers []rpc.Envelope) string {
	for _, signed := range handovers {
		by, h, err := signedByNode(g.config.Peers, opHandOver, signed, retention)
		// Another supervisor may have taken the task over.
		if err == nil && (by.Name == node || by.Has(pki.Supervisor)) && h.Requester == t.Requester.Name && slices.Contains(t.Ancestors, h.Task) {
			node = h.To
		}
	}
	return node
}

// verifyProofs returns who asked for a plan and who approved it, as far as this
// node can tell for itself (ICON CTL-12). A requester whose credential has been
// revoked is an error.
func (g *Gate) verifyProofs(r Review, p proofs) (consent, error) {
	c, t := g.verifyApprovals(r, p.approvals), r.Task
	c.requester = pki.Identity{Name: t.Agent.Name, Kind: pki.Agent}
	if p.request != nil {
		// The journal remembers for as long which task a request was spent on.
		caller, _, err := a2u.OpSubmit.VerifyWithin(g.config.Peers, p.request, retention)
		switch {
		case errors.Is(err, pki.ErrRevoked) && !c.byPerson():
			return c, refuse(CodeDenied, "whoever asked for the task no longer may: %v", err)
		case err == nil && caller.Name == t.Requester.Name && caller.Kind == t.Requester.Kind && g.holder(caller.Target, t, p.handovers) == t.Origin:
			c.requester, c.request = caller.Identity, fmt.Sprintf("%s %x", caller.Name, p.nonce)
		}
	}
	// A person's approval covers the whole review, and so who asked.
	c.hearsay = c.request == "" && !c.byPerson() && (t.Origin != g.self || len(t.Ancestors) > 0) && !t.Shared
	return c, nil
}

// checkKeepsFor is how long a plan's signatures go unchecked, unless the
// revocation list changes. In that time only an expiry can be missed.
const checkKeepsFor = time.Second

// checked is the last verification of a plan's proofs.
type checked struct {
	consent
	at          time.Time
	revocations *x509.RevocationList
}

// verified is [Gate.verifyProofs], but spares a plan of many quick steps most of the work.
func (g *Gate) verified(gr *grant) (consent, error) {
	revocations := g.config.Peers.Keyring().Trust().Revocations()
	if last := gr.checked; time.Since(last.at) < checkKeepsFor && last.revocations == revocations {
		return last.consent, nil
	}
	c, err := g.verifyProofs(gr.review, gr.proofs)
	if err == nil {
		gr.checked = checked{c, time.Now(), revocations}
	}
	return c, err
}

// spentElsewhere reports whether a request has already been shown for another task than t.
func (j journal) spentElsewhere(ctx context.Context, request string, t Task) (bool, error) {
	roots, err := selectAll(ctx, j.db, scanValue[string], `SELECT root FROM icon_requests WHERE request = ?`, request)
	return slices.ContainsFunc(roots, func(root string) bool { return root != t.root() }), err
}

// root returns the outermost task that delegated t, or t itself.
func (t Task) root() string { return cmp.Or(append(slices.Clip(t.Ancestors), t.ID)...) }

func (journal) spend(tx *store.Tx, request string, t Task) (err error) {
	if request != "" {
		_, err = tx.Exec(`REPLACE INTO icon_requests VALUES (?, ?, ?)`, request, t.root(), time.Now().UnixNano())
	}
	return err
}
