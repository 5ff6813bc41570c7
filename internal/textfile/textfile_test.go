package textfile_test

import (
	"strings"
	"testing"

	"github.com/tendril/tendril/internal/textfile"
)

func TestSavedFormsReadAlike(t *testing.T) {
	for name, saved := range map[string]string{
		"clean":  "a\né\n",
		"BOM":    "\xef\xbb\xbfa\né\n",
		"CRLF":   "a\r\né\r\n",
		"UTF-16": "\xff\xfea\x00\r\x00\n\x00\xe9\x00\r\x00\n\x00",
	} {
		got, err := textfile.Read(strings.NewReader(saved), 1024)
		if err != nil || string(got) != "a\né\n" {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	for saved, want := range map[string]string{
		"a\ncaf\xe9\n":            "line 2 is not UTF-8",
		strings.Repeat("a", 1025): "limit of 1 KiB",
	} {
		_, err := textfile.Read(strings.NewReader(saved), 1024)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
