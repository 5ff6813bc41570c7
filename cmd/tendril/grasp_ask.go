package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/internal/byhand"
	"github.com/tendril/tendril/rendezvous/local"
)

func (c *cli) graspDiscover() *cobra.Command {
	var r requestFlags
	cmd := &cobra.Command{
		Use:     "discover NAME",
		Short:   "List the responders for an objective",
		Long:    "List the responders for an objective, each as it answers. Exits 1 if there is none.",
		Example: "  tendril grasp discover example.org:motd",
		Args:    cobra.ExactArgs(1),
	}
	r.add(cmd)
	cmd.Flags().DurationVar(&r.DiscoveryTimeout, "timeout", time.Second, "the same as --wait")
	count := cmd.Flags().Uint("count", 0, "stop after `N` responders")
	flush := cmd.Flags().Bool("flush", false, "first drop what this node has cached")
	return c.withGRASP(cmd, func(ctx context.Context, agent *local.Client, name string) error {
		if *flush {
			if err := agent.Flush(ctx, name, 0); err != nil {
				return err
			}
		}
		found := uint(0)
		for f, err := range agent.DiscoverAt(ctx, r.objective(name), r.to) {
			if err == nil {
				err = c.printFound(f)
			}
			if found++; err != nil || found == *count {
				return err
			}
		}
		if found == 0 {
			return fmt.Errorf("discover %q: %w", name, grasp.ErrNotFound)
		}
		return nil
	})
}

func (c *cli) printFound(f local.Found) error {
	note := ""
	if f.Diverted {
		note = "  (from a relay's cache)"
	}
	return c.printEither(struct {
		Locator  grasp.Locator `json:"locator"`
		Network  string        `json:"network"`
		Diverted bool          `json:"diverted"`
		Expires  time.Time     `json:"expires"`
	}{f.Locator, f.Network, f.Diverted, f.Expires}, "%v  %s%s", f.Locator, f.Network, note)
}

func (c *cli) graspSync() *cobra.Command {
	var r requestFlags
	cmd := &cobra.Command{
		Use:     "sync NAME",
		Short:   "Print an objective's value",
		Long:    "Print an objective's value as JSON: a flooded one if the node holds it, or else the first responder's.",
		Example: "  tendril grasp sync example.org:motd",
		Args:    cobra.ExactArgs(1),
	}
	r.add(cmd)
	r.addTimeout(cmd)
	return c.withGRASP(cmd, func(ctx context.Context, agent *local.Client, name string) error {
		value, err := agent.Synchronize(ctx, r.objective(name), r.to)
		if err != nil {
			return err
		}
		_, err = fmt.Fprintf(c.out, "%s\n", byhand.JSON(value))
		return err
	})
}

// A bargainStep is one line of a negotiation's output.
type bargainStep struct {
	Event  string         `json:"event"`
	Value  jsontext.Value `json:"value,omitzero"`
	Reason string         `json:"reason,omitzero"`
	DryRun bool           `json:"dry-run,omitzero"`
}

func (c *cli) printStep(event string, n *local.Negotiation) error {
	step, note := bargainStep{Event: event, Value: byhand.JSON(n.Value()), DryRun: n.DryRun()}, ""
	if step.DryRun {
		note = " (dry run)"
	}
	return c.printEither(step, "%s %s%s", event, step.Value, note)
}

func (c *cli) graspNegotiate() *cobra.Command {
	var r requestFlags
	var value, then jsonValues
	cmd := &cobra.Command{
		Use:   "negotiate NAME --value JSON",
		Short: "Ask a responder for a value, and bargain",
		Long: `Ask a responder for a value. Each counter-offer is met with the next --then. When
none is left the offer is accepted, or with --decline declined. Exits 0 only if the
two sides agree.`,
		Example: "  tendril grasp negotiate example.org:bandwidth --value 500 --then 300",
		Args:    cobra.ExactArgs(1),
	}
	r.add(cmd)
	r.addTimeout(cmd)
	cmd.Flags().Var(&value, "value", "the value to ask for")
	cmd.Flags().Var(&then, "then", "the value to ask for next (repeatable)")
	cmd.Flags().BoolVar(&r.DryRun, "dry-run", false, "only find out what the responder would agree to")
	decline := cmd.Flags().Bool("decline", false, "decline the last counter-offer")
	_ = cmd.MarkFlagRequired("value") // the flag exists
	return c.withGRASP(cmd, func(ctx context.Context, agent *local.Client, name string) error {
		n, err := agent.Negotiate(ctx, r.objective(name), r.to, value.last())
		if err == nil {
			defer n.Close()
			err = byhand.Bargain(ctx, n, then, *decline, c.printStep)
		}
		if declined, ok := errors.AsType[*grasp.DeclinedError](err); ok && c.json {
			return errors.Join(err, c.printJSON(bargainStep{Event: "declined", Reason: declined.Reason}))
		}
		return err
	})
}
