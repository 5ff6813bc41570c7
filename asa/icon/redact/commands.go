package redact

import (
	"strings"

	"github.com/tendril/tendril/internal/words"
)

// A word is one word of a line, or one quoted passage.
type word struct {
	span          // without its quotes, or the semicolon that ends a statement
	text   string // in lower case, without the punctuation of prose
	raw    string
	quoted bool
}

// bare returns the word's text and place without the punctuation of prose.
func (w word) bare() (string, span) {
	if w.quoted {
		return w.raw[1 : len(w.raw)-1], w.span
	}
	rest := strings.TrimLeft(w.raw, "(`\"'")
	text, start := strings.TrimRight(rest, ")`\"',.;"), w.start+len(w.raw)-len(rest)
	return text, span{start, start + len(text)}
}

// A line is one command, one statement of a configuration, or prose.
type line struct {
	words []word
	snmp  bool // it, or the section that it is in, is about SNMP
	// shared is set where even a number after "key" is a secret, and plain where
	// one follows "authentication" with no algorithm.
	shared, plain bool
	articles      int // a command has hardly any
}

// notSecrets follow a keyword in prose, or in a command that sets no secret.
const notSecrets = " a an the and or but not no of on in at to for from with without by as that which it its this if so " +
	"has have had does did do can cannot could will would should must may be been are were still now also " +
	"mismatch mismatches mismatched failed fails failure error errors expired expires expiry required missing invalid incorrect wrong " +
	"changed change changes reset rejected accepted denied correct configured set unset empty unknown differs matches match used needed " +
	"authentication encryption policy recovery prompt length min-length minimum-length strength-check complexity aging history rotation rollover " +
	"chain key-chain keychain id exchange generate zeroize pair size lifetime bucket ring address hostname point follows file add print none disable enable { } | "

// inCommands finds the secrets of command lines, configurations and prose.
func inCommands(text string) (spans []span) {
	at, inSNMP, sectionIndent := 0, false, 0
	for raw := range strings.Lines(text) {
		l := readLine(raw, at)
		at += len(raw)
		if len(l.words) == 0 {
			continue
		}
		if indent := len(raw) - len(strings.TrimLeft(raw, " \t")); !inSNMP || indent <= sectionIndent {
			inSNMP, sectionIndent = l.snmp, indent
		}
		l.snmp = l.snmp || inSNMP
		program, before := "", len(spans)
		for i, w := range l.words {
			if name := w.text[strings.LastIndexByte(w.text, '/')+1:]; secretFlags(name) != "" {
				program = name
			}
			spans = append(spans, l.afterKeyword(i), l.byPosition(i), l.afterFlag(i, program))
			for len(spans) > 0 && spans[len(spans)-1] == (span{}) {
				spans = spans[:len(spans)-1]
			}
		}
		spans = append(spans, l.byLook(len(spans) > before)...)
	}
	return spans
}

func readLine(text string, at int) (l line) {
	for _, m := range patterns().word.FindAllStringIndex(text, -1) {
		w := word{span: span{at + m[0], at + m[1]}, raw: text[m[0]:m[1]]}
		if n := len(w.raw); n > 1 && (w.raw[0] == '"' || w.raw[0] == '\'') && w.raw[n-1] == w.raw[0] {
			w.start, w.end, w.quoted = w.start+1, w.end-1, true
		} else if strings.HasSuffix(w.raw, ";") {
			w.end--
		}
		w.text = strings.ToLower(strings.Trim(w.raw, "\"'`,.;?\ufeff"))
		l.snmp = l.snmp || strings.Contains(w.text, "snmp")
		l.shared = l.shared || strings.Contains(w.text, "tacacs") || strings.Contains(w.text, "radius") || w.text == "isakmp"
		l.plain = l.plain || words.Among(w.text, " standby vrrp glbp hsrp nhrp ")
		if words.Among(w.text, " the a an this that ") {
			l.articles++
		}
		l.words = append(l.words, w)
	}
	return l
}

// word returns the line's word i, or an empty one.
func (l line) word(i int) word {
	if i < 0 || i >= len(l.words) {
		return word{}
	}
	return l.words[i]
}

// afterKeyword returns the secret that word i announces, if any.
func (l line) afterKeyword(i int) span {
	name := strings.TrimLeft(l.words[i].raw, "(`'\ufeff")
	if i == len(l.words)-1 || l.words[i].quoted || strings.ContainsAny(name, `:=/<>"`) || secretFlags(name) != "" {
		return span{}
	}
	h := hintOf(name)
	if h == harmless {
		return span{}
	}
	at, qualified, stated := l.valueAfter(i)
	value := l.word(at)
	ordinary := !value.quoted && strings.Trim(value.text, "abcdefghijklmnopqrstuvwxyz") == ""
	switch {
	case value.text == "", !value.quoted && (words.Among(value.text, notSecrets) || strings.ContainsAny(value.raw[:1], "=:") && len(value.raw) <= 2):
		return span{}
	case h == secret:
		if isNumber(value.text) && len(value.text) <= 2 && strings.HasSuffix(l.words[i].text, "key") {
			return span{} // a key's number
		}
		if ordinary && i == 0 && (name == "password" || strings.HasSuffix(name, "passphrase")) {
			value.end = l.words[len(l.words)-1].end // a phrase runs to the end of its line
		}
	case h == community:
		if !l.isSNMPCommunity(i, at) {
			return span{}
		}
	case hintOf(value.raw) != harmless && at < len(l.words)-1:
		return span{} // that word is looked at in its turn
	case h == authentication:
		if !qualified && !l.plain || isNumber(value.text) && len(value.text) <= 3 {
			return span{}
		}
	case isNumber(value.text) && !l.shared && !qualified,
		ordinary && (stated || l.articles > 1 || words.Among(l.word(i-1).text, " the a an this that each one its ")) && !l.shared,
		words.Among(l.word(i-1).text, " public host ssh "):
		return span{}
	}
	return value.span
}

