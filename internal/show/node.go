package show

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/tendril/tendril/acp"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/tools/linux"
)

// Status shows a node, its interfaces and its neighbours.
func Status(out io.Writer, s asa.Status) {
	w := newTable(out)
	defer w.Flush()
	cells(w, "node", s.Name+" in "+s.Domain)
	cells(w, "address", s.ACP.Address.String())
	cells(w, "version", s.Version+", running for "+time.Since(s.Started).Round(time.Second).String())
	cells(w, "supervisor", cmp.Or(s.Supervisor, "not met yet"))
	cells(w, "RESTCONF", cmp.Or(s.API, "off"))
	routes := fmt.Sprintf("%d to nodes below; this node is the root", len(s.ACP.Routes))
	if i := slices.IndexFunc(s.ACP.Neighbours, func(nb acp.Neighbour) bool { return nb.Parent }); i >= 0 {
		routes = fmt.Sprintf("%d to nodes below; all else through %s", len(s.ACP.Routes), s.ACP.Neighbours[i].Name)
	}
	cells(w, "routes", routes)
	for _, addr := range s.ACP.Duplicates {
		cells(w, "warning", "two nodes claim "+addr.String()+"; see `tendril doctor`")
	}
	switch {
	case len(s.ACP.Interfaces) == 0:
		cells(w, "interfaces", "none yet; see `tendril doctor`")
		return
	case s.Weakness != "":
		cells(w, "hardened", "no: "+s.Weakness)
	default:
		cells(w, "hardened", "yes: it survives the loss of addresses, routes and IPv6, and any IP firewall")
	}
	neighbourRows(w, s.ACP.Interfaces, s.ACP.Neighbours)
}

// neighbourRows also gives a row to each of the interfaces that has none.
func neighbourRows(w io.Writer, interfaces []acp.Interface, neighbours []acp.Neighbour) {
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
		cells(w, row...)
	}
}

// Peers shows the route to every other node.
func Peers(out io.Writer, p asa.Peers) {
	w := newTable(out)
	defer w.Flush()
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
		cells(w, name, node.Address.String(), rtt, route)
	}
	if len(p.Neighbours) > 0 {
		neighbourRows(w, nil, p.Neighbours)
	}
}

func milliseconds(micros uint32) string { return fmt.Sprintf("%.2f ms", float64(micros)/1000) }

// Diagnosis shows each check, and what to do about the first that failed.
func Diagnosis(w io.Writer, d asa.Diagnosis) {
	palette := PaletteFor(w)
	colours := map[acp.Verdict]func(string) string{acp.Pass: palette.Green, acp.Warn: palette.Yellow}
	for _, check := range d.Checks {
		colour, ok := colours[check.Verdict]
		if !ok {
			colour = palette.Red
		}
		fmt.Fprintln(w, colour(fmt.Sprintf("%-8s", Line(string(check.Verdict)))), Line(check.Subject+": "+check.Detail))
		if check.Verdict == acp.Warn {
			fmt.Fprintln(w, "        ", palette.Dim(Line(check.Advice)))
		}
	}
	switch first, failed := d.FirstFault(); {
	case !failed:
		fmt.Fprintln(w, "\nNothing has failed.")
	case first.Advice != "":
		fmt.Fprintf(w, "\n%s %s\n%s %s\n", palette.Bold("First fault:"), Line(first.Subject+": "+first.Detail), palette.Bold("What to do:"), Line(first.Advice))
	}
}

// Drift returns what shows a router's differences from its baseline, each after a verb.
func Drift(verb string) func(io.Writer, linux.DriftList) {
	return func(w io.Writer, list linux.DriftList) {
		if len(list.Drift) == 0 {
			say(w, "The router is as in its baseline.")
		}
		if list.More > 0 {
			say(w, "%s%d older changes, not shown", verb, list.More)
		}
		colour := PaletteFor(w)
		for _, d := range list.Drift {
			fmt.Fprintf(w, "%s%s  %s\n", verb, colour.Bold(Line(d.Object)), colour.Dim(d.Time.Local().Format(time.DateTime)))
			if d.Baseline != "" {
				fmt.Fprintln(w, " ", colour.Diff("- "+d.Baseline))
			}
			if d.Now != "" {
				fmt.Fprintln(w, " ", colour.Diff("+ "+d.Now))
			}
		}
	}
}
