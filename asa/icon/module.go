package icon

import (
	_ "embed"

	"github.com/tendril/tendril/a2u"
)

//go:embed tendril-icon.yang
var moduleSource string

// Module returns the YANG module tendril-icon, for RESTCONF and NETCONF to serve.
func Module() a2u.Module {
	m := a2u.Module{Name: "tendril-icon", Namespace: "urn:tendril:yang:tendril-icon", Revision: "2027-01-02", Source: moduleSource}
	for _, command := range Pause.Values() {
		m.Operations = append(m.Operations, a2u.DeclareUrgent(command.Op()))
	}
	m.Operations = append(m.Operations, a2u.DeclareUrgent(OpInterpret), a2u.Declare(OpSignOff), a2u.Declare(OpLock), a2u.Declare(OpUnlock))
	return m
}
