package overview_test

import (
	"context"
	"fmt"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/overview"
	"github.com/tendril/tendril/testnet"
	"github.com/tendril/tendril/testnet/topology"
)

func Example() {
	ctx := context.Background()
	lab := must(testnet.UpInMemory(ctx, must(topology.Generate("line:2")), testnet.MemoryOptions{}))
	defer lab.Close()
	operator := must(lab.Client("r1"))
	defer operator.Close()
	must(a2u.NewClient(operator).On("r2").Submit(ctx, a2u.SubmitInput{Intent: a2u.Words("make it purple"), WaitSeconds: 60}))

	for _, task := range must(overview.OpGet.Call(ctx, operator, overview.Input{})).Tasks {
		fmt.Println(task.Node, task.State, task.Title)
	}
	// Output: r2 AWAITING_CLARIFICATION make it purple
}
