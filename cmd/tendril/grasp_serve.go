package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/grasp/wire"
	"github.com/tendril/tendril/internal/byhand"
	"github.com/tendril/tendril/rendezvous/local"
)

func (c *cli) graspServe() *cobra.Command {
	var s local.Service
	var value jsonValues
	cmd := &cobra.Command{
		Use:   "serve NAME",
		Short: "Answer for an objective until interrupted",
		Long: `Answer for an objective until interrupted.

With --sync, peers can fetch --value. With --negotiate, a request for --value, or
for a number no greater, is accepted, and any other is met with an offer of --value;
without --value every request is accepted. With --locator, discovery leads to
another service, of any protocol.`,
		Example: `  tendril grasp serve example.org:motd --sync --value '"hello"'
  tendril grasp serve example.org:bandwidth --negotiate --value 100
  tendril grasp serve example.org:translate --locator https://agent.example.org/a2a`,
		Args: cobra.ExactArgs(1),
	}
	flags := cmd.Flags()
	synchronize := flags.Bool("sync", false, "answer requests for synchronization")
	flags.BoolVar(&s.Negotiate, "negotiate", false, "answer requests for negotiation")
	flags.Var(&value, "value", "the objective's value")
	locators := flags.StringArray("locator", nil, "give this `locator` in place of the node's: HOST:PORT, HOST:PORT/udp or a URI (repeatable)")
	flags.DurationVar(&s.TTL, "ttl", time.Minute, "let others cache the locator for this long")
	flags.BoolVar(&s.Rapid, "rapid", false, "answer a request that comes in a discovery (rapid mode)")

	return c.withGRASP(cmd, func(ctx context.Context, agent *local.Client, name string) error {
		s.Name, s.DryRun = name, true
		for _, text := range *locators {
			l, err := wire.ParseLocator(text)
			if err != nil {
				return usageError{err}
			}
			s.Locators = append(s.Locators, l)
		}
		switch {
		case *synchronize && len(value) == 0:
			return usagef("--sync needs --value")
		case len(value) > 0 && (*synchronize || !s.Negotiate):
			s.Value = value.last()
		case !s.Negotiate && len(s.Locators) == 0:
			return usagef("say what to serve: --sync --value JSON, --negotiate or --locator")
		}
		registration, err := agent.Serve(ctx, s)
		if err != nil {
			return err
		}
		defer registration.Close()
		fmt.Fprintf(c.err, "serving %s\n", name)
		return untilInterrupted(ctx, c.answerNegotiations(ctx, registration, value.last()))
	})
}

func (c *cli) answerNegotiations(ctx context.Context, registration *local.Registration, limit grasp.Value) error {
	var printing sync.Mutex
	var sessions sync.WaitGroup
	defer sessions.Wait()
	for {
		n, err := registration.Accept(ctx)
		if err != nil {
			return err
		}
		sessions.Go(func() {
			defer n.Close()
			err := byhand.HoldOut(ctx, n, limit)
			printing.Lock()
			defer printing.Unlock()
			if err == nil {
				err = c.printStep("accepted", n)
			}
			if err != nil && ctx.Err() == nil {
				fmt.Fprintln(c.err, "no agreement:", err)
			}
		})
	}
}
