package demo

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/internal/show"
)

const pageWidth = 79

// say begins a paragraph of narration.
func (s *story) say(format string, args ...any) { fmt.Fprintf(s.Out, "\n"+format+"\n", args...) }

// typed shows the command that a person would type for what happens next.
func (s *story) typed(node, command string) {
	fmt.Fprintf(s.Out, "  %s %s\n", s.colour.Dim(node+"$"), command)
}

// wrapped prints an agent's words after a lead, with further lines indented as far.
func (s *story) wrapped(lead, text string, paint func(string) string) {
	indent := utf8.RuneCountInString(lead)
	for words := strings.Fields(show.Safe(text)); len(words) > 0; lead = strings.Repeat(" ", indent) {
		line := lead + words[0]
		for words = words[1:]; len(words) > 0 && utf8.RuneCountInString(line+words[0]) < pageWidth; words = words[1:] {
			line += " " + words[0]
		}
		fmt.Fprintln(s.Out, paint(line))
	}
}

func (s *story) diff(node string, changes []icon.Change) {
	for _, change := range changes {
		for _, line := range change.Lines() {
			fmt.Fprintf(s.Out, "  %s  %s\n", show.Line(node), s.colour.Diff(line))
		}
	}
}
