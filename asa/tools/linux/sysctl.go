package linux

import (
	"fmt"
	"strings"
)

// A Sysctl is one of the kernel settings that decide whether a packet is
// forwarded or answered: those that [SysctlNames] lists.
type Sysctl struct {
	Name  string `json:"name"`
	Value int    `json:"value"`
}

// Key implements [Object].
func (s Sysctl) Key() string { return "sysctl " + s.Name }

func (s Sysctl) String() string { return fmt.Sprintf("%s=%d", s.Name, s.Value) }

// The settings of the whole router. A change of forwarding is copied to every link.
const (
	Forwarding4 = "net.ipv4.ip_forward"
	Forwarding6 = "net.ipv6.conf.all.forwarding"
	IgnoreEcho4 = "net.ipv4.icmp_echo_ignore_all"
	IgnoreEcho6 = "net.ipv6.icmp.echo_ignore_all"
)

// A LinkSetting is a sysctl that each link has, as do "all" and "default".
type LinkSetting string

// The settings of a link.
const (
	LinkForwarding4    LinkSetting = "net.ipv4.conf.*.forwarding"
	ReversePathFilter  LinkSetting = "net.ipv4.conf.*.rp_filter"
	PromoteSecondaries LinkSetting = "net.ipv4.conf.*.promote_secondaries"
	LinkForwarding6    LinkSetting = "net.ipv6.conf.*.forwarding"
	DisableIPv6        LinkSetting = "net.ipv6.conf.*.disable_ipv6"
	KeepAddresses      LinkSetting = "net.ipv6.conf.*.keep_addr_on_down"
)

var linkSettings = [...]LinkSetting{LinkForwarding4, ReversePathFilter, PromoteSecondaries, LinkForwarding6, DisableIPv6, KeepAddresses}

// On returns the setting's name for a link. As in sysctl(8), a dot in the
// link's name becomes a slash.
func (s LinkSetting) On(link string) string {
	if s == LinkForwarding4 && link == "all" {
		return Forwarding4 // two names for one setting
	}
	return strings.Replace(string(s), "*", strings.ReplaceAll(link, ".", "/"), 1)
}

// Setting returns which setting of which link s is, or nothing if it is not a
// link's.
func (s Sysctl) Setting() (setting LinkSetting, link string) {
	if s.Name == Forwarding4 {
		return LinkForwarding4, "all"
	}
	parts := strings.Split(s.Name, ".")
	if len(parts) != 5 {
		return "", ""
	}
	link, parts[3] = parts[3], "*"
	return LinkSetting(strings.Join(parts, ".")), strings.ReplaceAll(link, "/", ".")
}

// SysctlNames lists the settings of a router with these links, each before
// those that it overwrites.
func SysctlNames(links ...string) []string {
	names := []string{IgnoreEcho4, IgnoreEcho6}
	for _, link := range append([]string{"all", "default"}, links...) {
		for _, setting := range linkSettings {
			names = append(names, setting.On(link))
		}
	}
	return names
}
