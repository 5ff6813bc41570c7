package textfile_test

import (
	"strings"
	"testing"
	"time"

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
