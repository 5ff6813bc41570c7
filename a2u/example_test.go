package a2u_test

import (
	"context"
	"fmt"
	"log"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/testnet"
	"github.com/tendril/tendril/testnet/topology"
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return v
}

// A client asks for a change, approves the plan and waits for the end.
func Example() {
	ctx := context.Background()
	lab := must(testnet.UpInMemory(ctx, must(topology.Generate("line:1")), testnet.MemoryOptions{}))
	defer lab.Close()
	connection := must(lab.Client("r1")) // elsewhere: rpc.NewClient, with rpc.DialHTTPS
	defer connection.Close()
	client := a2u.NewClient(connection)

	out := must(client.Submit(ctx, a2u.SubmitInput{Intent: a2u.Words("add address 192.0.2.1/32 to lo on r1")}))
	task := must(client.Wait(ctx, out.TaskID))
	fmt.Println(task.State)

	must(client.Resolve(ctx, a2u.ResolveInput{ConfirmationID: task.ConfirmationID, Action: a2u.Approve}))
	fmt.Println(must(client.Wait(ctx, task.ID)).State)
	// Output:
	// AWAITING_CONFIRMATION
	// COMPLETED
}

func ExampleParseSubmit() {
	_, err := a2u.ParseSubmit([]byte(`{"intent": {"mode": "structured",
		"structured": {"type": "QUERY", "constraints": {}, "priority": 11}}}`))
	fmt.Println(err)
	// Output: intent/structured/priority: 11 is outside 1..10
}
