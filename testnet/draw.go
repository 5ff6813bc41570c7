package testnet

import (
	"fmt"
	"strings"
)

// String draws each node with its links hanging from it.
func (s State) String() string {
	type branch struct {
		own, far, peer string
		LinkState
	}
	branches := map[string][]branch{}
	var portWidth int
	for _, l := range s.Links {
		branches[l.A.Node] = append(branches[l.A.Node], branch{l.A.Interface, l.B.Interface, l.B.Node, l})
		branches[l.B.Node] = append(branches[l.B.Node], branch{l.B.Interface, l.A.Interface, l.A.Node, l})
		portWidth = max(portWidth, len(l.A.Interface), len(l.B.Interface))
	}
	var b strings.Builder
	for _, n := range s.Nodes {
		fmt.Fprintln(&b, strings.Join(n.labels(), "  "))
		for i, link := range branches[n.Name] {
			corner, wire := "├─", "─────"
			if i == len(branches[n.Name])-1 {
				corner = "└─"
			}
			if !link.works() {
				wire = "──╳──"
			} else if link.Condition != (Condition{}) {
				wire = "╌╌╌╌╌"
			}
			line := fmt.Sprintf("%s %-*s %s %-*s %s  %s", corner, portWidth, link.own, wire, portWidth, link.far, link.peer, link.fault())
			fmt.Fprintln(&b, strings.TrimRight(line, " "))
		}
	}
	return b.String()
}

// Graphviz draws the lab in the DOT language.
func (s State) Graphviz() string {
	var b strings.Builder
	fmt.Fprintf(&b, "graph %q {\n", s.Name)
	b.WriteString("  graph [layout=neato, overlap=scale]\n")
	b.WriteString("  node [shape=box, style=rounded, fontname=Helvetica]\n")
	b.WriteString("  edge [len=2.2, fontname=Helvetica, fontsize=9]\n")
	for _, n := range s.Nodes {
		style := ""
		if n.Bridge {
			style = ", shape=ellipse"
		} else if n.Stopped != "" {
			style = ", color=red"
		}
		fmt.Fprintf(&b, "  %q [label=%q%s]\n", n.Name, strings.Join(n.labels(), "\n"), style)
	}
	for _, l := range s.Links {
		style := ""
		if !l.works() {
			style = fmt.Sprintf(", label=%q, style=dashed, color=red", l.fault())
		} else if l.Condition != (Condition{}) {
			style = fmt.Sprintf(", label=%q, color=orange", l.fault())
		}
		fmt.Fprintf(&b, "  %q -- %q [taillabel=%q, headlabel=%q%s]\n", l.A.Node, l.B.Node, l.A.Interface, l.B.Interface, style)
	}
	b.WriteString("}\n")
	return b.String()
}

func (n NodeState) labels() []string {
	labels := []string{n.Name}
	if n.Address.IsValid() {
		labels = append(labels, n.Address.String())
	}
	if n.Bridge {
		labels = append(labels, "bridge")
	}
	if n.Supervisor {
		labels = append(labels, "supervisor")
	}
	if n.Stopped != "" {
		labels = append(labels, "stopped")
	}
	return labels
}

func (l LinkState) fault() string {
	if l.Down {
		return "set down"
	}
	return l.String()
}
