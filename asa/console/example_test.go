package console_test

import (
	"context"
	"fmt"
	"log"
	"net/url"
	"time"

	"github.com/tendril/tendril/asa/console"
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

	link, err := console.Open(ctx, operator, time.Hour)
	page, _ := url.Parse(link.URL)
	fmt.Println(page.Hostname(), err)
	// Output: 127.0.0.1 <nil>
}
