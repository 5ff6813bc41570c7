package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/tendril/tendril/internal/show"
	"github.com/tendril/tendril/testnet"
	"github.com/tendril/tendril/testnet/topology"
)

// thisProgram is the running binary, even if its file has been replaced or deleted.
const thisProgram = "/proc/self/exe"

// labCLI holds what the lab commands share.
type labCLI struct {
	*cli
	name string
}

func (c *cli) labCommands() []*cobra.Command {
	l := &labCLI{cli: c}
	lab := &cobra.Command{
		Use: "lab", Short: "Run a network of routers on this machine, without root",
		Example: "  tendril lab up ring:5\n  tendril lab exec r1 -- tendril peers\n  tendril lab down",
	}
	lab.PersistentFlags().StringVar(&l.name, "name", "", "the lab's `name`, when several are up")
	fromVariable(lab.PersistentFlags(), "name", "TENDRIL_LAB")
	lab.AddCommand(l.up(), l.validate(), l.provision(), l.exec(), l.console(), l.orByTopology(l.show()), l.cut(), l.impair(), l.heal())
	lab.AddCommand(l.daemonCommands()...)
	lab.AddCommand(l.orByTopology(l.down()), &cobra.Command{
		Use: "hold", Short: "Own a lab's namespaces, for lab up", Hidden: true, Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return testnet.Hold() },
	})
	return []*cobra.Command{c.demo(), lab}
}

// withTopology makes a command that reads a lab file or generates a shape.
func (l *labCLI) withTopology(cmd *cobra.Command, run func(context.Context, *topology.Topology) error) *cobra.Command {
	var source string
	cmd.Args = cobra.MaximumNArgs(1)
	cmd.Flags().StringVarP(&source, "topo", "t", "", "the lab's `file`, in place of the argument")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if source != "" {
			args = append(args, source)
		}
		if len(args) == 0 {
			args, _ = filepath.Glob("*.clab.y*ml") // the pattern is good
		}
		if len(args) != 1 {
			return usagef("name one containerlab file, or a shape: ring:N, line:N, grid:WxH or clos:SxL")
		}
		plan, err := topology.Load(args[0])
		if err != nil {
			return err
		}
		return run(cmd.Context(), plan)
	}
	return cmd
}

// warnOfIgnored says what of its file a lab would leave out.
func (l *labCLI) warnOfIgnored(plan *topology.Topology) {
	if plan.Notice != "" {
		fmt.Fprintln(l.err, "tendril:", plan.Notice)
	}
}

// orByTopology lets a command pick its lab by the file that it came from, as containerlab's do.
func (l *labCLI) orByTopology(cmd *cobra.Command) *cobra.Command {
	source := cmd.Flags().StringP("topo", "t", "", "pick the lab that this `file` names")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if *source == "" || l.name != "" {
			return nil
		}
		plan, err := topology.Load(*source)
		if err == nil {
			l.name = plan.Name
		}
		return err
	}
	return cmd
}

func (l *labCLI) up() *cobra.Command {
	var configs []string
	cmd := &cobra.Command{
		Use: "up [FILE|SHAPE]", Aliases: []string{"deploy"},
		Short:   "Build a lab from a containerlab file, or ring:N, line:N, grid:WxH or clos:SxL",
		Example: "  tendril lab up ring:5\n  tendril lab up mylab.clab.yml --config r1=r1.yaml",
	}
	cmd.Flags().StringArrayVar(&configs, "config", nil, "give all nodes, or one, a config file: `[NODE=]FILE` (repeatable)")
	return l.withTopology(cmd, func(ctx context.Context, plan *topology.Topology) error {
		l.warnOfIgnored(plan)
		start, meter := time.Now(), show.NewMeter(l.err)
		opts := testnet.Options{
			Name: cmp.Or(l.name, plan.Name), Binary: thisProgram, Configs: map[string]string{},
			Progress: func(p testnet.Progress) { meter.Show(p.Stage, p.Done, p.Total) },
		}
		for _, config := range configs {
			node, file, ok := strings.Cut(config, "=")
			if !ok || strings.Contains(node, "/") {
				node, file = "", config
			}
			opts.Configs[node] = file
		}
		lab, err := testnet.Up(ctx, plan, opts)
		meter.Clear()
		if errors.Is(err, testnet.ErrUnsupported) {
			return fmt.Errorf("%w\nA lab needs Linux with user namespaces allowed, or root. 'tendril demo' works without", err)
		} else if err != nil {
			return err
		}
		if l.json {
			return l.printState(ctx, lab, nil)
		}
		fmt.Fprintf(l.out, "Lab %s is up after %.1f s: %s.\n", opts.Name, time.Since(start).Seconds(), plan.Size())
		prefix := "  tendril lab "
		if _, err := testnet.Open(""); err != nil {
			prefix += "--name " + opts.Name + " " // it is not the only one
		}
		for _, next := range []string{"exec " + plan.Routers()[0] + " -- tendril peers", "show", "down"} {
			fmt.Fprintln(l.out, prefix+next)
		}
		return nil
	})
}

