package cborjson_test

import (
	"bytes"
	"encoding/hex"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/internal/cborjson"
)

var bothWays = map[string]string{
	`{"z":1,"a":[true,false,null]}`: "a2617a01616183f5f4f6",
	`18446744073709551615`:          "1bffffffffffffffff",
	`-18446744073709551616`:         "3bffffffffffffffff",
	`18446744073709551616`:          "c249010000000000000000",
	`2.5`:                           "fb4004000000000000",
	`1.0`:                           "fb3ff0000000000000",
	`{"hex":"00ff"}`:                "4200ff",
	`{"hex":"no"}`:                  "a163686578626e6f",
	`"é\"\n\u001b\u009b"`:           "67c3a9220a1bc29b",
}

func TestConversion(t *testing.T) {
	toJSON := map[string]string{
		"c101": `{"tag":1,"value":1}`, "f97e00": `{"diagnostic":"NaN"}`, "f7": `{"diagnostic":"undefined"}`,
		"a10102": `{"1":2}`, "9f7f61616162ffff": `["ab"]`,
	}
	for text, digits := range bothWays {
		toJSON[digits] = text
		if item, err := cborjson.FromJSON([]byte(text + "\r\n")); err != nil || hex.EncodeToString(item) != digits {
			t.Errorf("%s became %x, %v; want %s", text, item, err, digits)
		}
	}
	for digits, text := range toJSON {
		item, _ := hex.DecodeString(digits)
		if got, err := cborjson.ToJSON(item); err != nil || string(got) != text {
			t.Errorf("%s became %s, %v; want %s", digits, got, err, text)
		}
	}
}

func TestBadJSON(t *testing.T) {
	for _, text := range []string{"", "hello", "1 2", "[1,", `{"a":1,"a":2}`, "1e999", strings.Repeat("[", 100) + strings.Repeat("]", 100)} {
		if item, err := cborjson.FromJSON([]byte(text)); err == nil {
			t.Errorf("%.20q became %x", text, item)
		}
	}
}

func FuzzToJSON(f *testing.F) {
	for _, digits := range bothWays {
		item, _ := hex.DecodeString(digits)
		f.Add(item)
	}
	f.Fuzz(func(t *testing.T, item []byte) {
		text, err := cborjson.ToJSON(item)
		if err == nil && (!text.IsValid(jsontext.AllowDuplicateNames(true)) || bytes.ContainsAny(text, "\n\x1b")) {
			t.Errorf("%x became %q", item, text)
		}
	})
}
