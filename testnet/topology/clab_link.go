package topology

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// IPv6, and so the ACP, needs 1280 (RFC 8200 §5); a veth takes up to 65535.
const minMTU, maxMTU = 1280, 65535

var outsideLinks = []string{"host", "macvlan", "mgmt-net", "vxlan", "vxlan-stitch"}

func (r *reader) link(v *value) {
	if !r.is(v, mapping, "a link") {
		return
	}
	switch kind := strings.ToLower(r.text(v.get("type"), "a link's type")); {
	case slices.Contains(outsideLinks, kind):
		r.errorf(v.get("type").line, "a link of type %q leaves the lab; link two lab nodes instead", kind)
	case kind == "dummy" && v.get("endpoint") == nil:
		r.errorf(v.line, "a dummy link needs an endpoint")
	case kind == "dummy":
		if end, ok := r.endpoint(v.get("endpoint")); ok {
			r.declared[end.Node].Stubs = append(r.declared[end.Node].Stubs, end)
		}
	case kind == "", kind == "veth", kind == "veth-stitch":
		r.wire(v)
	default:
		r.errorf(v.get("type").line, "unknown link type %q; use veth or dummy", kind)
	}
	r.ignoreOthers(v, "type", "endpoint", "endpoints", "mtu", "ipv4", "ipv6")
}

func (r *reader) wire(v *value) {
	link := Link{MTU: DefaultMTU}
	if text := r.text(v.get("mtu"), "mtu"); text != "" {
		if link.MTU, _ = strconv.Atoi(text); link.MTU < minMTU || link.MTU > maxMTU {
			r.errorf(v.get("mtu").line, "mtu %q must be a number from %d to %d", text, minMTU, maxMTU)
		}
	}
	ends := r.items(v.get("endpoints"), "endpoints")
	if len(ends) != 2 || slices.Contains(ends, nil) {
		r.errorf(v.line, `a link needs two endpoints, such as endpoints: ["r1:eth1", "r2:eth1"]`)
		return
	}
	var okA, okB bool
	link.A, okA = r.endpoint(ends[0])
	link.B, okB = r.endpoint(ends[1])
	if !okA || !okB {
		return
	}
	for _, family := range []string{"ipv4", "ipv6"} {
		addresses := r.items(v.get(family), "a link's "+family)
		if len(addresses) > 2 {
			r.errorf(v.get(family).line, "a link has two ends, but %s lists %d addresses", family, len(addresses))
			continue
		}
		for i, address := range addresses {
			r.address([]Endpoint{link.A, link.B}[i], family, address)
		}
	}
	if r.declared[link.A.Node].Bridge && r.declared[link.B.Node].Bridge && !r.bridged.join(link.A.Node, link.B.Node) {
		r.errorf(v.line, "this link closes a loop of bridges, which run no spanning tree; remove it")
	}
	r.Links = append(r.Links, link)
}

// endpoint reads "NODE:INTERFACE" or a map with the same in it.
func (r *reader) endpoint(v *value) (Endpoint, bool) {
	var node, port string
	if v.shape == mapping {
		r.ignoreOthers(v, "node", "interface", "mac", "ipv4", "ipv6")
		node, port = r.text(v.get("node"), "node"), r.text(v.get("interface"), "interface")
	} else {
		node, port, _ = strings.Cut(r.text(v, "an endpoint"), ":")
		node, port = strings.TrimSpace(node), strings.TrimSpace(port)
	}
	written := node + ":" + port
	end := Endpoint{Node: node, Interface: linuxName(port)}
	switch d := r.declared[node]; {
	case slices.Contains(outsideNodes, strings.ToLower(node)):
		r.errorf(v.line, "endpoint %q leaves the lab; link two lab nodes instead", written)
	case node == "" || port == "":
		r.errorf(v.line, `an endpoint needs a node and an interface, such as "r1:eth1", with no space after the colon`)
	case d == nil:
		r.errorf(v.line, "endpoint %q names no node; declare %q under topology.nodes", written, node)
	case slices.Contains([]string{"lo", "all", "default"}, end.Interface):
		r.errorf(v.line, "endpoint %q: Linux keeps that interface name for itself; choose another", written)
	case port == "eth0" && !d.Bridge && r.text(d.setting("network-mode"), "network-mode") != "none":
		r.errorf(v.line, "endpoint %q: eth0 is the management port; use eth1, or set network-mode: none", written)
	case d.wired[end.Interface] != 0:
		r.errorf(v.line, "endpoint %q: interface %s is already used on line %d", written, end.Interface, d.wired[end.Interface])
	default:
		d.wired[end.Interface] = v.line
		if end.Interface != port {
			d.renamed[port] = end.Interface
			r.renamed = append(r.renamed, fmt.Sprintf("%s to %s", written, end.Interface))
		}
		end.MAC = r.mac(v.get("mac"))
		r.address(end, "ipv4", v.get("ipv4"))
		r.address(end, "ipv6", v.get("ipv6"))
		return end, true
	}
	return end, false
}

var notInInterfaceName = regexp.MustCompile(`[^\w.-]+|^[.-]+`)

// linuxName maps a vendor's interface name, such as 1/1/c1/1, to one that
// Linux takes. A long name loses its middle, because ports differ at the end.
func linuxName(name string) string {
	const longest, head = 15, 5
	name = notInInterfaceName.ReplaceAllString(name, "-")
	if strings.HasPrefix(name, "-") {
		name = "e" + name
	}
	if len(name) > longest {
		name = name[:head] + name[len(name)-(longest-head):]
	}
	return name
}

func (r *reader) mac(v *value) string {
	text := r.text(v, "mac")
	if text == "" {
		return ""
	}
	mac, err := net.ParseMAC(text)
	if err != nil || len(mac) != 6 || mac[0]&1 != 0 || cmp.Or(mac...) == 0 {
		r.errorf(v.line, "mac %q must be a unicast address such as 02:00:00:00:00:01", text)
	}
	return mac.String()
}

func (r *reader) address(end Endpoint, family string, v *value) {
	text := r.text(v, family)
	if text == "" {
		return
	}
	prefix, err := netip.ParsePrefix(text)
	if err != nil || prefix.Addr().Is4() != (family == "ipv4") {
		example := map[string]string{"ipv4": "10.0.0.1/24", "ipv6": "2001:db8::1/64"}[family]
		r.errorf(v.line, "%s %q must be an address and length such as %s", family, text, example)
		return
	}
	r.declared[end.Node].setup("ip address add %s dev %s", prefix, end.Interface)
}
