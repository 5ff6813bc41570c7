package redact

import (
	"strings"
	"unicode"
)

// A hint is what a keyword, or the name of a field, says about its value.
type hint int

const (
	harmless       hint = iota
	secret              // password, shared-secret, apiKey
	maybeSecret         // key and token, which also name things and occur in prose
	community           // a secret in SNMP, a label in BGP
	authentication      // a secret follows only after an algorithm: "auth sha X"
)

// among reports whether word is in a list that has a space around each entry.
func among(word, list string) bool { return word != "" && strings.Contains(list, " "+word+" ") }

const (
	// openKeys are the kinds of key and token that are no secret.
	openKeys = " public pub host ssh primary foreign sort cache routing object idempotency trusted lacp admin oper actor partner " +
		"gre tunnel i o page next continuation progress fencing max first per no "
	// forms may end a secret's name: password-hash.
	forms = " hash hashed string value data text phrase encrypted plain plaintext cleartext hex ascii base64 b64 md5 "
)

func hintOf(name string) hint {
	if len(name) > 80 || !suspect(name) {
		return harmless
	}
	parts := split(name)
	formed := false
	for len(parts) > 1 && among(parts[len(parts)-1], forms) {
		parts, formed = parts[:len(parts)-1], true
	}
	if len(parts) == 0 {
		return harmless
	}
	last, before := strings.TrimRight(parts[len(parts)-1], "0123456789"), ""
	if len(parts) > 1 {
		before = parts[len(parts)-2]
	}
	for _, ending := range []string{"password", "passwd", "passphrase", "secret", "psk"} {
		if strings.HasSuffix(last, ending) {
			return secret
		}
	}
	switch {
	case among(last, " cak pwd passcode passwords secrets keystring apikey authkey privkey privatekey presharedkey secretkey authpass privpass authtoken rocommunity rwcommunity "),
		among(last, " pass pw ") && before != "", last == "word" && before == "pass":
		return secret
	case among(last, " key token pass credential credentials "):
		switch {
		case among(before, openKeys):
			return harmless
		case before == "" && !formed:
			return maybeSecret
		}
		return secret
	case last == "community" && (formed || among(before, " snmp ro rw read write trap ")):
		return secret
	case last == "community" && before == "", last == "name" && before == "community":
		return community
	case among(last, " auth authentication priv privacy enc aead ") && before == "", last == "mode" && among(before, " authentication privacy "),
		last == "trunc" && before == "auth":
		return authentication
	}
	return harmless
}

// split returns the words of a name such as sharedSecret or API_KEY, in lower case.
func split(name string) []string {
	var spaced strings.Builder
	previous := ' '
	for _, r := range name {
		if unicode.IsUpper(r) && unicode.IsLower(previous) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(unicode.ToLower(r))
		previous = r
	}
	return strings.FieldsFunc(spaced.String(), func(r rune) bool { return strings.ContainsRune(" -_.:", r) })
}

// holdsSecret reports whether the value of a named field is to be hidden.
func holdsSecret(name, value string) bool {
	if value == "" || !suspect(name) || among(value, " true false null ") {
		return false
	}
	switch hintOf(name) {
	case secret:
		return true
	case maybeSecret:
		isPath := strings.Contains(value, "/") && strings.ContainsAny(value, ".:")
		return !isPath && (!isNumber(value) || len(value) > 5)
	case community:
		return !patterns().bgpCommunity.MatchString(value)
	}
	return among(strings.ToLower(name), " authorization proxy-authorization cookie set-cookie ") && !among(value, " read-only read-write ")
}

func isNumber(word string) bool { return word != "" && strings.Trim(word, "0123456789") == "" }
