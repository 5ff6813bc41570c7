package textfile_test

import (
	"bytes"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/tendril/tendril/internal/textfile"
)

func FuzzYAML(f *testing.F) {
	f.Add("name: &n r1\nwait: 5s\nparts:\n  - {name: *n, sizes: {a: 1}}\n  - <<: {name: x}\n")
	f.Add(`{"name": "r1", "prats": []}`)
	type part struct {
		Name  string         `yaml:"name"`
		Wait  time.Duration  `yaml:"wait"`
		Sizes map[string]int `yaml:"sizes"`
		Parts []*part        `yaml:"parts"`
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, asYAML := textfile.DecodeYAML("the.yaml", []byte(text), new(part))
		_, asJSON := textfile.JSON("the.yaml", []byte(text))
		for _, err := range []error{asYAML, asJSON} {
			if err != nil && !strings.Contains(err.Error(), "the.yaml") {
				t.Errorf("%q does not name the file", err)
			}
		}
	})
}

func FuzzRead(f *testing.F) {
	f.Add([]byte("\xef\xbb\xbfa: 1\r\n"))
	f.Add([]byte("\xff\xfea\x00\r\x00\n\x00"))
	f.Fuzz(func(t *testing.T, saved []byte) {
		if text, err := textfile.Read(bytes.NewReader(saved), 1<<10); err == nil && !utf8.Valid(text) {
			t.Errorf("%q is not UTF-8", text)
		}
	})
}
