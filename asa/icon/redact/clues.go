package redact

import (
	"strings"
	"sync"
)

// Every rule of this package needs one of these, in any letter case. Looking
// for them is a hundred times cheaper than the rules, and most text has none.
const (
	anywhere = `pass pw secret psk cak key token cred phash login logon log-in :// community auth priv aead cookie bearer ` +
		`snmp md5 sha1 cmac hooks racadm com2sec sink createuser account gnmic mysql sqlplus jdbc ipmitool curl $ %^% eyj akia glpat- xox github_pat_ ghp_ gho_ ghu_ ghs_ ghr_ \u`
	atWordStart = `enc sk- x- ` + keyType
)

type clue struct {
	text      string
	wordStart bool
}

var cluesByFirstByte = sync.OnceValue(func() *[256][]clue {
	var table [256][]clue
	for list, wordStart := range map[string]bool{anywhere: false, atWordStart: true} {
		for text := range strings.FieldsSeq(list) {
			table[text[0]] = append(table[text[0]], clue{text, wordStart})
		}
	}
	for _, text := range []string{"log in", "logs in", "logged in", "sign in"} {
		table[text[0]] = append(table[text[0]], clue{text, true})
	}
	return &table
})

// suspect reports whether any rule could find something in text, or in the
// strings within it if it is JSON.
func suspect[T ~string | ~[]byte](text T) bool {
	clues := cluesByFirstByte()
	for i := range len(text) {
		switch b := lower(text[i]); b {
		case '@':
			if inAddress(text, i) {
				return true
			}
		case '+':
			if hasDigits(text, i+1, 1) {
				return true
			}
		case '=': // a WireGuard key in a column
			if hasPrefix(text, i, "=\t") || hasPrefix(text, i, `=\t`) {
				return true
			}
		case '-': // as in 555-0123
			if hasDigits(text, i-3, 3) && hasDigits(text, i+1, 4) {
				return true
			}
		default:
			for _, c := range clues[b] {
				if hasPrefix(text, i, c.text) && (!c.wordStart || i < 1 || !isLetter(text[i-1]) || i > 1 && text[i-2] == '\\') {
					return true
				}
			}
		}
	}
	return false
}

// inAddress reports whether the @ at i may be in a URL or an e-mail address, unlike that of agent@r1.
func inAddress[T ~string | ~[]byte](text T, i int) bool {
	for j := i - 1; j >= 0 && text[j] != '"' && text[j] != '@'; j-- {
		if text[j] == ':' {
			return true
		}
	}
	for i++; i < len(text) && (isLetter(text[i]) || hasDigits(text, i, 1) || text[i] == '-'); {
		i++
	}
	return i < len(text) && text[i] == '.'
}

func hasPrefix[T ~string | ~[]byte](text T, at int, prefix string) bool {
	for i := 1; i < len(prefix); i++ {
		if at+i >= len(text) || lower(text[at+i]) != prefix[i] {
			return false
		}
	}
	return true
}

func hasDigits[T ~string | ~[]byte](text T, at, n int) bool {
	for i := at; i < at+n; i++ {
		if i < 0 || i >= len(text) || text[i] < '0' || text[i] > '9' {
			return false
		}
	}
	return true
}

func isLetter(b byte) bool { return 'a' <= lower(b) && lower(b) <= 'z' }

func lower(b byte) byte {
	if 'A' <= b && b <= 'Z' {
		return b + 'a' - 'A'
	}
	return b
}
