package builtin_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/testnet"
)

// Every node has the agent, so it is asked like any A2U service.
func Example() {
	ctx := context.Background()
	check := func(err error) {
		if err != nil {
			log.Panic(err)
		}
	}
	lab, err := testnet.UpInMemory(ctx, ring(), testnet.MemoryOptions{})
	check(err)
	defer lab.Close()
	check(lab.Configure(ctx, "r2", "sysctl net.ipv4.ip_forward=0"))
	conn, err := lab.Client("r1")
	check(err)
	defer conn.Close()

	out, err := a2u.NewClient(conn).Submit(ctx, a2u.SubmitInput{Intent: a2u.Words("why can't I ping 10.0.0.4?"), WaitSeconds: 60})
	check(err)
	verdict, _, _ := strings.Cut(out.Task.Result.Summary, "\n")
	fmt.Println(verdict)
	// Output: r1 cannot reach 10.0.0.4: r2 has forwarding off (net.ipv4.ip_forward=0).
}
