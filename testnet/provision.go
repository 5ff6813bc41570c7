package testnet

import (
	"path/filepath"

	"github.com/tendril/tendril/internal/statedir"
	"github.com/tendril/tendril/testnet/topology"
)

// Provision makes a new domain, with a state directory dir/NAME for each router
// of the plan. Each holds the operator's credential, which suits only a lab.
func Provision(dir string, plan *topology.Topology) error {
	var members []statedir.Member
	for _, name := range plan.Routers() {
		members = append(members, statedir.Member{Path: filepath.Join(dir, name), Name: name})
	}
	return statedir.Provision(domain, members)
}
