package audit

import (
	_ "embed"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
)

//go:embed tendril-audit.yang
var moduleSource string

// Module returns the YANG module tendril-audit, for RESTCONF and NETCONF to serve.
func Module() a2u.Module {
	return a2u.Module{
		Name: "tendril-audit", Namespace: "urn:tendril:yang:tendril-audit", Revision: "2027-01-02", Source: moduleSource,
		Operations: []a2u.Operation{
			a2u.Declare(OpTrajectory), a2u.Declare(OpWhy), a2u.Declare(OpVerify),
			a2u.Declare(OpCheckpoints), a2u.Declare(OpClocks), a2u.Declare(OpAccept, pki.Admin),
		},
	}
}