// isSNMPCommunity reports whether the word "community" at i makes the one at value a secret.
func (l line) isSNMPCommunity(i, value int) bool {
	text := l.word(value).text
	if l.words[0].text == "/snmp" || strings.Contains(text, ":") && patterns().bgpCommunity.MatchString(text) {
		return false // RouterOS, which byPosition reads, or BGP
	}
	return l.snmp || words.Among(l.word(value+1).text, " ro rw authorization ") || words.Among(l.word(i+1).text, " string string: name: ")
}

// maxQualifiers is how many words may stand between a keyword and its value.
const maxQualifiers = 8

// valueAfter steps over what stands between the keyword at i and its value: an
// algorithm or encoding (qualified), a number, or the "is" of prose (stated).
func (l line) valueAfter(i int) (at int, qualified, stated bool) {
	at = i + 1
	if words.Among(l.word(at).text, " for of on ") { // the password for admin on r2 is X
		for j := at + 2; j <= at+maxQualifiers; j++ {
			if words.Among(l.word(j).text, " is was to ") {
				return j + 1, false, true
			}
		}
	}
	for ; at <= i+maxQualifiers && at < len(l.words) && (!l.words[at].quoted || isCipher(l.words[at].text)); at++ {
		text, more := l.words[at].text, at < len(l.words)-1
		switch {
		case words.Among(text, " is was is: now -- name: string: (hex): "), text == "to" && at == len(l.words)-2,
			text == "to" && l.word(i-1).text == "the" && (l.words[i].text != "key" || words.Among(l.word(i-2).text, changing)):
			stated = true
		case patterns().modifier.MatchString(text):
			qualified = true
		case more && isNumber(text) && (len(text) <= 2 || words.Among(text, " 128 192 256 ") || patterns().modifier.MatchString(l.word(at+1).text)):
		default:
			return at, qualified, stated
		}
	}
	return at, qualified, stated
}

// isCipher reports whether a quoted word is one of the kernel's, as in: enc 'cbc(aes)' KEY.
func isCipher(text string) bool {
	return strings.Contains(text, "(aes)") || strings.HasPrefix(text, "hmac(")
}

// byPosition returns the secret of a command that starts at word i and gives it no keyword.
func (l line) byPosition(i int) span {
	switch first := l.words[i].text; {
	case first == "snmp-server" && l.word(i+1).text == "host":
		for at := i + 3; at <= i+3+maxQualifiers; at++ {
			switch text := l.word(at).text; {
			case words.Among(text, " vrf use-vrf filter-vrf udp-port source-interface "):
				at++
			case text == "3": // a user's name follows
				return span{}
			case !words.Among(text, " traps informs trap inform version 1 2c community clear encrypted "):
				return l.word(at).span
			}
		}
	case first == "md5" && l.word(i-2).text == "neighbor", first == "trap-group" && l.snmp:
		return l.word(i + 1).span
	case strings.HasPrefix(first, "name=") && l.words[0].text == "/snmp" && l.word(1).text == "community":
		return span{l.words[i].start + len("name="), l.words[i].end}
	case first == "create" && l.word(i+1).text == "account" && words.Among(l.word(i+2).text, " admin user "): // ExtremeXOS
		at, _, _ := l.valueAfter(i + 3)
		return l.word(at).span
	case words.Among(first, " com2sec com2sec6 "):
		return l.word(i + 3).span
	case words.Among(first, " trapsink trap2sink informsink "), first == "securityname" && l.snmp && l.word(i+1).text == "cipher":
		return l.word(i + 2).span
	case l.words[0].text == "createuser" && i > 1 && patterns().modifier.MatchString(first):
		return l.word(i + 1).span
	}
	return span{}
}

// secretFlags returns the short flags with which a program takes a secret.
func secretFlags(program string) string {
	switch program {
	case "snmpwalk", "snmpbulkwalk", "snmpget", "snmpgetnext", "snmpbulkget", "snmpset", "snmptable", "snmptrap", "snmpinform", "snmpstatus":
		return " -c -A -X "
	case "sshpass", "gnmic", "mysql", "racadm":
		return " -p "
	case "ipmitool":
		return " -P "
	case "curl":
		return " -u -U "
	case "ssh", "ping": // they end the flags of a program before them
		return " "
	}
	return ""
}

// afterFlag returns the secret that word i gives to a program, if it is such a flag.
func (l line) afterFlag(i int, program string) span {
	flag, value := l.words[i].raw, l.word(i+1)
	if program == "curl" && flag == "--user" {
		flag = "-u"
	}
	if len(flag) < 2 || !words.Among(flag[:2], secretFlags(program)) {
		return span{}
	}
	if len(flag) > 2 {
		return span{l.words[i].start + 2, l.words[i].end}
	}
	if user, _, ok := strings.Cut(strings.TrimLeft(value.raw, `"'`), ":"); ok && program == "curl" {
		value.start = min(value.start+len(user)+1, value.end)
	}
	return value.span
}
