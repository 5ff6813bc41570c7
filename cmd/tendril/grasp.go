package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/grasp/wire"
	"github.com/tendril/tendril/internal/cborjson"
	"github.com/tendril/tendril/rendezvous/local"
)

func (c *cli) graspCommands() []*cobra.Command {
	group := &cobra.Command{
		Use:   "grasp",
		Short: "Discover, synchronize, negotiate and flood by hand",
		Long: `Use the node's GRASP engines (RFC 8990) by hand: the one in the ACP, and the
one on its --plain interfaces if it has any. Values are JSON, with {"hex": "00ff"}
for bytes.`,
		Example: "  tendril grasp serve example.org:motd --sync --value '\"hello\"'\n  tendril grasp sync example.org:motd",
	}
	group.AddCommand(c.graspServe(), c.graspDiscover(), c.graspSync(), c.graspNegotiate(), c.graspFlood(), c.graspWatch(), c.graspTrace())
	return []*cobra.Command{group, c.listenCommand(), c.connectCommand()}
}

// withGRASP gives a command the flags that choose an engine, and runs it with a client of that engine.
func (c *cli) withGRASP(cmd *cobra.Command, run func(ctx context.Context, agent *local.Client, name string) error) *cobra.Command {
	flags := cmd.Flags()
	socket := flags.String("grasp-socket", "", "use the GRASP socket at this `path`, which needs no credential")
	acpOnly := flags.Bool("acp-only", false, "keep to the ACP")
	plainOnly := flags.Bool("plain-only", false, "keep to the node's --plain interfaces")
	cmd.MarkFlagsMutuallyExclusive("acp-only", "plain-only")
	fromEnvironment(flags, "grasp-socket")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := checkGRASPUsage(flags, args); err != nil {
			return err
		}
		agent, err := c.graspClient(*socket)
		if err != nil {
			return err
		}
		defer agent.Close()
		if *acpOnly {
			agent = agent.On(local.ACP)
		} else if *plainOnly {
			agent = agent.On(local.Plain)
		}
		err = run(cmd.Context(), agent, append(args, "")[0])
		if errors.Is(err, grasp.ErrNotFound) {
			return fmt.Errorf("%w; if it is served, it may be further away than --loop-count allows", err)
		}
		return err
	}
	return cmd
}

// checkGRASPUsage refuses what would otherwise quietly stand for a default or a limit.
func checkGRASPUsage(flags *pflag.FlagSet, args []string) (err error) {
	if slices.Contains(args, "") {
		return usagef("NAME is empty; give an objective's name, such as example.org:motd")
	}
	if count, err := flags.GetUint8("loop-count"); err == nil && count == 0 {
		return usagef("--loop-count is 0; it may be 1 to %d", grasp.MaxLoopCount)
	}
	flags.Visit(func(f *pflag.Flag) {
		d, _ := flags.GetDuration(f.Name) // zero for a flag of another type
		if bad := wire.CheckDuration(d); bad != nil {
			err = usagef("--%s: %w", f.Name, bad)
		}
	})
	return err
}

func (c *cli) graspClient(socket string) (*local.Client, error) {
	if socket != "" && c.node == "" && c.server == "" {
		return local.NewClient(socket), nil
	}
	client, err := c.client()
	if err != nil {
		return nil, err
	}
	return asa.GRASPClient(client), nil
}

// requestFlags are the flags of a command that finds a responder and asks it.
type requestFlags struct {
	grasp.Objective
	to grasp.Locator
}

func (r *requestFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.TextVar(&r.to, "to", grasp.Locator{}, "ask the node at this `locator`, such as [fd00::1]:7017, instead of any")
	flags.Uint8Var(&r.LoopCount, "loop-count", defaultLoopCount, "go at most `N` hops or steps")
	flags.DurationVar(&r.DiscoveryTimeout, "wait", time.Second, "look for responders for this long")
}

// defaultLoopCount is above GRASP's own 6, which a modest lab outgrows.
const defaultLoopCount = 64

func (r *requestFlags) addTimeout(cmd *cobra.Command) {
	cmd.Flags().DurationVar(&r.Timeout, "timeout", time.Minute, "wait this long for each answer")
	cmd.Flags().BoolVar(&r.Rapid, "rapid", false, "put the request in the discovery (rapid mode)")
}

func (r *requestFlags) objective(name string) grasp.Objective {
	r.Name = name
	return r.Objective
}

// jsonValues is a flag whose values are JSON.
type jsonValues []grasp.Value

func (*jsonValues) Type() string   { return "JSON" }
func (*jsonValues) String() string { return "" }

func (v *jsonValues) Set(text string) error {
	item, err := cborjson.FromJSON([]byte(text))
	if err != nil {
		return fmt.Errorf(`not JSON (text needs quotes that the shell leaves alone, as in '"hello"'): %w`, err)
	}
	*v = append(*v, item)
	return nil
}

// last returns the value of a flag that is not repeatable, or nil.
func (v *jsonValues) last() grasp.Value {
	if len(*v) == 0 {
		return nil
	}
	return (*v)[len(*v)-1]
}

// untilInterrupted makes an interrupt the normal end of a command.
func untilInterrupted(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil //nolint:nilerr // err is a result of the interrupt
	}
	return err
}
