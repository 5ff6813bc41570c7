package a2u_test

import (
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/a2u"
)

func FuzzParseSubmit(f *testing.F) {
	f.Add(`{"intent": {"mode": "natural-language", "natural-language": {"text": "show routes"}}, "request-id": "1"}`)
	f.Add(`{"ietf-nma-a2u:input": {"intent": {"mode": "structured", "timestamp": "2027-01-02T12:00:00Z",
		"structured": {"type": "QUERY", "constraints": {"node": "r1"}, "priority": 3}}, "tendril-a2u:wait-seconds": 5}}`)
	f.Fuzz(func(t *testing.T, text string) {
		in, err := a2u.ParseSubmit([]byte(text))
		if err != nil {
			return
		}
		written, err := json.Marshal(in)
		if err == nil {
			_, err = a2u.ParseSubmit(written)
		}
		if err != nil {
			t.Errorf("%s is not read back: %v", written, err)
		}
	})
}
