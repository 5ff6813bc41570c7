package redact

import (
	"regexp"
	"strings"
	"sync"

	"github.com/tendril/tendril/internal/words"
)

type patternSet struct {
	quoted, element, assignment, member, pair, word, bgpCommunity, modifier, email     *regexp.Regexp
	reversed, siblings, parent, item, kubernetes, technical, algorithm, request, token *regexp.Regexp
	// forms are secrets wherever they stand. The first group of each is hidden.
	forms []form
}

// A form is sought only in text that has one of the bytes of its clue.
type form struct {
	clue string
	*regexp.Regexp
}

const wireGuardKey = `[A-Za-z\d+/]{43}=`

var patterns = sync.OnceValue(func() *patternSet {
	re := regexp.MustCompile
	return &patternSet{
		quoted:       re(`\B"(?:[^"\\\n]|\\.)*"|\B'[^'\n]*'\B`),
		element:      re(`<([\w.:-]+)(?:\s[^<>]*)?>\s*(?:<!\[CDATA\[((?s:.*?))\]\]>|([^<]*[^<\s]))\s*</`),
		assignment:   re(`([A-Za-z][\w.-]*)["']?[ \t]*(?:=>|[:=])[ \t]*`),
		member:       re(`(?:^|[\s{,])["']?(\w+)["']?\s*:\s*["']?([\w+/-]{8,}=*)`),
		pair:         re(`(?:\b(?:[Nn]ame|[Pp]ath)|[Kk]ey)["']?[ \t]*[:=][ \t]*["']?([^\s"',]+)["']?[\s,]+["']?(\w*[Vv]al(?:ue)?)["']?[ \t]*[:=][ \t]*`),
		word:         re(`"[^"]*"|'[^']*'\B|\S+`),
		bgpCommunity: re(`^(?i:\(?\d+[:,]\d+|(?:target|origin|large|rt|soo):|no[-_](?:export|advertise|peer)|local-as|internet$|blackhole$|graceful-shutdown|none$)`),
		modifier: re(`^(?:(?:hmac|cmac|keyed|ietf)-\S+|(?:md5|sha|aes|3?des|usm)[-\d]*(?:-?(?:cbc|cfb|gcm|cmac)[-\d]*)?|\w+\(\w+[(),]\S*|` +
			`(?:ir)?reversible-cipher|cipher|simple|plain|plain-?text|clear|clear-?text|text|(?:un)?encrypted|enc|hash2?|hashed|hidden|scrypt|bcrypt|pbkdf2|yescrypt|` +
			`ascii|ascii-text|hex|hexadecimal|type|value|level|local|remote|key|key-id|string|read|write|set-key)$`),
		reversed:   re(`[Vv]al(?:ue)?["']?[ \t]*[:=][ \t]*["']([^"'\n]+)["'][ \t,]+["']?(?:[Nn]ame|[Kk]ey)["']?[ \t]*[:=][ \t]*["']([^\s"']+)`),
		siblings:   re(`<(?:name|key)>([\w.-]+)</(?:name|key)>\s*<(?:value|string)>([^<]+)</`),
		parent:     re(`<([\w.:-]+)(?:\s[^<>]*)?>`),
		item:       re(`(?m)^[ \t]*- +["']?([^\s"':]+)["']?[ \t]*\r?$`),
		kubernetes: re(`\bkind"?: *"?Secret\b`),
		// Interfaces, Tendril's own ids, digests, UUIDs, and quantities.
		technical: re(`^(?:(?i:[a-z-]*(?:eth|ethernet|gige|channel|loopback|vlan|vlanif|tunnel|trunk|serial|bundle-ether|management|mgmt|bond|bridge|wlan|dialer|port)-?\d+)|` +
			`(?:task|conf|intent|order|feedback|change|step|check)-[a-z\d]+|[\da-f]{40}|[\da-f]{64}|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|[\d-]+[a-zA-Z-]{1,7}|(?:\d+[wdhms]+)+)$`),
		algorithm: re(`^(?:hmac|cmac)?-?(?:md5|sha|aes|3?des)[-\d]*(?:(?:cbc|cfb|gcm)[-\d]*)?$`),
		request:   re(`\b([Xx]-[\w-]+):[ \t]*(\S+)|://[^\s/?"'<>]*([^\s"'<>]*)`),
		token:     re(`[\w%+-]+`),
		email:     re(`([\w.+%-]+)@(?:[A-Za-z\d-]+\.)+([A-Za-z]{2,})\b`),
		forms: []form{
			{"-", re(`-----BEGIN [A-Z\d ]*(?:PRIVATE KEY|Static key)[\w ]*-----\s*((?s:.*?))\s*(?:-----END|\z)`)},
			{"@", re(`://[^\s/:@]*:([^\s/"]+)@`)},
			{"@", re(`(?:jdbc:\w+:\w+:|sqlplus +)\w+/([^\s@]+)@`)},
			{":", re(`(?i)\b(?:authorization:[ \t]*(?:(?:bearer|basic|token|negotiate)[ \t]+)?|cookie:[ \t]*)([^\r\n"']+)`)},
			{"Bb", re(`\b[Bb]earer[ \t]+([\w.~+/-]{16,}=*)`)},
			{"$", re(`(\$(?:\d{1,2}[a-z]?|y|sha\d+|aes\d*|apr1|argon2\w+|pbkdf2[\w-]*)\$[^\s"'<;]{4,})`)},
			// In `wg show dump`, an interface's first key is its private one, and a peer's second its shared one.
			{"\t", re(`(` + wireGuardKey + `)\t` + wireGuardKey + `\t\d+\t`)},
			{"\t", re(wireGuardKey + `\t(` + wireGuardKey + `)\t(?:\S+:\d+|\(none\))`)},
			{"(", re(`[Aa]uth=?\(["'][^"'\n]*["'], ?["']([^"'\n]+)["']\)`)},
			{"|", re(`echo ["']?[\w.-]+:([^\s"']+)["']? *\| *(?:sudo )?chpasswd`)},
			{"MS", re(`(?m)^\d+[ \t]+(?:MD5|SHA1|AES128CMAC)[ \t]+(\S{8,})`)}, // ntp.keys, chrony.keys
			{"/", re(`(?:hooks\.slack\.com/services/\w+/\w+|discord\.com/api/webhooks/\d+)/([\w-]+)`)},
			{"%", re(`(%\^%#\S+%\^%#)`)},
			{"J", re(`\b(eyJ[\w-]{6,}\.[\w-]{6,}\.[\w-]*)`)},
			{"-_K", re(`\b((?:sk-|gh[pousr]_|github_pat_|glpat-|xox[abps]-)[\w-]{20,}|AKIA[A-Z\d]{16})`)},
			{"+", re(`(?:^|[\s(:,="'>])(\+[1-9](?:[ ()-]{0,2}\d){8,14})\b`)},
			{"(-", re(`(?:^|[\s:,="'>])((?:\(\d{3}\) ?|\d{3}-)\d{3}-\d{4})\b`)},
		},
	}
})

