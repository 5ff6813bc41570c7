package redact

import (
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

// Each seed is found by another rule.
func FuzzNoRuleFindsAnythingWithoutAClue(f *testing.F) {
	for _, text := range []string{
		"PassWord x1", "admin_pw=x1", "secret x1", "psk x1", "cak x1", "key x1", "token x1", "credential: x1", "community x1 ro", "auth sha x1", "priv aes x1",
		"\nenc aes x1", "aead aes x1", "Cookie: x1", "bearer 0123456789abcdefg", "snmp-server host h x1", "neighbor n md5 x1", "com2sec a b x1", "trap2sink h x1",
		"createUser u SHA x1", "gnmic -p x1", "mysql -p x1", "ipmitool -P x1", "curl -u a:x1", "$6$abcdefg", "%^%#x1%^%#", "eyJabcdefg.abcdefg.a",
		"AKIAABCDEFGHIJKLMNOP", "\nsk-0123456789abcdefghijk", "glpat-0123456789abcdefghijk", "xoxb-0123456789abcdefghijk", "ghs_0123456789abcdefghijk",
		"github_pat_0123456789abcdefghijk", "ftp://a:x1@h", "a@b-c.example", "+44 20 7946 0000", "(202) 555-0100",
		"log in with Ab!def", "logon Ab!def", "creds Ab!def", "phash: x1", "X-a: aB3dE6gH9jK2mN5p", "a://b/aB3dE6gH9jK2mN5p", "sqlplus a/b@c", "jdbc:a:b:c/d@e",
		"create account user u x1", "racadm -p x1", "1 SHA1 01234567", "1 AES128CMAC 01234567", "hooks.slack.com/services/T/B/x1",
		strings.Repeat(strings.Repeat("A", 43)+"=\t", 2) + "1\t",
	} {
		if !slices.ContainsFunc(find(text, 0), func(s span) bool { return s.start < s.end }) {
			f.Errorf("no rule finds anything in %q", text)
		}
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		found := slices.ContainsFunc(find(text, 0), func(s span) bool { return s.start < s.end })
		quoted, _ := jsontext.AppendQuote(nil, text)
		if found && (!suspect(text) || !suspect(quoted)) {
			t.Errorf("%q is passed over", text)
		}
	})
}
