package grasptest_test

import (
	"context"
	"fmt"

	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/grasp/grasptest"
)

// An agent is tried on two nodes, with the link between them and without.
func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	var domain grasptest.Domain
	a, b := domain.Add(nil), domain.Add(nil)
	link := domain.Link(a, b)
	asker, server := grasp.New(a, grasp.Options{}), grasp.New(b, grasp.Options{})
	for _, engine := range []*grasp.Engine{asker, server} {
		go func() { _ = engine.Run(ctx) }()
	}

	motd := grasp.Objective{Name: "example.org:motd"}
	_, _ = server.Register(grasp.Service{Objective: motd, Synchronize: grasp.Constant("hello")})
	fmt.Println(asker.Synchronize(ctx, motd, b.Locator()))
	domain.Cut(link)
	_, err := asker.Synchronize(ctx, motd, b.Locator())
	fmt.Println(err)
	// Output:
	// "hello" <nil>
	// synchronize "example.org:motd": cannot reach the responder at [fd00::2]:7017/tcp: no route to [fd00::2]:7017
}