// byForm finds what gives itself away: keys, hashes, tokens, and ways to reach a person.
func byForm(text string) (spans []span) {
	for _, f := range patterns().forms {
		if !strings.ContainsAny(text, f.clue) {
			continue
		}
		for _, m := range f.FindAllStringSubmatchIndex(text, -1) {
			spans = append(spans, span{m[2], m[3]})
		}
	}
	if !strings.Contains(text, "@") {
		return spans
	}
	for _, m := range patterns().email.FindAllStringSubmatchIndex(text, -1) {
		// YANG revisions, systemd units and SSH algorithms only look like addresses.
		if !words.Among(text[m[4]:m[5]], " yang service socket ") && !strings.HasSuffix(text[:m[1]], "@openssh.com") {
			spans = append(spans, span{m[2], m[3]})
		}
	}
	return spans
}

// inElements finds the secrets of XML.
func inElements(text string) (spans []span) {
	if !strings.Contains(text, "</") {
		return nil
	}
	sections := elementSections(text)
	for _, m := range patterns().element.FindAllStringSubmatchIndex(text, -1) {
		value := span{max(m[4], m[6]), max(m[5], m[7])}
		for len(sections) > 0 && sections[0].end <= m[0] {
			sections = sections[1:]
		}
		name, content := lastNode(text[m[2]:m[3]]), text[value.start:value.end]
		if holdsSecret(name, content) || len(sections) > 0 && sections[0].start <= m[0] && secretInSection(name, content) {
			spans = append(spans, value)
		}
	}
	return spans
}

