package topology

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tendril/tendril/internal/textfile"
)

// frrConfig is where containerlab's FRR nodes have their configuration.
const frrConfig = "/etc/frr/frr.conf"

// binds reads the file that a node binds to frrConfig, and ignores the others.
func (r *reader) binds(d *declaration, placeholders *strings.Replacer) {
	for _, layer := range d.layers {
		for _, item := range r.items(layer.get("binds"), "binds") {
			item = cmp.Or(item, &value{line: layer.line}) // a dash with nothing after it
			if !r.spend(item.line) || !r.spendText(item.line, item.text) {
				return
			}
			source, target, _ := strings.Cut(placeholders.Replace(item.text), ":")
			if target, _, _ = strings.Cut(target, ":"); target != frrConfig {
				r.ignored["binds"] = true
				continue
			}
			if !filepath.IsAbs(source) {
				source = filepath.Join(filepath.Dir(r.file), source)
			}
			text, err := textfile.ReadFile(source, maxFileSize)
			if errors.Is(err, fs.ErrNotExist) { // a topology is often shared without the files beside it
				r.ignored["binds of a missing frr.conf"] = true
				continue
			} else if err != nil {
				r.errorf(item.line, "FRR's configuration: %v", err)
			}
			d.FRR = string(text) + "\n"
			r.spendText(item.line, d.FRR)
		}
	}
}

// firstAS is the first autonomous system for private use, but for rounding (RFC 6996 §5).
const firstAS = 65000

// UseFRR replaces the static routes of a topology that Tendril wrote by FRR,
// with quick timers. With "bgp" the Nth router is AS 65000+N and peers with each
// neighbour; with "ospf" all are in area 0. Each advertises its own subnets.
func (t *Topology) UseFRR(protocol string) error {
	if protocol != "bgp" && protocol != "ospf" {
		return fmt.Errorf("a lab can be routed by bgp or ospf, not by %q", protocol)
	}
	subnets := map[netip.Prefix][]assignment{}
	for i := range t.Nodes {
		for _, a := range t.assignments(i) {
			subnets[a.Masked()] = append(subnets[a.Masked()], a)
		}
	}
	for i := range t.Nodes {
		var config strings.Builder
		config.WriteString("frr defaults datacenter\n")
		if protocol == "bgp" {
			t.writeBGP(&config, i, subnets)
		} else {
			t.writeOSPF(&config, i)
		}
		t.Nodes[i].FRR = config.String()
		t.Nodes[i].Setup = slices.DeleteFunc(t.Nodes[i].Setup, func(c Command) bool { return c.Args[1] == "route" })
	}
	return nil
}

// An assignment is an address on an interface.
type assignment struct {
	netip.Prefix
	node int
	link string
}

func (t *Topology) assignments(node int) (all []assignment) {
	for _, c := range t.Nodes[node].Setup {
		var text, link string
		if _, err := fmt.Sscanf(c.String(), "ip address add %s dev %s", &text, &link); err != nil {
			continue
		}
		if p, err := netip.ParsePrefix(text); err == nil {
			all = append(all, assignment{p, node, link})
		}
	}
	return all
}

func (t *Topology) writeBGP(config *strings.Builder, node int, subnets map[netip.Prefix][]assignment) {
	fmt.Fprintf(config, "router bgp %d\n bgp router-id %s\n no bgp default ipv4-unicast\n coalesce-time 50\n", firstAS+node+1, ipv4(loopback(node)))
	for _, own := range t.assignments(node) {
		lines := fmt.Appendf(nil, "  network %s\n", own.Masked())
		for _, far := range subnets[own.Masked()] {
			if far.node != node {
				fmt.Fprintf(config, " neighbor %s remote-as %d\n", far.Addr(), firstAS+far.node+1)
				lines = fmt.Appendf(lines, "  neighbor %s activate\n", far.Addr())
			}
		}
		fmt.Fprintf(config, " address-family %s unicast\n%s exit-address-family\n", map[bool]string{true: "ipv4", false: "ipv6"}[own.Addr().Is4()], lines)
	}
}

func (t *Topology) writeOSPF(config *strings.Builder, node int) {
	for _, own := range t.assignments(node) {
		daemon, command := "ospf", "ip ospf"
		if own.Addr().Is6() {
			daemon, command = "ospf6", "ipv6 ospf6"
		}
		fmt.Fprintf(config, "router %s\n %[1]s router-id %s\n timers lsa min-arrival 0\nexit\n", daemon, ipv4(loopback(node)))
		if own.Addr().Is4() {
			config.WriteString("router ospf\n timers throttle lsa all 0\nexit\n")
		}
		fmt.Fprintf(config, "interface %s\n", own.link)
		if own.link != "lo" {
			fmt.Fprintf(config, " %s network point-to-point\n %[1]s hello-interval 1\n %[1]s dead-interval 8\n", command)
		}
		fmt.Fprintf(config, " %s area 0\nexit\n", command)
	}
}
