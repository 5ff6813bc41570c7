package frr

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

// A Statement is one line of FRR's configuration, as `show running-config` prints it.
type Statement struct {
	// Under is the block that holds it: empty, or one such as [UnderBGP],
	// [UnderFamily], [UnderInterface] or "router ospf".
	Under string `json:"under,omitzero"`
	Line  string `json:"line"`
}

const nested = " > "

// UnderBGP is the block of the default VRF's BGP, whatever its AS.
const UnderBGP = "router bgp"

// UnderFamily returns BGP's block for unicast routes of IPv4 or IPv6.
func UnderFamily(ipv6 bool) string {
	if ipv6 {
		return UnderBGP + nested + "address-family ipv6 unicast"
	}
	return UnderBGP + nested + "address-family ipv4 unicast"
}

// UnderInterface returns the block of a link.
func UnderInterface(link string) string { return "interface " + link }

func (s Statement) String() string {
	if s.Under == "" {
		return s.Line
	}
	return s.Under + nested + s.Line
}

// Key names what the statement sets. Of those with one key, only one can be in force.
func (s Statement) Key() string {
	if _, key := formOf(s); key != "" {
		s.Line = key
	}
	return Name + " " + s.String()
}

// Prefix returns the prefix that a network statement or a static route is about.
func (s Statement) Prefix() (p netip.Prefix) {
	for _, start := range []string{"network ", "ip route ", "ipv6 route "} {
		if rest, ok := strings.CutPrefix(s.Line, start); ok {
			text, _, _ := strings.Cut(rest, " ")
			p, _ = netip.ParsePrefix(text)
		}
	}
	return p
}

// Peer returns the BGP neighbour that the statement is about, if any.
func (s Statement) Peer() string {
	if words := strings.Fields(strings.TrimPrefix(s.Line, "no ")); len(words) > 1 && words[0] == "neighbor" && strings.HasPrefix(s.Under, UnderBGP) {
		return words[1]
	}
	return ""
}

// A Config is the statements of all the daemons, in their order.
type Config []Statement

// Find returns the statement of a block that is, or starts with, some words.
func (c Config) Find(under, words string) (Statement, bool) {
	for _, s := range c {
		if rest, ok := strings.CutPrefix(s.Line, words); ok && s.Under == under && (rest == "" || rest[0] == ' ') {
			return s, true
		}
	}
	return Statement{}, false
}

// Value returns what follows some words in a block, or "" if they are not there.
func (c Config) Value(under, words string) string {
	s, _ := c.Find(under, words)
	return strings.TrimSpace(strings.TrimPrefix(s.Line, words))
}

func (c Config) index() map[string]Statement {
	index := make(map[string]Statement, len(c))
	for _, s := range c {
		index[s.Key()] = s
	}
	return index
}

// A Change is a statement that came, went or was replaced. The absent one is zero.
type Change struct {
	Before Statement `json:"before,omitzero"`
	After  Statement `json:"after,omitzero"`
	// Time is when a difference from the baseline was first seen.
	Time time.Time `json:"time,omitzero"`
}

// Statement returns After or, if that is absent, Before.
func (c Change) Statement() Statement {
	if c.After.Line == "" {
		return c.Before
	}
	return c.After
}

// Inverse returns the change that leads back.
func (c Change) Inverse() Change { return Change{Before: c.After, After: c.Before} }

func (c Change) String() string {
	switch {
	case c.Before.Line == "":
		return "added: " + c.After.String()
	case c.After.Line == "":
		return "removed: " + c.Before.String()
	}
	return "changed: " + c.After.String() + " (was " + c.Before.Line + ")"
}

// compare returns the changes that lead from c to next.
func (c Config) compare(next Config) (changes []Change) {
	before, after := c.index(), next.index()
	for _, s := range c {
		if now := after[s.Key()]; now != s {
			changes = append(changes, Change{Before: s, After: now})
		}
	}
	for _, s := range next {
		if _, ok := before[s.Key()]; !ok {
			changes = append(changes, Change{After: s})
		}
	}
	return changes
}

// parse reads what a daemon prints for `show running-config`. It nests by indentation.
func parse(text string) (c Config) {
	var blocks []string
	for line := range strings.Lines(strings.ToValidUTF8(text, "?")) {
		depth := len(line) - len(strings.TrimLeft(line, " "))
		line = strings.TrimSpace(line)
		word, _, _ := strings.Cut(line, " ")
		if line == "" || line[0] == '!' || strings.HasPrefix(word, "exit") || slices.Contains([]string{"end", "frr", "hostname", "log"}, word) {
			continue
		}
		blocks = blocks[:min(depth, len(blocks))]
		// These only hold other statements, and come and go with them.
		if word != "interface" && word != "address-family" {
			c = append(c, Statement{strings.Join(blocks, nested), line})
		}
		if as, ok := strings.CutPrefix(line, UnderBGP+" "); ok && !strings.Contains(as, " ") {
			line = UnderBGP
		}
		blocks = append(blocks, line)
	}
	return c
}

var secret = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(^|\s)(password|authentication-key|message-digest-key|key-string|authentication key-id|md5|secret|description) .*`)
})

// hide takes the secret out of a line. A description goes too, since people put anything there.
func hide(line string) string {
	if strings.HasPrefix(line, "network ") { // there may be very many
		return line
	}
	return secret().ReplaceAllString(line, "$1$2 (hidden)")
}

// hidden returns the configuration without its secrets.
func (c Config) hidden() Config {
	safe := make(Config, len(c))
	for i, s := range c {
		safe[i] = Statement{s.Under, hide(s.Line)}
	}
	return safe
}
