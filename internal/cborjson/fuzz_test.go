package cborjson_test

import (
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/internal/cborjson"
)

func FuzzFromJSON(f *testing.F) {
	f.Add(`{"a": [1, -2, 1.5e300, 18446744073709551616, null, true, "\u00e9"], "b": {}}`)
	f.Fuzz(func(t *testing.T, text string) {
		item, err := cborjson.FromJSON([]byte(text))
		if err != nil {
			return
		}
		if _, err := cborjson.ToJSON(item); err != nil || !jsontext.Value(text).IsValid() {
			t.Errorf("%q became %x: %v", text, item, err)
		}
	})
}
