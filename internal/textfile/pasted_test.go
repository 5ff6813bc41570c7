package textfile_test

import (
	"strings"
	"testing"

	"github.com/tendril/tendril/internal/textfile"
)

func TestWhatPastingAddsIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"```yaml\na: 1\n```\n":   "Markdown fence",
		"a: 1\nb:\u00a02\n":      "f:2: a no-break space",
		"a:\n\u00a0\u00a0b: 2\n": "f:2: a no-break space",
	} {
		if _, err := textfile.JSON("f", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
	if _, err := textfile.JSON("f", []byte("a: 5\u00a0km\n")); err != nil {
		t.Error(err)
	}
}
