package rendezvous_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/grasp/grasptest"
	"github.com/tendril/tendril/rendezvous"
)

// An agent finds another across two relays and opens a channel to it.
func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	nodes := grasptest.Chain(ctx, 4)
	shout := rendezvous.Objective{Name: "example.org:shout"}

	listener, err := rendezvous.Listen(nodes[3], shout)
	if err != nil {
		log.Panic(err)
	}
	defer listener.Close()
	go func() {
		channel, err := listener.Accept(ctx)
		if err != nil {
			return
		}
		defer channel.Close()
		var words string
		for channel.Receive(ctx, &words) == nil && channel.Send(ctx, strings.ToUpper(words)) == nil {
			continue
		}
	}()

	channel, err := rendezvous.Dial(ctx, nodes[0], shout)
	if err != nil {
		log.Panic(err)
	}
	defer channel.Close()
	if err := channel.Send(ctx, "hello"); err != nil {
		log.Panic(err)
	}
	var reply string
	err = channel.Receive(ctx, &reply)
	fmt.Println(reply, err)
	// Output: HELLO <nil>
}

func ExampleAdvertise() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	nodes := grasptest.Chain(ctx, 3)

	advert, err := rendezvous.Advertise(nodes[2], "example.org:translate", grasp.Locator{URI: "https://agent.example.org/a2a"})
	if err != nil {
		log.Panic(err)
	}
	defer advert.Close()

	for locator, err := range rendezvous.Locate(ctx, nodes[0], rendezvous.Objective{Name: "example.org:translate"}) {
		fmt.Println(locator, err)
		break
	}
	// Output: https://agent.example.org/a2a <nil>
}
