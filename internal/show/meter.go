package show

import (
	"fmt"
	"io"
	"strings"
	"time"
)

// A Meter shows the progress of long work, and nothing of short work. On a
// terminal it is one line that changes; elsewhere it is a line now and then.
type Meter struct {
	w        io.Writer
	terminal bool
	due      time.Time
	drawn    bool
}

// NewMeter returns a meter that is written to w.
func NewMeter(w io.Writer) *Meter {
	return &Meter{w: w, terminal: IsTerminal(w), due: time.Now().Add(time.Second)}
}

// Show says how far a stage has come.
func (m *Meter) Show(stage string, done, total int) {
	const width = 30
	switch now := time.Now(); {
	case now.Before(m.due):
	case m.terminal:
		filled := width * min(done, total) / max(total, 1)
		fmt.Fprintf(m.w, "\r%-12s %s%s %d/%d\x1b[K", stage, strings.Repeat("█", filled), strings.Repeat("░", width-filled), done, total)
		m.due, m.drawn = now.Add(50*time.Millisecond), true
	default:
		fmt.Fprintf(m.w, "%s %d/%d\n", stage, done, total)
		m.due = now.Add(time.Second)
	}
}

// Clear takes the meter off a terminal.
func (m *Meter) Clear() {
	if m.drawn {
		fmt.Fprint(m.w, "\r\x1b[K")
	}
}
