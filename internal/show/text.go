// Package show writes for people at a terminal.
package show

import (
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"unicode"

	"golang.org/x/term"
)

// Safe returns text that came from a user, an agent or a device with nothing
// in it that a terminal would obey. Line breaks and tabs stay.
func Safe(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			return unicode.ReplacementChar
		}
		return r
	}, strings.ReplaceAll(text, "\r\n", "\n"))
}

// Line is [Safe] on one line, for a cell of a table.
func Line(text string) string { return Safe(strings.Join(strings.Fields(text), " ")) }

// IsTerminal reports whether a reader or writer is a terminal.
func IsTerminal(stream any) bool {
	if checked, ok := stream.(*Checked); ok {
		stream = checked.Writer
	}
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// Checked keeps the first error of a writer, which this package's functions pass over.
type Checked struct {
	io.Writer
	Err error
}

func (c *Checked) Write(p []byte) (n int, _ error) {
	if c.Err == nil {
		n, c.Err = c.Writer.Write(p)
	}
	return n, c.Err
}

// newTable returns a writer whose tabs make columns. Flush it.
func newTable(w io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(w, 0, 0, 2, ' ', 0) }

// cells writes one row of a table. Its text may come from any node.
func cells(table io.Writer, row ...string) {
	safe := make([]string, len(row))
	for i, cell := range row {
		safe[i] = Line(cell)
	}
	fmt.Fprintln(table, strings.Join(safe, "\t"))
}

// say writes a line, into which anyone's text may go.
func say(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, Safe(fmt.Sprintf(format, args...)))
}

// A Palette colours text, or leaves it alone.
type Palette bool

// PaletteFor colours only on a terminal, and not if NO_COLOR is set.
func PaletteFor(w io.Writer) Palette {
	return Palette(IsTerminal(w) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb")
}

func (p Palette) paint(code, text string) string {
	if !p {
		return text
	}
	return "\x1b[" + code + "m" + text + "\x1b[0m"
}

// Bold is for headings.
func (p Palette) Bold(text string) string { return p.paint("1", text) }

// Dim is for what may be skipped.
func (p Palette) Dim(text string) string { return p.paint("2", text) }

// Red is for failures and removals.
func (p Palette) Red(text string) string { return p.paint("31", text) }

// Green is for successes and additions.
func (p Palette) Green(text string) string { return p.paint("32", text) }

// Yellow is for what waits for a person.
func (p Palette) Yellow(text string) string { return p.paint("33", text) }

// Diff makes a line of a diff safe, and colours it by its sign.
func (p Palette) Diff(line string) string {
	if strings.HasPrefix(line, "-") {
		return p.Red(Line(line))
	}
	return p.Green(Line(line))
}
