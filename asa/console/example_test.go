package console_test

import (
	"context"
	"fmt"
	"net/url"
	"time"

	"github.com/tendril/tendril/asa/console"
	"github.com/tendril/tendril/testnet"
	"github.com/tendril/tendril/testnet/topology"
)

func Example() {
	ctx := context.Background()
	lab := must(testnet.UpInMemory(ctx, must(topology.Generate("line:2")), testnet.MemoryOptions{}))
	defer lab.Close()
	operator := must(lab.Client("r1"))
	defer operator.Close()

	link := must(console.Open(ctx, operator, time.Hour))
	fmt.Println(must(url.Parse(link.URL)).Hostname())
	// Output: 127.0.0.1
}
