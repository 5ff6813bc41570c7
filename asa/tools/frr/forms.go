package frr

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// A form is a kind of statement that the tool can change. Nothing but a
// statement of one of these forms is ever made into a command.
type form struct {
	// The patterns of the block, of the words that name the setting, and of its value.
	under, key, value string
	daemons           []Daemon
	// shuts is set if the statement ends sessions, and opens if its removal does.
	shuts, opens bool
	// inPlace is set if a new value is given without removing the old.
	inPlace bool

	block, line *regexp.Regexp
}

var slots = strings.NewReplacer(
	"NAME", `[A-Za-z0-9][\w.:-]{0,63}`, // of a link, peer, list or map
	"NUMBER", `(?:0|[1-9]\d{0,9})`,
	"PREFIX", `[0-9a-f.:]+/\d+`,
	"AREA", `(?:0|[1-9]\d{0,9}|\d+\.\d+\.\d+\.\d+)`,
	"SOURCE", `(?:connected|static|kernel|bgp|ospf|ospf6)`,
)

var forms = sync.OnceValue(func() []form {
	const family, link = UnderBGP + nested + "address-family ipv[46] unicast", "interface NAME"
	bgpd := []Daemon{Bgpd}
	all := []form{
		{under: family, key: "network PREFIX", daemons: bgpd},
		{key: "ip(?:v6)? route PREFIX NAME(?: NAME){0,2}", daemons: []Daemon{Staticd}},
		{key: "ip(?:v6)? prefix-list NAME seq NUMBER", value: " (?:permit|deny) (?:any|PREFIX)(?: ge NUMBER)?(?: le NUMBER)?", daemons: []Daemon{Bgpd, Ospfd, Ospf6d, Zebra}},
		{key: UnderBGP, value: " NUMBER", daemons: bgpd},
		{under: UnderBGP, key: "bgp shutdown", daemons: bgpd, shuts: true},
		{under: UnderBGP, key: "(?:no )?bgp ebgp-requires-policy", daemons: bgpd},
		{under: UnderBGP, key: "neighbor NAME (?:interface )?remote-as", value: " (?:NUMBER|internal|external)", daemons: bgpd, opens: true, inPlace: true},
		{under: UnderBGP, key: "neighbor NAME shutdown", daemons: bgpd, shuts: true},
		{under: UnderBGP, key: "neighbor NAME passive", daemons: bgpd},
		{under: UnderBGP, key: "neighbor NAME update-source", value: " NAME", daemons: bgpd, inPlace: true},
		{under: family, key: "neighbor NAME activate", daemons: bgpd, opens: true},
		{under: family, key: "no neighbor NAME activate", daemons: bgpd, shuts: true},
		{under: family, key: "neighbor NAME (?:next-hop-self|route-reflector-client|default-originate)", daemons: bgpd},
		{under: family, key: "neighbor NAME (?:route-map|prefix-list) NAME (?:in|out)", daemons: bgpd},
		{under: family, key: "redistribute SOURCE", daemons: bgpd},
		{under: OSPF.Router(), key: "network PREFIX", value: " area AREA", daemons: []Daemon{Ospfd}, opens: true},
	}
	for _, p := range []Protocol{OSPF, OSPF6} {
		d := []Daemon{p.Daemon()}
		all = append(all,
			form{under: p.Router(), key: "redistribute SOURCE", daemons: d},
			form{under: link, key: p.OnLink("area"), value: " AREA", daemons: d, opens: true},
			form{under: link, key: p.OnLink("passive"), daemons: d, shuts: true},
			form{under: link, key: p.OnLink("(?:cost|hello-interval|dead-interval)"), value: " NUMBER", daemons: d, inPlace: true},
			form{under: link, key: p.OnLink("network"), value: " (?:broadcast|point-to-point)", daemons: d, inPlace: true},
		)
	}
	for i, f := range all {
		all[i].block = regexp.MustCompile("^" + slots.Replace(f.under) + "$")
		all[i].line = regexp.MustCompile(slots.Replace("^(" + f.key + ")" + f.value + "$"))
	}
	return all
})

// formOf returns a statement's form and the words that name its setting, or "" if it has no form.
func formOf(s Statement) (f form, key string) {
	for _, f := range forms() {
		if !f.block.MatchString(s.Under) {
			continue
		}
		if match := f.line.FindStringSubmatch(s.Line); match != nil {
			return f, match[1]
		}
	}
	return form{}, ""
}

// Check returns an error unless the tool can set and remove the statement.
func (s Statement) Check() error {
	if _, key := formOf(s); key == "" {
		return fmt.Errorf("%.120q is not a statement that the tool %s can change", hide(s.String()), Name)
	}
	for word := range strings.FieldsSeq(s.Line) {
		p, err := netip.ParsePrefix(word)
		if strings.Contains(word, "/") && (err != nil || p.Masked().String() != word) {
			return fmt.Errorf("%q is not a prefix as FRR prints it: in its shortest form, with no host bits", word)
		}
		if a, err := netip.ParseAddr(word); err == nil && a.String() != word {
			return fmt.Errorf("write %s as %s", word, a)
		}
	}
	return nil
}

// daemonsOf returns the daemons that may hold a statement, whatever its form.
func daemonsOf(s Statement) []Daemon {
	if f, key := formOf(s); key != "" {
		return f.daemons
	}
	for _, p := range []Protocol{BGP, OSPF6, OSPF} {
		if strings.HasPrefix(s.String(), p.Router()) || p != BGP && strings.HasPrefix(s.Line, p.OnLink("")) {
			return []Daemon{p.Daemon()}
		}
	}
	return slices.Clone(daemons)
}
