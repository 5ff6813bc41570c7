package intent

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// patterns recognise what is pasted from a terminal or an alert.
var patterns = sync.OnceValue(func() (p struct{ prompt, header, failure, output, fragment, time, reference *regexp.Regexp }) {
	// root@r1:~# ping ..., [root@r1 ~]$ ping ..., r1> ping ..., $ ping ...
	p.prompt = regexp.MustCompile(`^(.*?)\[?(?:[\w.-]+@)?([\w.-]*)(?:[: ][~/][^\s#$]*)?\]? ?[#$>] ?(?:sudo )?(ping6?|traceroute6?|tracepath|mtr) (.*)$`)
	p.header = regexp.MustCompile(`^(?:PING|traceroute to) ([^\s(,]+) ?\(`)
	p.failure = regexp.MustCompile(`^(?:From \S+ icmp_seq|(?:ping6?: )?(?:connect|sendmsg): |Request time|no answer yet|\d+ packets transmitted|Success rate is)`)
	p.output = regexp.MustCompile(`^(?:--- .* ---$|\d+ bytes from |rtt min|round-trip min|pipe \d|\^C|\d+[:?]? +(?:\*|no reply|\S+ +(?:\(\S+\) +)?[\d.]+ ?ms)|\S+@\S+[#$]$|` + "```" + `\w*$)`)
	p.fragment = regexp.MustCompile(`(?i)(?:from \S+ )?icmp_seq=\d+|(?:ping: )?(?:connect|sendmsg): |ttl=\d+|time=[\d.]+ ?ms|no route to host|time to live`)
	p.time = regexp.MustCompile(`^(?i:\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?:[ap]m|z|utc)?|\d{1,2}(?:\.\d\d)?[ap]m|\d{4}-\d\d-\d\d(?:t[\d:.+z-]+)?)$`)
	p.reference = regexp.MustCompile(`^(?i:[#@]\S+|\S+@\S+\.\w+|\d+(?:st|nd|rd|th|x)|(?:inc|chg|tkt|req|ticket|case|jira)[-#]?\d{3,}|sev-?[0-5]|\d+/\d+)$`)
	return p
})

// retell turns a line from a terminal into words. The routers, counts and
// options in it are no part of the request.
func retell(line string, nodes []string) string {
	p := patterns()
	line = strings.TrimSpace(strings.TrimLeft(line, "> \t"))
	if m := p.header.FindStringSubmatch(line); m != nil {
		return "ping " + m[1]
	}
	switch m := p.prompt.FindStringSubmatch(line); {
	case p.failure.MatchString(line):
		return "fails " + afterOutput(line)
	case p.output.MatchString(line):
		return ""
	case m != nil && !strings.HasSuffix(m[2], "-"): // not the arrow of "r1 -> ping"
		if m[2] != "" {
			m[1] += " from " + m[2]
		}
		return m[1] + " ping " + withoutOptions(m[4], nodes)
	}
	line = p.fragment.ReplaceAllString(line, " fails ")
	if before, command, ok := strings.Cut(line, "ping -"); ok {
		return before + "ping " + withoutOptions("-"+command, nodes)
	}
	return line
}

// afterOutput returns what a person has added to a line of output: all from the first courtesy or order.
func afterOutput(line string) string {
	words := strings.Fields(line)
	i := slices.IndexFunc(words, func(w string) bool {
		return lexicon()[strings.ToLower(strings.Trim(strings.ReplaceAll(w, "'", ""), punctuation))].is(polite, repair, asks, dont, verb, hedge) && w != "is"
	})
	if i < 0 {
		return ""
	}
	return ". " + strings.Join(words[i:], " ")
}

// withoutOptions drops the options of ping, but keeps what they say of the traffic.
func withoutOptions(arguments string, nodes []string) string {
	var kept []string
	for words := strings.Fields(arguments); len(words) > 0; words = words[1:] {
		word := words[0]
		switch _, isNode := findNode(word, nodes); {
		case isNode || len(word) < 2 || word[0] != '-' || word == "-4" || word == "-6":
			kept = append(kept, word)
		case word == "-I" && len(words) > 1:
			kept, words = append(kept, "from", words[1], "to"), words[1:]
		case strings.ContainsAny(word[len(word)-1:], "cwWistMm") && len(words) > 1:
			words = words[1:]
		}
	}
	return strings.Join(kept, " ")
}
