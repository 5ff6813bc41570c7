package redact

import (
	"strings"
	"unicode"

	"github.com/tendril/tendril/internal/words"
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

const (
	// openKeys are the kinds of key and token that are no secret.
	openKeys = " public pub host ssh primary foreign sort cache routing object idempotency trusted lacp admin oper actor partner " +
		"gre tunnel i o page next continuation progress fencing max first per no "
	// notPasses end as SSHPASS and authpass do.
	notPasses = " bypass compass encompass surpass trespass overpass underpass lowpass highpass bandpass multipass askpass "
	// forms may end a secret's name: password-hash.
	forms = " hash hashed string value data text phrase encrypted plain plaintext cleartext hex ascii base64 b64 md5 material "
)

func hintOf(name string) hint {
	if len(name) > 80 || !suspect(name) {
		return harmless
	}
	parts := split(name)
	formed := false
	for len(parts) > 1 && words.Among(parts[len(parts)-1], forms) {
		parts, formed = parts[:len(parts)-1], true
	}
	if len(parts) == 0 {
		return harmless
	}
	last, before := strings.TrimRight(parts[len(parts)-1], digits), ""
	if len(parts) > 1 {
		before = parts[len(parts)-2]
	}
	for _, ending := range []string{"password", "passwd", "passphrase", "secret", "psk", "apikey", "authkey"} {
		if strings.HasSuffix(strings.TrimSuffix(last, "s"), ending) {
			return secret
		}
	}
	switch {
	case words.Among(last, " cak pwd passcode phash pwhash keystring privkey privatekey presharedkey secretkey authtoken rocommunity rwcommunity "),
		len(last) > len("pass") && strings.HasSuffix(last, "pass") && !words.Among(last, notPasses),
		words.Among(last, " keys tokens ") && words.Among(before, " api access auth secret private shared "),
		words.Among(last, " pass pw ") && before != "", last == "word" && before == "pass":
		return secret
	case words.Among(last, " key token pass credential credentials creds "):
		switch {
		case words.Among(before, openKeys):
			return harmless
		case before == "" && !formed:
			return maybeSecret
		}
		return secret
	case last == "community" && (formed || words.Among(before, " snmp ro rw read write trap ")):
		return secret
	case last == "community" && before == "", last == "name" && before == "community":
		return community
	case words.Among(last, " auth authentication priv privacy enc aead ") && before == "", last == "mode" && words.Among(before, " authentication privacy "),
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
	if value == "" || !suspect(name) || words.Among(value, " true false null ") {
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
	case authentication: // a name of a method, or else credentials in base64
		return isRandom(value)
	}
	return words.Among(strings.ToLower(name), " authorization proxy-authorization cookie set-cookie ") && !words.Among(value, " read-only read-write ")
}

// keyType is the member that every JSON Web Key has (RFC 7517 §4.1).
const keyType = "kty"

// privateInWebKey reports whether a member of a JSON Web Key is one of those
// that hold its secret (RFC 7518 §6). Their names say nothing by themselves.
func privateInWebKey(name string) bool { return words.Among(name, " d p q dp dq qi r t k ") }

const digits = "0123456789"

func isNumber(word string) bool { return word != "" && strings.Trim(word, digits) == "" }
