package pki

import (
	"slices"
	"time"
)

// maxSupervisors is how many supervisors a domain may have.
const maxSupervisors = 9

// Appoint makes a node a supervisor from the next renewal of its certificate,
// and returns the records as they then are. Appointing twice does no harm.
func (a *Authority) Appoint(node string) (records Records, err error) {
	err = a.ledger.Update(func(r *Records) error {
		i := slices.IndexFunc(r.Issued, func(old Record) bool { return old.Kind == Node && old.Name == node && old.Revoked.IsZero() })
		if i < 0 {
			return refuse(ErrUnknown, "the domain has no node named %.80q: let it join first", node)
		}
		if supervisors := r.Supervisors(); !slices.Contains(supervisors, node) {
			if len(supervisors) >= maxSupervisors {
				return refuse(ErrConflict, "the domain has %d supervisors, which is the limit: revoke one first", maxSupervisors)
			}
			r.Appointed = append(r.Appointed, r.Issued[i].Address)
		}
		records = r.clone()
		return nil
	})
	return records, err
}

// Supervisors names the nodes that are supervisors or have been appointed, and are not revoked.
func (r *Records) Supervisors() (names []string) {
	for _, m := range r.Members() {
		if m.Supervisor || slices.Contains(r.Appointed, m.Address) {
			names = append(names, m.Name)
		}
	}
	return names
}

// hasOtherSupervisor reports whether a domain would be left with one that can serve.
func (r *Records) hasOtherSupervisor(name string, now time.Time) bool {
	return slices.ContainsFunc(r.Issued, func(other Record) bool {
		return other.Has(Supervisor) && other.Name != name && other.Revoked.IsZero() && other.Expires.After(now)
	})
}
