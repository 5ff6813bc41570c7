// Package show writes for people at a terminal.
package show

import (
	"io"
	"os"
	"strings"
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
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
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
