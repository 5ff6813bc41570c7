// Command grasp-connect finds the agent of grasp-serve, wherever it runs, and
// tells it the words on the command line.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/tendril/tendril/rendezvous"
	"github.com/tendril/tendril/rendezvous/local"
)

func main() {
	ctx := context.Background()
	channel, err := local.NewClient(local.DefaultPath()).Dial(ctx, rendezvous.Objective{Name: "example.org:shout"})
	if err != nil {
		log.Fatal(err)
	}
	if err := channel.Send(ctx, strings.Join(os.Args[1:], " ")); err != nil {
		log.Fatal(err)
	}
	var reply string
	if err := channel.Receive(ctx, &reply); err != nil {
		log.Fatal(err)
	}
	fmt.Println(reply)
}
