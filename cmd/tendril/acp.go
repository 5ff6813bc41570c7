package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/tendril/tendril/acp"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/internal/show"
	"github.com/tendril/tendril/rendezvous/rpc"
)

func (c *cli) acpCommands() []*cobra.Command {
	return []*cobra.Command{{
		Use: "status", Short: "Show the node, its interfaces and its neighbours", Args: cobra.NoArgs,
		Long:    "Show the node, its interfaces and its neighbours. Exits 0 once the node serves.",
		Example: "  tendril status\n  tendril status --node r3 --json",
		RunE: func(cmd *cobra.Command, _ []string) error {
			return report(cmd.Context(), c, asa.GetStatus, printStatus)
		},
	}, {
		Use: "peers", Short: "Show the route and round-trip time to every other node", Args: cobra.NoArgs,
		Example: "  tendril peers", SuggestFor: []string{"neighbours", "neighbors", "routes", "nodes"},
		RunE: func(cmd *cobra.Command, _ []string) error {
			return report(cmd.Context(), c, asa.GetPeers, printPeers)
		},
	}, {
		Use: "doctor", Short: "Say why something does not work, and what to do", Args: cobra.NoArgs,
		Long: `Check the node's certificate, interfaces, neighbours and routes in the order of
RFC 8994 section 9.1, and name the first thing that is wrong. Exits 1 if a check failed.`,
		Example: "  tendril doctor",
		RunE:    func(cmd *cobra.Command, _ []string) error { return c.doctor(cmd.Context()) },
	}}
}

// fetch calls an operation that has no input.
func fetch[Out any](ctx context.Context, c *cli, op rpc.Op[struct{}, Out]) (out Out, err error) {
	client, err := c.client()
	if err != nil {
		return out, err
	}
	return op.Call(ctx, client, struct{}{})
}

// report prints an operation's output as JSON, or as text whose tabs make columns.
func report[Out any](ctx context.Context, c *cli, op rpc.Op[struct{}, Out], text func(io.Writer, Out)) error {
	out, err := fetch(ctx, c, op)
	if err != nil {
		return err
	}
	if c.json {
		return c.printJSON(out)
	}
	w := tabwriter.NewWriter(c.out, 0, 0, 2, ' ', 0)
	text(w, out)
	return w.Flush()
}

// printCells prints one row. Its text may come from any node.
func printCells(w io.Writer, cells ...string) {
	for _, cell := range cells[:len(cells)-1] {
		fmt.Fprint(w, show.Line(cell), "\t")
	}
	fmt.Fprintln(w, show.Line(cells[len(cells)-1]))
}

func printStatus(w io.Writer, s asa.Status) {
	printCells(w, "node", s.Name+" in "+s.Domain)
	printCells(w, "address", s.ACP.Address.String())
	printCells(w, "version", s.Version+", running for "+time.Since(s.Started).Round(time.Second).String())
	printCells(w, "supervisor", cmp.Or(s.Supervisor, "not met yet"))
	printCells(w, "RESTCONF", cmp.Or(s.API, "off"))
	routes := fmt.Sprintf("%d to nodes below; this node is the root", len(s.ACP.Routes))
	if i := slices.IndexFunc(s.ACP.Neighbours, func(nb acp.Neighbour) bool { return nb.Parent }); i >= 0 {
		routes = fmt.Sprintf("%d to nodes below; all else through %s", len(s.ACP.Routes), s.ACP.Neighbours[i].Name)
	}
	printCells(w, "routes", routes)
	for _, addr := range s.ACP.Duplicates {
		printCells(w, "warning", "two nodes claim "+addr.String()+"; see `tendril doctor`")
	}
	switch {
	case len(s.ACP.Interfaces) == 0:
		printCells(w, "interfaces", "none yet; see `tendril doctor`")
		return
	case s.Weakness != "":
		printCells(w, "hardened", "no: "+s.Weakness)
	default:
		printCells(w, "hardened", "yes: it survives the loss of addresses, routes and IPv6, and any IP firewall")
	}
	printNeighbours(w, s.ACP.Interfaces, s.ACP.Neighbours)
}

