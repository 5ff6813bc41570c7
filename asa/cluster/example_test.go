package cluster_test

import (
	"context"
	"fmt"

	"github.com/tendril/tendril/asa/cluster"
	"github.com/tendril/tendril/testnet"
	"github.com/tendril/tendril/testnet/topology"
)

// Any node says which supervisor it follows. This domain has never needed an election.
func Example() {
	ctx := context.Background()
	plan, err := topology.Generate("line:2")
	if err != nil {
		panic(err)
	}
	lab, err := testnet.UpInMemory(ctx, plan, testnet.MemoryOptions{})
	if err != nil {
		panic(err)
	}
	defer lab.Close()
	r2, err := lab.Client("r2")
	if err != nil {
		panic(err)
	}
	defer r2.Close()

	status, err := cluster.OpStatus.Call(ctx, r2, struct{}{})
	if err != nil {
		panic(err)
	}
	fmt.Println(status.Leader, status.Term, status.Supervisors)
	// Output: r1 0 [r1]
}