// inAssignments finds the secrets of JSON, YAML, INI files, environments and URLs.
func inAssignments(text string) (spans []span) {
	if !strings.ContainsAny(text, ":=") {
		return nil
	}
	done, within, kubernetes := 0, span{}, isKubernetesSecret(text)
	for _, m := range patterns().assignment.FindAllStringSubmatchIndex(text, -1) {
		name := text[m[2]:m[3]]
		// A header's scheme is worth keeping, and byForm has the rest.
		isHeader := text[m[3]] == ':' && strings.HasSuffix(strings.ToLower(name), "authorization")
		inSection := m[0] < within.end
		if m[0] >= done && !inSection && opensSection(name, kubernetes) {
			within = section(text, m[0], m[1])
			spans = append(spans, items(text, within)...)
		}
		if m[0] < done || isHeader || !inSection && hintOf(name) == harmless && !holdsSecret(name, "?") {
			continue
		}
		value := assigned(text, m[0], m[1])
		if content := text[value.start:value.end]; holdsSecret(name, content) || inSection && secretInSection(name, content) {
			spans = append(spans, value)
		}
		done = value.end
	}
	return spans
}

// inWebKeys finds the private members of JSON Web Keys, also as YAML or Python write them.
func inWebKeys(text string) (spans []span) {
	if !strings.Contains(text, keyType) {
		return nil
	}
	for _, m := range patterns().member.FindAllStringSubmatchIndex(text, -1) {
		if privateInWebKey(text[m[2]:m[3]]) {
			spans = append(spans, span{m[4], m[5]})
		}
	}
	return spans
}

// assigned returns the value that starts at text[at], whose name starts at text[name].
func assigned(text string, name, at int) span {
	until := func(from int, stops string) span {
		if n := strings.IndexAny(text[from:], stops); n >= 0 {
			return span{from, from + n}
		}
		return span{from, len(text)}
	}
	lead := strings.TrimRight(text[:name], " \t-\ufeff")
	startsLine := lead == "" || strings.HasSuffix(lead, "\n")
	switch rest := text[at:]; {
	case strings.HasPrefix(rest, "{") && strings.HasSuffix(lead, ";"): // in a connection string
		return until(at+1, "}\r\n")
	case rest == "" || rest[0] == '{':
		return span{at, at}
	case rest[0] == '"' || rest[0] == '\'':
		return until(at+1, rest[:1]+"\r\n")
	case strings.HasPrefix(rest, Mask):
		return span{at, until(at+len(Mask), " \t\r\n\"&,}").end}
	case rest[0] == '[':
		return until(at+1, "]")
	case startsLine && text[at-1] == ' ':
		line := until(at, "\r\n")
		if words.Among(text[at:line.end], " | |- |+ > >- >+ ") {
			return block(text, line.end, name-len(lead))
		}
		return line
	case strings.HasSuffix(lead, "?") || strings.HasSuffix(lead, "&"):
		return until(at, " \t\r\n\"'&")
	case strings.HasSuffix(lead, `"`):
		return until(at, " \t\r\n\",}")
	}
	return until(at, " \t\r\n")
}

// block returns the lines after text[at] that are indented by more than indent, as in YAML.
func block(text string, at, indent int) span {
	s := span{at, at}
	for line := range strings.Lines(text[at:]) {
		if content := strings.TrimSpace(line); content != "" {
			depth := strings.Index(line, content)
			if depth <= indent {
				break
			}
			if s.start == s.end {
				s.start = at + depth
			}
			s.end = at + depth + len(content)
		}
		at += len(line)
	}
	return s
}
