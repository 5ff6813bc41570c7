package framing

import (
	"bufio"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

const limit = 1 << 16

func read(f Framing, wire string) (string, error) {
	message, err := f.Read(bufio.NewReader(iotest.HalfReader(strings.NewReader(wire))), limit)
	return string(message), err
}

func TestFraming(t *testing.T) {
	for _, c := range []struct {
		framing    Framing
		wire, want string
		err        error
	}{
		{Delimited, "\n<a>]]></a>\n]]>]]><b/>", "<a>]]></a>", nil},
		{Delimited, "<a/>]]>", "", io.EOF},
		{Delimited, strings.Repeat("a", 2*limit), "", ErrTooBig},
		{Chunked, "\n#2\n<a\n#6\n\n##\n/>\n##\n", "<a\n##\n/>", nil},
		{Chunked, "\n##\n", "", errFraming},
		{Chunked, "\n#0\n", "", errFraming},
		{Chunked, "\n#01\na", "", errFraming},
		{Chunked, "\n#-1\n", "", errFraming},
		{Chunked, "\n#4294967296\n", "", errFraming},
		{Chunked, "\n#4294967295\n", "", ErrTooBig},
		{Chunked, "<a/>]]>]]>", "", errFraming},
	} {
		if got, err := read(c.framing, c.wire); got != c.want || !errors.Is(err, c.err) {
			t.Errorf("%.40q: got %q, %v", c.wire, got, err)
		}
	}
}

func FuzzChunks(f *testing.F) {
	f.Add("\n#2\n<a\n#2\n/>\n##\n")
	f.Fuzz(func(t *testing.T, wire string) {
		if message, err := read(Chunked, wire); err == nil {
			if again, err := read(Chunked, string(Chunked.Frame([]byte(message)))); err != nil || again != message {
				t.Fatalf("%q came back as %q, %v", message, again, err)
			}
		}
	})
}
