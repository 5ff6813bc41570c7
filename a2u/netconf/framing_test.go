package netconf

import (
	"bufio"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/tendril/tendril/internal/yang"
)

func read(f framing, wire string) (string, error) {
	message, err := f.read(bufio.NewReader(iotest.HalfReader(strings.NewReader(wire))))
	return string(message), err
}

func TestFraming(t *testing.T) {
	for _, c := range []struct {
		framing    framing
		wire, want string
		err        error
	}{
		{delimited, "\n<a>]]></a>\n]]>]]><b/>", "<a>]]></a>", nil},
		{delimited, "<a/>]]>", "", io.EOF},
		{delimited, strings.Repeat("a", 2*yang.MaxSize), "", errTooBig},
		{chunked, "\n#2\n<a\n#6\n\n##\n/>\n##\n", "<a\n##\n/>", nil},
		{chunked, "\n##\n", "", errFraming},
		{chunked, "\n#0\n", "", errFraming},
		{chunked, "\n#01\na", "", errFraming},
		{chunked, "\n#-1\n", "", errFraming},
		{chunked, "\n#4294967296\n", "", errFraming},
		{chunked, "\n#4294967295\n", "", errTooBig},
		{chunked, "<a/>]]>]]>", "", errFraming},
	} {
		if got, err := read(c.framing, c.wire); got != c.want || !errors.Is(err, c.err) {
			t.Errorf("%.40q: got %q, %v", c.wire, got, err)
		}
	}
}

func FuzzChunks(f *testing.F) {
	f.Add("\n#2\n<a\n#2\n/>\n##\n")
	f.Fuzz(func(t *testing.T, wire string) {
		if message, err := read(chunked, wire); err == nil {
			if again, err := read(chunked, string(chunked.frame([]byte(message)))); err != nil || again != message {
				t.Fatalf("%q came back as %q, %v", message, again, err)
			}
		}
	})
}
