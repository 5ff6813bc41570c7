package topology_test

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/need"
	"github.com/tendril/tendril/testnet/topology"
)

func ExampleParse() {
	_, err := topology.Parse("lab.clab.yml", []byte(`name: pair
topology:
  nodes: {r1: , r2: }
  links:
    - endpoints: [r1:eth1, r3:eth1]
    - endpoints: [r2:eth1, host:eth1]
`))
	fmt.Println(err)
	// Output:
	// lab.clab.yml:5: endpoint "r3:eth1" names no node; declare "r3" under topology.nodes
	// lab.clab.yml:6: endpoint "host:eth1" leaves the lab; link two lab nodes instead
}

func ExampleGenerate() {
	line, _ := topology.Generate("line:3")
	for _, command := range line.Nodes[0].Setup {
		fmt.Println(command)
	}
	// Output:
	// ip address add 10.0.0.1/32 dev lo
	// ip address add 10.1.1.1/30 dev eth1
	// ip route add 10.0.0.2/32 via 10.1.1.2
	// ip route add 10.0.0.3/32 via 10.1.1.2
	// ip route add 10.1.2.0/24 via 10.1.1.2
}

func TestPublishedFiles(t *testing.T) {
	for file, want := range map[string]struct{ nodes, links, islands int }{
		"freebsd01.clab.yml":             {3, 2, 1},
		"lab-integrated.clab.yaml":       {2, 2, 1},
		"osvbng01.clab.yml":              {3, 2, 1},
		"ring.clab.yml":                  {5, 5, 1},
		"sros4.clab.yml":                 {4, 4, 1},
		"more/ciena_saos.clab.yml":       {2, 1, 1},
		"more/clos5.clab.yml":            {15, 16, 2},
		"more/netns-basics.clab.yml":     {4, 3, 1},
		"more/node-filter.clab.yml":      {4, 5, 1},
		"more/ospf-basics.clab.yml":      {3, 3, 1},
		"more/static-route-lab.clab.yml": {6, 5, 1},
	} {
		lab, err := topology.Load(need.Shared(t, "labs/"+file))
		if err != nil {
			t.Error(err)
		} else if len(lab.Nodes) != want.nodes || len(lab.Links) != want.links || len(lab.Islands()) != want.islands {
			t.Errorf("%s has %d nodes, %d links and %d islands, want %v", file, len(lab.Nodes), len(lab.Links), len(lab.Islands()), want)
		}
	}
}

func setup(n topology.Node) (lines []string) {
	for _, c := range n.Setup {
		lines = append(lines, c.String())
	}
	return lines
}

func TestEveryFormOfAFile(t *testing.T) {
	t.Setenv("LAB_SET", "7")
	t.Setenv("LAB_EMPTY", "")
	lab, err := topology.ReadFile("testdata/features.clab.yml")
	if err != nil {
		t.Fatal(err)
	}
	want := map[string][]string{
		"a": {
			"sysctl net.ipv4.ip_default_ttl=30",
			"sysctl net.ipv4.conf.all.arp_ignore=1",
			"ip address add 192.0.2.1/24 dev ethernet-1-1",
			"ip address add 10.9.0.1/24 dev eth2",
			"ip link set lo alias features-a",
			"ip route add blackhole 10.7.0.0/16",
			"ip -6 route add blackhole 2001:db8:5::/48",
			"ip link set ethernet-1-1 mtu 1400",
			"sysctl net.ipv4.conf.eth2.rp_filter=2",
		},
		"b": {
			"sysctl net.ipv4.ip_default_ttl=10",
			"ip address add 2001:db8::2/64 dev eth1",
			"ip address add 10.9.0.2/24 dev eth2",
			"ip link set lo alias features-b",
			"ip link set eth1 alias $LAB_UNSET,$,,x,y",
		},
		"c":   {"sysctl net.ipv4.ip_default_ttl=10", "ip link set lo alias features-c"},
		"lan": nil,
	}
	for _, n := range lab.Nodes {
		if got := setup(n); !slices.Equal(got, want[n.Name]) {
			t.Errorf("%s runs\n%s\nwant\n%s", n.Name, strings.Join(got, "\n"), strings.Join(want[n.Name], "\n"))
		}
	}
	if got := lab.Islands(); !reflect.DeepEqual(got, [][]string{{"a", "b", "c"}}) {
		t.Errorf("islands are %v", got)
	}
	if got := lab.Links[1]; got.MTU != 1500 || got.A.MAC != "02:00:00:00:00:0a" || lab.Links[0].MTU != 9500 {
		t.Errorf("the links are %+v", lab.Links)
	}
	const notice = "ignored image; skipped the commands on line 25, 26, 27, 28; renamed a:ethernet-1/1 to ethernet-1-1"
	if !strings.HasSuffix(lab.Notice, notice) {
		t.Errorf("the notice is %q", lab.Notice)
	}
}

