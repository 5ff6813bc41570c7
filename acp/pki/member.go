package pki

import (
	"net/netip"
	"slices"
)

// A Member is a node of the domain and where to find it.
type Member struct {
	Name       string     `json:"name"`
	Address    netip.Addr `json:"address"`
	Serial     string     `json:"serial"` // of a certificate, whose revocation ends the membership
	Supervisor bool       `json:"supervisor,omitzero"`
}

// Member describes a node by the [Serial] of one of its certificates.
func (id Identity) Member(serial string) Member {
	return Member{Name: id.Name, Address: id.Address, Serial: serial, Supervisor: id.Has(Supervisor)}
}

// Members lists each node that is not revoked once, by its latest certificate.
func (r *Records) Members() (members []Member) {
	listed := map[string]bool{}
	for _, record := range slices.Backward(r.Issued) {
		if record.Kind == Node && record.Revoked.IsZero() && !listed[record.Name] {
			listed[record.Name] = true
			members = append(members, record.Member(record.Serial))
		}
	}
	return members
}
