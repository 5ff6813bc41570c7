package redact_test

import (
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/asa/icon/redact"
)

func TestReferencesStayAndAPathNamesItsValue(t *testing.T) {
	const reference = "[REDACTED:mfrggzdfmztwq2lk]"
	for in, want := range map[string]string{
		`"password 7 madeUp1 secret ` + reference + `"`:            `"password 7 [REDACTED] secret ` + reference + `"`,
		`{"password":"` + reference + `tail"}`:                     `{"password":"` + reference + `[REDACTED]"}`,
		`[{"value":"madeUp2","path":"/m:a/b[n='x']/key-string"}]`:  `[{"value":"[REDACTED]","path":"/m:a/b[n='x']/key-string"}]`,
		`{"path":"/m:a/password[n='x']/description","value":"up"}`: `{"path":"/m:a/password[n='x']/description","value":"up"}`,
		`"<banner>key-string madeUp3&#xA;ip mtu 9000</banner>"`:    `"<banner>key-string [REDACTED]&#xA;ip mtu 9000</banner>"`,
	} {
		if got := string(redact.JSON(jsontext.Value(in))); got != want {
			t.Errorf("%s gives %s", in, got)
		}
	}
}
