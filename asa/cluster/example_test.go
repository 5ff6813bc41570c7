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
	lab := must(testnet.UpInMemory(ctx, must(topology.Generate("line:2")), testnet.MemoryOptions{}))
	defer lab.Close()
	r2 := must(lab.Client("r2"))
	defer r2.Close()

	status := must(cluster.OpStatus.Call(ctx, r2, struct{}{}))
	fmt.Println(status.Leader, status.Term, status.Supervisors)
	// Output: r1 0 [r1]
}