// Each line of the file that is wrong ends in a comment with part of its error.
func TestEveryProblemIsReportedOnItsLine(t *testing.T) {
	const file = "testdata/refused.clab.yml"
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	_, err = topology.ReadFile(file)
	if err == nil {
		t.Fatal("the file was accepted")
	}
	got := strings.Split(err.Error(), "\n")
	for i, line := range strings.Split(string(text), "\n") {
		if _, want, ok := strings.Cut(line, " # "); ok {
			if len(got) == 0 || !strings.HasPrefix(got[0], fmt.Sprintf("%s:%d: ", file, i+1)) || !strings.Contains(got[0], want) {
				t.Fatalf("want %q on line %d, got\n%s", want, i+1, strings.Join(got, "\n"))
			}
			got = got[1:]
		}
	}
	if len(got) > 0 {
		t.Errorf("unexpected problems: %q", got)
	}
}

func TestUnreadableFiles(t *testing.T) {
	var crowd, multiplied strings.Builder
	for i := range topology.MaxNodes + 1 {
		fmt.Fprintf(&crowd, "    n%d:\n", i)
	}
	multiplied.WriteString("name: x\ntopology:\n  defaults:\n    exec:\n")
	multiplied.WriteString(strings.Repeat("    - ip a\n", 1000) + "  nodes:\n" + strings.Replace(crowd.String(), "    n0:\n", "", 1))
	for text, want := range map[string]string{
		"":                                       "lab:1: the file is empty",
		"name: x\n\na: *b\nc: d":                 "lab:3: not valid YAML: unknown anchor 'b'",
		"a:\n  b: 1\n  c: 2\n  - d\ne: f":        "lab:4: not valid YAML",
		"a: b\nc: [d,\n  e]\nf: \"g\nh: i\n":     "lab:4: not valid YAML",
		"- a":                                    "lab:1: a lab file must be a map",
		"name: x\n\ntopology: {{ .x }}":          "lab:3: {{ starts a template",
		"name: x\ntopology:\n\tnodes:\n":         "lab:3: not valid YAML: a tab",
		"name: x\n---\nname: y":                  "lab:3: a second YAML document",
		"name: x":                                "lab:1: the lab has no nodes",
		"topology: {nodes: {a: }}":               "lab:1: the lab has no name",
		"a: " + strings.Repeat("[", 99999):       "lab:1: not valid YAML",
		strings.Repeat("- ", 99999):              "lab:1: not valid YAML",
		multiplied.String():                      "expands to more than",
		"topology:\n  nodes:\n" + crowd.String(): "1025 nodes; the limit is 1024",
	} {
		if _, err := topology.Parse("lab", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

func TestTextCannotMultiplyWithoutBound(t *testing.T) {
	long := strings.Repeat("a", 100_000)
	t.Setenv("LONG", long)
	t.Chdir(t.TempDir())
	must.Do(os.WriteFile("frr.conf", []byte(long), 0o600))
	nodes := []byte("  nodes:\n")
	for i := range 200 {
		nodes = fmt.Appendf(nodes, "    n%d:\n", i)
	}
	for how, text := range map[string]string{
		"a variable":  "  # " + strings.Repeat("$LONG ", 200) + "\n",
		"inheritance": "  defaults: {sysctls: {net.a: " + long + "}}\n",
		"an alias":    "  links: [&a {endpoints: [n1:e1, " + long + "]}" + strings.Repeat(", *a", 200) + "]\n",
		"a bind":      "  defaults: {binds: [frr.conf:/etc/frr/frr.conf]}\n",
	} {
		if _, err := topology.Parse("lab", []byte("name: x\ntopology:\n"+text+string(nodes))); err == nil || !strings.Contains(err.Error(), "16 MiB") {
			t.Errorf("%s gave %.200v", how, err)
		}
	}
}

// Each value of a file in turn is left blank, as when someone comments one out.
func TestABlankValueIsNoCrash(t *testing.T) {
	const full = `name: x
topology:
  defaults: {group: g}
  kinds: {linux: {sysctls: {net.ipv4.ip_forward: 1}}}
  groups: {g: {kind: linux}}
  nodes:
    a: {binds: [f], exec: [ip a], network-mode: none, stages: {create: {exec: [{target: container}]}}}
    b: {<<: [{kind: bridge}]}
  links:
  - {endpoints: [a:e1, b:e1], ipv4: [10.0.0.1/24], mtu: 1500, type: veth}
  - {type: dummy, endpoint: {node: a, interface: e2, mac: 02:00:00:00:00:01, ipv4: 10.0.1.1/24}}
`
	must.Get(topology.Parse("lab", []byte(full)))
	var root yaml.Node
	must.Do(yaml.Unmarshal([]byte(full), &root))
	for todo := root.Content; len(todo) > 0; todo = todo[1:] {
		n, was := todo[0], *todo[0]
		*n = yaml.Node{Kind: yaml.ScalarNode, Value: "~"}
		if _, err := topology.Parse("lab", must.Get(yaml.Marshal(&root))); err != nil && !strings.HasPrefix(err.Error(), "lab:") {
			t.Errorf("%q names no line", err)
		}
		*n, todo = was, append(slices.Clip(todo), was.Content...)
	}
}

func TestFileSavedOnWindows(t *testing.T) {
	text, err := os.ReadFile("testdata/features.clab.yml")
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "lab.yml")
	if err := os.WriteFile(path, []byte("\ufeff"+strings.ReplaceAll(string(text), "\n", "\r\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	want, _ := topology.Parse(path, text)
	if got, err := topology.ReadFile(path); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestOnlyConfinedCommandsAreAccepted(t *testing.T) {
	for line, want := range map[string]string{
		"ip a a 10.0.0.1/8 dev lo":          "ip address a 10.0.0.1/8 dev lo",
		"/sbin/ip -6 r add default via ::1": "ip -6 route add default via ::1",
		"ip ne flush all":                   "ip neighbor flush all",
		"sysctl -w net/ipv4/conf/e.1/tag=1": "sysctl net.ipv4.conf.e/1.tag=1",
		"ip net add x":                      "",
		"ip -n x link":                      "",
		"ip -batch file":                    "",
		"ip vrf exec x sh":                  "",
		"ip link set eth1 netns 1":          "",
		"ip link && touch x":                "",
		"sh -c 'ip link'":                   "",
		"sysctl -p":                         "",
		"sysctl -w vm.swappiness=1":         "",
		"sysctl -w net/../vm/swappiness=1":  "",
		"sysctl -w net.a=1 vm.b=2":          "",
	} {
		if got, err := topology.ParseCommand(line); got.String() != want || (err == nil) != (want != "") {
			t.Errorf("%s: got %q, %v; want %q", line, got, err, want)
		}
	}
}

func TestGeneratedRoutesLeadEverywhere(t *testing.T) {
	for shape, want := range map[string][2]int{
		"line:1": {1, 0}, "line:40": {40, 39}, "ring:3": {3, 3}, "ring:70": {70, 70},
		"grid:3x2": {6, 7}, "GRID:7X9": {63, 110}, "clos:2x4": {6, 8}, "clos:4x40": {44, 160},
	} {
		lab, err := topology.Load(shape)
		if err != nil || len(lab.Nodes) != want[0] || len(lab.Links) != want[1] {
			t.Fatalf("%s: %v; want %v nodes and links", shape, err, want)
		}
		owner, nextHop := forwarding(t, lab)
		for from := range lab.Nodes {
			for to := range owner {
				for at, hops := from, 0; at != owner[to]; hops++ {
					next, ok := owner[nextHop(at, to)]
					if !ok || hops > len(lab.Nodes) {
						t.Fatalf("%s: a packet from %s to %s is lost at %s", shape, lab.Nodes[from].Name, to, lab.Nodes[at].Name)
					}
					at = next
				}
			}
		}
	}
	for _, shape := range []string{"ring:2", "ring:257", "ring:", "line:-1", "line:2x2", "grid:4", "grid:99x99", "clos:65x1", "ring:99999999999999999999"} {
		if _, err := topology.Load(shape); err == nil || !strings.Contains(err.Error(), "cannot generate") {
			t.Errorf("%s: %v", shape, err)
		}
	}
}

// forwarding returns the node that has each address, and a longest-prefix match.
func forwarding(t *testing.T, lab *topology.Topology) (map[netip.Addr]int, func(int, netip.Addr) netip.Addr) {
	owner := map[netip.Addr]int{}
	tables := make([]map[netip.Prefix]netip.Addr, len(lab.Nodes))
	for i, n := range lab.Nodes {
		tables[i] = map[netip.Prefix]netip.Addr{}
		for _, c := range n.Setup {
			switch c.Args[1] {
			case "address":
				prefix := netip.MustParsePrefix(c.Args[3])
				if _, taken := owner[prefix.Addr()]; taken {
					t.Fatalf("%s is used twice", prefix)
				}
				owner[prefix.Addr()], tables[i][prefix.Masked()] = i, netip.Addr{}
			case "route":
				tables[i][netip.MustParsePrefix(c.Args[3])] = netip.MustParseAddr(c.Args[5])
			}
		}
	}
	return owner, func(at int, to netip.Addr) netip.Addr {
		for length := 32; length > 8; length-- {
			if via, ok := tables[at][netip.PrefixFrom(to, length).Masked()]; ok && via.IsValid() {
				return via
			} else if ok {
				return to
			}
		}
		return netip.Addr{}
	}
}

func FuzzParse(f *testing.F) {
	for _, file := range []string{"testdata/features.clab.yml", "testdata/refused.clab.yml"} {
		text, err := os.ReadFile(file)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(text)
	}
	located := regexp.MustCompile(`^lab:\d+: `)
	f.Fuzz(func(t *testing.T, text []byte) {
		lab, err := topology.Parse("lab", text)
		if err != nil {
			if !located.MatchString(err.Error()) {
				t.Errorf("no line number in %q", err)
			}
			return
		}
		used := map[string]bool{}
		for _, n := range lab.Nodes {
			for _, end := range lab.Ends(n.Name) {
				if used[end.String()] || len(end.Interface) > 15 || strings.ContainsAny(end.Interface, "/: ") {
					t.Errorf("accepted the endpoint %q", end)
				}
				used[end.String()] = true
			}
		}
		if len(used) != 2*len(lab.Links) || len(lab.Routers()) == 0 {
			t.Errorf("accepted %+v", lab)
		}
	})
}

func TestEachRouterOfTheLargestGridPeersWithItsNeighbours(t *testing.T) {
	grid := must.Get(topology.Generate("grid:32x32+bgp"))
	for _, n := range grid.Nodes {
		if got, want := strings.Count(n.FRR, "remote-as"), len(grid.Ends(n.Name)); got != want {
			t.Fatalf("%s has %d peers and %d links:\n%s", n.Name, got, want, n.FRR)
		}
	}
}