func (l *labCLI) validate() *cobra.Command {
	cmd := &cobra.Command{
		Use: "validate [FILE|SHAPE]", Short: "List the problems in a lab file, and build nothing",
		Example: "  tendril lab validate mylab.clab.yml",
	}
	return l.withTopology(cmd, func(_ context.Context, plan *topology.Topology) error {
		l.warnOfIgnored(plan)
		return l.printEither(plan, "Lab %s is valid: %s.", plan.Name, plan.Size())
	})
}

func (l *labCLI) provision() *cobra.Command {
	cmd := &cobra.Command{
		Use: "provision [FILE|SHAPE]", Short: "Make the state directories for a lab that containerlab will run",
		Example: "  tendril lab provision ring.clab.yml --out state",
	}
	out := cmd.Flags().String("out", "state", "make one for each node in this `directory`")
	return l.withTopology(cmd, func(_ context.Context, plan *topology.Topology) error {
		if err := testnet.Provision(*out, plan); err != nil {
			return err
		}
		return l.printEither(map[string][]string{"nodes": plan.Routers()}, "Made a domain in %s. Mount each node's directory there at /var/lib/tendril.", *out)
	})
}

// withLab makes a command that acts on a lab that is up.
func (l *labCLI) withLab(cmd *cobra.Command, run func(ctx context.Context, lab *testnet.Namespaces, args []string) error) *cobra.Command {
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		lab, err := testnet.Open(l.name)
		if errors.Is(err, testnet.ErrNoLab) {
			return fmt.Errorf("%w; start one with 'tendril lab up'", err)
		} else if err != nil {
			return err
		}
		return run(cmd.Context(), lab, args)
	}
	return cmd
}

func (l *labCLI) exec() *cobra.Command {
	cmd := &cobra.Command{
		Use: "exec NODE [-- COMMAND...]", Short: "Run a command, or a shell, in a node", Args: cobra.MinimumNArgs(1),
		Long: `Run a command, or a shell, in a node's network namespace, as root of the lab.
There 'tendril' talks to that node as the operator. The exit code is the command's.`,
		Example: "  tendril lab exec r1 -- ip route\n  tendril lab exec r1 -- tendril status",
	}
	return l.withLab(cmd, func(ctx context.Context, lab *testnet.Namespaces, args []string) error {
		signals := make(chan os.Signal, 8)
		signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2)
		defer signal.Stop(signals)
		p := testnet.Process{Args: args[1:], Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Signals: signals}
		if len(p.Args) == 0 {
			p.Args = []string{cmp.Or(os.Getenv("SHELL"), "sh")}
		}
		// What a signal means is up to the command.
		code, err := lab.Exec(context.WithoutCancel(ctx), args[0], p)
		if code == 0 {
			return err
		} else if err != nil {
			fmt.Fprintln(l.err, "tendril:", show.Safe(err.Error()))
		}
		return exitCode(code)
	})
}

func (l *labCLI) console() *cobra.Command {
	var opts consoleOptions
	cmd := &cobra.Command{
		Use: "console [NODE]", Short: "Bring a node's web console to this machine's browser", Args: cobra.MaximumNArgs(1),
		Example: "  tendril lab console\n  tendril lab console r3",
	}
	opts.addFlags(cmd)
	return l.withLab(cmd, func(ctx context.Context, lab *testnet.Namespaces, args []string) error {
		if err := opts.check(l.cli); err != nil {
			return err
		}
		state, err := lab.State(ctx)
		if err != nil {
			return err
		}
		for _, n := range state.Nodes {
			if len(args) == 0 && !n.Bridge && n.Stopped == "" {
				args = append(args, n.Name)
			}
		}
		if len(args) == 0 {
			return errors.New("no node of the lab is running; start one with 'tendril lab restart NODE'")
		}
		client, err := lab.Client(args[0])
		if err != nil {
			return err
		}
		defer client.Close()
		return l.relayConsole(ctx, client, opts)
	})
}

func (l *labCLI) show() *cobra.Command {
	var graphviz bool
	cmd := &cobra.Command{
		Use: "show", Aliases: []string{"inspect"}, Short: "Draw the lab's nodes and links", Args: cobra.NoArgs,
		Example: "  tendril lab show\n  tendril lab show --graphviz | dot -Tsvg >lab.svg",
	}
	cmd.Flags().BoolVar(&graphviz, "graphviz", false, "draw in Graphviz's DOT language")
	return l.withLab(cmd, func(ctx context.Context, lab *testnet.Namespaces, _ []string) error {
		if graphviz {
			return l.printState(ctx, lab, testnet.State.Graphviz)
		}
		return l.printState(ctx, lab, testnet.State.String)
	})
}

func (l *labCLI) printState(ctx context.Context, lab *testnet.Namespaces, draw func(testnet.State) string) error {
	state, err := lab.State(ctx)
	if err != nil {
		return err
	} else if l.json {
		return l.printJSON(state)
	}
	_, err = io.WriteString(l.out, draw(state))
	return err
}

func (l *labCLI) down() *cobra.Command {
	return &cobra.Command{
		Use: "down", Aliases: []string{"destroy"}, Short: "End a lab's processes and remove its files",
		Example: "  tendril lab down", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			lab, err := testnet.Open(l.name)
			if errors.Is(err, testnet.ErrNoLab) {
				fmt.Fprintln(l.err, "tendril:", show.Safe(err.Error()))
				return nil // as was asked
			} else if err != nil {
				return err
			}
			return lab.Close()
		},
	}
}
