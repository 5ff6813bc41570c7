package audit

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"unicode"

	"github.com/tendril/tendril/internal/words"
)

// maxWords is how many words of a thing are read.
const maxWords = 200

// A thing is what an operator asks about, as objects of the log.
type thing struct {
	// stems begin the objects that are meant, the closest first. One that ends
	// in a slash may be followed by anything, and any other only by more words.
	stems []string
	// sought says the same in words.
	sought []string
	// node and link narrow it down, if they are set.
	node, link string
	// tasks are those whose intent may say what an alarm is about.
	tasks []string
	// mistake is set if a word cannot be what it seems, so that any answer would mislead.
	mistake string
}

// The words of `ip`, of a router's CLI and of prose that name a kind of object or nothing.
const (
	routeWords   = " route routes prefix blackhole unreachable prohibit "
	addressWords = " address addr inet inet6 "
	linkWords    = " interface link port dev iface if "
	alarmWords   = " alarm alert incident loss lost timeout "
	// valuedWords are followed by a value that is not what is asked about.
	valuedWords = " via src from metric table proto scope brd mtu nexthop gw "
	idleWords   = " ip ipv4 ipv6 show the a an is was of to on at in for up down missing gone there why "
)

// parseThing reads a route, an address, an interface, or the text of an alarm.
func parseThing(text string, nodes []string) (t thing) {
	fields := strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune("\ufeff,;\"'`()[]{}<>=?!", r) })
	fields = fields[:min(len(fields), maxWords)]
	has := func(list string) bool {
		return slices.ContainsFunc(fields, func(w string) bool { return words.Among(strings.ToLower(strings.TrimSuffix(w, ":")), list) })
	}
	alarm := has(alarmWords)
	routes, addresses := alarm || !has(addressWords), alarm || !has(routeWords)
	nodeNamed := func(word string) string {
		if i := slices.IndexFunc(nodes, func(node string) bool { return strings.EqualFold(node, word) }); i >= 0 {
			return nodes[i]
		}
		return ""
	}
	var links []string
	for i, previous := 0, ""; i < len(fields); i, previous = i+1, strings.ToLower(fields[i]) {
		word := strings.TrimRight(fields[i], ".")
		if node, rest, ok := strings.Cut(word, ":"); ok && nodeNamed(node) != "" && !strings.Contains(word, "::") {
			t.node, word = nodeNamed(node), rest
		}
		lower := strings.ToLower(word)
		prefix, isAddress := parsePrefix(word)
		switch {
		case nodeNamed(word) != "" && !words.Among(previous, linkWords):
			if !alarm || words.Among(previous, " on at node router ") {
				t.node = nodeNamed(word)
			}
		case word == "" || words.Among(previous, valuedWords) && (!alarm || previous != "from"):
		case prefix.IsValid():
			t.addPrefix(prefix, isAddress, routes, addresses, alarm)
		case lower == "default":
			t.add("the default route", "route 0.0.0.0/0", "route ::/0")
		case strings.HasPrefix(lower, "task-"):
			t.tasks = append(t.tasks, lower)
		case words.Among(strings.TrimSuffix(lower, ":"), routeWords+addressWords+linkWords+alarmWords+valuedWords+idleWords):
		case previous == "dev" && len(t.stems) > 0:
			t.link = word
		default:
			links = append(links, strings.TrimSuffix(word, ":"))
			if !alarm {
				t.mistake = cmp.Or(t.mistake, mistakeIn(previous, word))
			}
		}
	}
	if len(t.stems) == 0 || alarm {
		t.addLinks(links)
	}
	// The object of any other tool, as a diff shows it.
	whole := strings.Join(strings.Fields(text), " ")
	if strings.Contains(whole, " ") && len(t.sought) == 0 {
		t.stems = append(t.stems, strings.TrimSuffix(whole, " on "+t.node))
	}
	return t
}

func (t *thing) addLinks(links []string) {
	for _, link := range links {
		t.stems = append(t.stems, "link "+link, "link "+strings.ToLower(link), "qdisc "+link)
	}
	if len(links) == 1 && len(t.sought) == 0 {
		t.sought = append(t.sought, "the interface "+links[0])
	}
}

// mistakeIn says what is wrong with a word that is no node, address or prefix, unless it may be an interface.
func mistakeIn(previous, word string) string {
	switch {
	case previous == "on":
		return fmt.Sprintf("the domain has no node %.80q: `tendril audit clocks` lists them, and an interface follows \"dev\"", word)
	case strings.Count(word, ".") > 1 && strings.Trim(word, "0123456789./") == "",
		strings.Contains(word, "::") && strings.Trim(strings.ToLower(word), "0123456789abcdef:/") == "":
		return fmt.Sprintf("%.80q is no address or prefix", word)
	}
	return ""
}

// parsePrefix reads a prefix, or an address with or without a port.
func parsePrefix(word string) (_ netip.Prefix, isAddress bool) {
	if prefix, err := netip.ParsePrefix(strings.TrimSuffix(word, ":")); err == nil {
		return prefix, false
	}
	for _, text := range []string{word, strings.TrimSuffix(word, ":")} {
		addr, err := netip.ParseAddr(text)
		if err != nil {
			withPort, _ := netip.ParseAddrPort(text)
			addr = withPort.Addr()
		}
		if addr.IsValid() {
			return netip.PrefixFrom(addr, addr.BitLen()), true
		}
	}
	return netip.Prefix{}, false
}

func (t *thing) addPrefix(p netip.Prefix, isAddress, routes, addresses, alarm bool) {
	hostBits := p != p.Masked()
	switch {
	case addresses && isAddress:
		t.add("the address "+p.Addr().String(), "address "+p.Addr().String()+"/", "neighbour "+p.Addr().String())
	case addresses && (hostBits || !routes):
		t.add("the address "+p.String(), "address "+p.String())
	case addresses:
		t.stems = append(t.stems, "address "+p.String())
	}
	switch {
	case !routes || addresses && hostBits && !alarm:
	case isAddress || alarm: // any route that covers it may carry, or drop, its traffic
		t.sought = append(t.sought, "any route that covers "+strings.TrimSuffix(p.String(), fmt.Sprint("/", p.Addr().BitLen())))
		for bits := p.Bits(); bits >= 0; bits-- {
			t.stems = append(t.stems, "route "+netip.PrefixFrom(p.Addr(), bits).Masked().String())
		}
	default:
		t.add("the route "+p.Masked().String(), "route "+p.Masked().String())
	}
}

func (t *thing) add(sought string, stems ...string) {
	t.sought, t.stems = append(t.sought, sought), append(t.stems, stems...)
}

// means reports whether an object that the search for stem has found is meant.
func (t *thing) means(stem, object string) bool {
	_, link, hasLink := strings.Cut(object+" ", " dev ")
	return (object == stem || strings.HasSuffix(stem, "/") || object[len(stem)] == ' ') &&
		(t.link == "" || !hasLink || strings.HasPrefix(link, t.link+" "))
}