// printNeighbours also gives a row to each of the interfaces that has none.
func printNeighbours(w io.Writer, interfaces []acp.Interface, neighbours []acp.Neighbour) {
	var rows [][]string
	for _, nb := range neighbours {
		row := []string{nb.Interface, cmp.Or(nb.Name, nb.LinkLocal.String()), "-", string(nb.State)}
		if nb.State == acp.Up {
			row[2] = milliseconds(nb.RTTMicros)
		}
		if nb.Problem != "" {
			row[3] += ": " + nb.Problem
		}
		rows = append(rows, row)
	}
	for _, ifc := range interfaces {
		if !slices.ContainsFunc(neighbours, func(nb acp.Neighbour) bool { return nb.Interface == ifc.Name }) {
			rows = append(rows, []string{ifc.Name, "-", "-", "waiting: " + cmp.Or(ifc.Problem, "no neighbour is heard")})
		}
	}
	slices.SortStableFunc(rows, func(a, b []string) int { return cmp.Compare(a[0], b[0]) })
	fmt.Fprintln(w, "\nINTERFACE\tNEIGHBOUR\tROUND TRIP\tSTATE")
	for _, row := range rows {
		printCells(w, row...)
	}
}

func printPeers(w io.Writer, p asa.Peers) {
	if len(p.Nodes) == 0 {
		fmt.Fprintln(w, "No other node is known. `tendril doctor` says why.")
	} else {
		fmt.Fprintln(w, "NODE\tADDRESS\tROUND TRIP\tROUTE")
	}
	for _, node := range p.Nodes {
		name, rtt, route := node.Name, "-", "unreachable"
		if node.Supervisor {
			name += " (supervisor)"
		}
		if node.Reachable {
			rtt, route = milliseconds(node.RTTMicros), "via "+node.Via+" on "+node.Interface
		}
		printCells(w, name, node.Address.String(), rtt, route)
	}
	if len(p.Neighbours) > 0 {
		printNeighbours(w, nil, p.Neighbours)
	}
}

func milliseconds(micros uint32) string { return fmt.Sprintf("%.2f ms", float64(micros)/1000) }

func (c *cli) doctor(ctx context.Context) error {
	d, err := fetch(ctx, c, asa.Diagnose)
	if ctx.Err() != nil || errors.As(err, new(usageError)) {
		return err
	}
	if err != nil { // the error names its own next step
		d.Checks = []acp.Check{{Subject: "node", Verdict: acp.Fail, Detail: err.Error()}}
	}
	failed := slices.IndexFunc(d.Checks, func(check acp.Check) bool { return check.Verdict == acp.Fail })
	if c.json {
		if err := c.printJSON(d); err != nil {
			return err
		}
	} else {
		printDiagnosis(c.out, d.Checks, failed)
	}
	if failed >= 0 {
		return exitFailure
	}
	return nil
}

func printDiagnosis(w io.Writer, checks []acp.Check, failed int) {
	palette := show.PaletteFor(w)
	colours := map[acp.Verdict]func(string) string{acp.Pass: palette.Green, acp.Warn: palette.Yellow}
	for _, check := range checks {
		colour, ok := colours[check.Verdict]
		if !ok {
			colour = palette.Red
		}
		fmt.Fprintln(w, colour(fmt.Sprintf("%-8s", show.Line(string(check.Verdict)))), show.Line(check.Subject+": "+check.Detail))
		if check.Verdict == acp.Warn {
			fmt.Fprintln(w, "        ", palette.Dim(show.Line(check.Advice)))
		}
	}
	switch {
	case failed < 0:
		fmt.Fprintln(w, "\nNothing has failed.")
	case checks[failed].Advice != "":
		first := checks[failed]
		fmt.Fprintf(w, "\n%s %s\n%s %s\n", palette.Bold("First fault:"), show.Line(first.Subject+": "+first.Detail), palette.Bold("What to do:"), show.Line(first.Advice))
	}
}
