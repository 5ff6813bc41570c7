package overview_test

import (
	"context"
	"fmt"
	"log"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/overview"
	"github.com/tendril/tendril/testnet"
	"github.com/tendril/tendril/testnet/topology"
)

func Example() {
	ctx := context.Background()
	plan, _ := topology.Generate("line:2")
	lab, err := testnet.UpInMemory(ctx, plan, testnet.MemoryOptions{})
	if err != nil {
		log.Fatal(err)
	}
	defer lab.Close()
	operator, _ := lab.Client("r1")
	defer operator.Close()

	_, _ = a2u.NewClient(operator).On("r2").Submit(ctx, a2u.SubmitInput{Intent: a2u.Words("make it purple"), WaitSeconds: 60})
	queue, _ := overview.OpGet.Call(ctx, operator, overview.Input{Waiting: true})
	for _, task := range queue.Tasks {
		fmt.Println(task.Node, task.State, task.Title)
	}
	// Output: r2 AWAITING_CLARIFICATION make it purple
}
