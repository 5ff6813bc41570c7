// Command grasp-serve is an agent that shouts back whatever it is told. Run it
// beside `tendril run`, and grasp-connect on any node of the domain.
package main

import (
	"context"
	"log"
	"strings"

	"github.com/tendril/tendril/rendezvous"
	"github.com/tendril/tendril/rendezvous/local"
)

func main() {
	ctx := context.Background()
	listener, err := local.NewClient(local.DefaultPath()).Listen(ctx, rendezvous.Objective{Name: "example.org:shout"})
	if err != nil {
		log.Fatal(err)
	}
	log.Print("listening")
	for {
		channel, err := listener.Accept(ctx)
		if err != nil {
			log.Fatal(err)
		}
		go func() {
			defer channel.Close()
			var words string
			for channel.Receive(ctx, &words) == nil && channel.Send(ctx, strings.ToUpper(words)) == nil {
				log.Printf("heard %q", words)
			}
		}()
	}
}
