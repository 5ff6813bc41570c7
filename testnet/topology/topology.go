// Package topology describes a lab: its nodes, its links and the commands that
// configure each node. It reads containerlab files and generates common
// shapes. It builds nothing; package testnet does.
//
// Of a containerlab file it keeps what a bare network namespace can honour,
// refuses whatever would reach outside the lab, and names the rest in
// [Topology.Notice].
package topology

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"slices"
	"strings"

	"github.com/tendril/tendril/acp/pki"
)

// The largest lab that is read or generated.
const (
	MaxNodes = 1024
	MaxLinks = 8192
)

// DefaultMTU is the MTU of a link that names none, as in containerlab.
const DefaultMTU = 9500

// Topology is a lab's plan.
type Topology struct {
	Name  string `json:"name"`
	Nodes []Node `json:"nodes"`
	Links []Link `json:"links"`
	// Notice says what the file asked for that a lab leaves out, if anything.
	Notice string `json:"notice,omitempty"`
}

// Node is a router, which runs Tendril, or a bridge, which joins its links
// into one LAN.
type Node struct {
	Name   string `json:"name"`
	Bridge bool   `json:"bridge,omitzero"`
	// Stubs are interfaces that lead nowhere: containerlab's dummy links.
	Stubs []Endpoint `json:"stubs,omitempty"`
	// Setup runs in order once the links are up and before Tendril starts.
	Setup []Command `json:"setup,omitempty"`
	// FRR is the text of frr.conf, if the node runs FRR's routing daemons.
	FRR string `json:"frr,omitempty"`
}

// Address returns the first address that the node's setup adds, if any.
func (n Node) Address() netip.Addr {
	for _, c := range n.Setup {
		if i := slices.Index(c.Args, "address"); i > 0 && i+2 < len(c.Args) && strings.HasPrefix(c.Args[i+1], "a") {
			text, _, _ := strings.Cut(c.Args[i+2], "/")
			if addr, err := netip.ParseAddr(text); err == nil {
				return addr
			}
		}
	}
	return netip.Addr{}
}

// Link is a wire between two interfaces.
type Link struct {
	A   Endpoint `json:"a"`
	B   Endpoint `json:"b"`
	MTU int      `json:"mtu"`
}

// Endpoint is one end of a link.
type Endpoint struct {
	Node      string `json:"node"`
	Interface string `json:"interface"`
	MAC       string `json:"mac,omitempty"`
}

func (e Endpoint) String() string { return e.Node + ":" + e.Interface }

// Joins reports whether the link runs between a and b, in either order. Each
// is a node's name or, to pick one of several links, NODE:INTERFACE.
func (l Link) Joins(a, b string) bool {
	is := func(e Endpoint, name string) bool { return name == e.Node || name == e.String() }
	return is(l.A, a) && is(l.B, b) || is(l.A, b) && is(l.B, a)
}

// Load generates the shape that source names, such as "ring:5", or else reads
// the containerlab file at that path.
func Load(source string) (*Topology, error) {
	if shape, _, ok := strings.Cut(source, ":"); ok && slices.Contains(shapes, strings.ToLower(shape)) {
		return Generate(source)
	}
	t, err := ReadFile(source)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w; name a containerlab file, or a shape: ring:N, line:N, grid:WxH or clos:SxL", err)
	}
	return t, err
}

// Check returns an error if a topology that was made by hand cannot be built.
// One that was read or generated always can.
func (t *Topology) Check() error {
	if len(t.Routers()) == 0 || len(t.Nodes) > MaxNodes || len(t.Links) > MaxLinks {
		return fmt.Errorf("a lab needs a router, and has at most %d nodes and %d links", MaxNodes, MaxLinks)
	}
	nodes := map[string]bool{}
	for _, n := range t.Nodes {
		if err := n.checkName(); err != nil {
			return err
		} else if nodes[n.Name] {
			return fmt.Errorf("two nodes are named %s", n.Name)
		}
		nodes[n.Name] = true
		for _, c := range n.Setup {
			if confined(c.Args) == nil {
				return fmt.Errorf("%q: %w", c, errNotConfined)
			}
		}
	}
	for _, l := range t.Links {
		if !nodes[l.A.Node] || !nodes[l.B.Node] {
			return fmt.Errorf("the link %s to %s names a node that the lab lacks", l.A, l.B)
		}
	}
	return nil
}

func (n Node) checkName() error {
	if n.Bridge {
		return CheckName(strings.Replace(n.Name, "|", "-", 1)) // containerlab's BRIDGE|PARENT
	}
	if strings.EqualFold(n.Name, pki.Operator().Name) {
		return fmt.Errorf("the name %q belongs to the lab's operator; rename the node", n.Name)
	}
	return cmp.Or(CheckName(n.Name), pki.CheckName(n.Name))
}

// Size counts the nodes and links in words.
func (t *Topology) Size() string {
	count := func(n int, noun string) string {
		if n == 1 {
			return "1 " + noun
		}
		return fmt.Sprintf("%d %ss", n, noun)
	}
	return count(len(t.Nodes), "node") + ", " + count(len(t.Links), "link")
}

// Routers returns the sorted names of the nodes that run Tendril. The first is
// the lab's supervisor.
func (t *Topology) Routers() []string {
	var names []string
	for _, n := range t.Nodes {
		if !n.Bridge {
			names = append(names, n.Name)
		}
	}
	slices.Sort(names)
	return names
}

// Ends returns a node's ends of its links, in the order of the links.
func (t *Topology) Ends(node string) []Endpoint {
	var ends []Endpoint
	for _, l := range t.Links {
		for _, e := range []Endpoint{l.A, l.B} {
			if e.Node == node {
				ends = append(ends, e)
			}
		}
	}
	return ends
}

// Islands groups the routers that are wired to each other, however indirectly.
// Each group is sorted by name.
func (t *Topology) Islands() [][]string {
	wired := groups{}
	for _, l := range t.Links {
		wired.join(l.A.Node, l.B.Node)
	}
	return partition(t.Routers(), wired.leader)
}

// Segments returns the links of each broadcast domain, as indexes into Links:
// one link, or all those of bridges that are linked to each other.
func (t *Topology) Segments() [][]int {
	bridge := map[string]bool{}
	for _, n := range t.Nodes {
		bridge[n.Name] = n.Bridge
	}
	lans := groups{}
	for _, l := range t.Links {
		for _, end := range []Endpoint{l.A, l.B} {
			if bridge[end.Node] {
				lans.join(l.A.String(), end.Node)
			}
		}
	}
	indexes := make([]int, len(t.Links))
	for i := range indexes {
		indexes[i] = i
	}
	return partition(indexes, func(i int) string { return lans.leader(t.Links[i].A.String()) })
}

// partition groups the items that have the same key, and keeps their order.
func partition[T any](items []T, key func(T) string) (parts [][]T) {
	index := map[string]int{}
	for _, item := range items {
		i, ok := index[key(item)]
		if !ok {
			i, index[key(item)] = len(parts), len(parts)
			parts = append(parts, nil)
		}
		parts[i] = append(parts[i], item)
	}
	return parts
}

// groups is a union-find over names.
type groups map[string]string

func (g groups) leader(name string) string {
	next, ok := g[name]
	if !ok {
		return name
	}
	g[name] = g.leader(next)
	return g[name]
}

// join merges two groups, and reports whether they were apart.
func (g groups) join(a, b string) bool {
	a, b = g.leader(a), g.leader(b)
	if a != b {
		g[a] = b
	}
	return a != b
}
