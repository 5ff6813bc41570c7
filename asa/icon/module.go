package icon

import (
	_ "embed"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
)

//go:embed tendril-icon.yang
var moduleSource string

// Module returns the YANG module tendril-icon, for RESTCONF and NETCONF to serve.
func Module() a2u.Module {
	m := a2u.Module{Name: "tendril-icon", Namespace: "urn:tendril:yang:tendril-icon", Revision: "2027-01-02", Source: moduleSource}
	for _, command := range Pause.Values() {
		op := a2u.DeclareUrgent(command.Op(), pki.Intervene)
		if command == Inquire {
			op.Needs = nil
		}
		m.Operations = append(m.Operations, op)
	}
	m.Operations = append(m.Operations, a2u.DeclareUrgent(OpInterpret), a2u.Declare(OpSignOff, pki.Validate, pki.Execute),
		a2u.Declare(OpLock, pki.Intervene), a2u.Declare(OpUnlock, pki.Intervene))
	return m
}
