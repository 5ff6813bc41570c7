package show

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
)

// A Story tells one task as it goes on, each step once.
type Story struct {
	w       io.Writer
	colour  Palette
	told    map[string]string // the line last told of each step
	started bool
}

// NewStory returns a story that is written to w.
func NewStory(w io.Writer) *Story {
	return &Story{w: w, colour: PaletteFor(w), told: map[string]string{}}
}

func (s *Story) print(line string) {
	s.started = true
	fmt.Fprintln(s.w, line)
}

func (s *Story) paragraph(line string) {
	if s.started {
		fmt.Fprintln(s.w)
	}
	s.print(line)
}

// Heading names the task.
func (s *Story) Heading(task a2u.Task) {
	s.paragraph(s.colour.Bold(Line(task.ID)) + "  " + Line(task.Title))
}

// Skip takes the steps so far as told.
func (s *Story) Skip(task a2u.Task) {
	for _, step := range task.Plan {
		s.told[step.ID] = s.stepLine(step)
	}
}

// Steps tells the steps that have moved on. Of those still to come it tells only
// the next of a running plan, which says what it waits for.
func (s *Story) Steps(task a2u.Task) {
	next := task.State == a2u.Executing
	for _, step := range task.Plan {
		if line := s.stepLine(step); line != s.told[step.ID] && (next || step.Status != a2u.StepPending) {
			s.told[step.ID] = line
			s.print(line)
		}
		next = next && step.Status == a2u.StepCompleted
	}
}

func (s *Story) stepLine(step a2u.Step) string {
	mark := s.colour.Dim("·")
	switch step.Status {
	case a2u.StepRunning:
		mark = s.colour.Yellow("…")
	case a2u.StepCompleted:
		mark = s.colour.Green("✓")
	case a2u.StepFailed:
		mark = s.colour.Red("✗")
	case a2u.StepSkipped:
		mark = s.colour.Dim("- skipped:")
	}
	line := "  " + mark + " " + Line(step.Action+" "+step.Target)
	if step.InputParams != nil { // a step of the plan, which `undo --step` can name
		line += s.colour.Dim(" (" + Line(step.ID) + ")")
	}
	if step.Observation != "" {
		line += ": " + strings.ReplaceAll(Safe(step.Observation), "\n", "\n      ")
	}
	return line
}

// Result gives the task's answer or question, and its state.
func (s *Story) Result(task a2u.Task) {
	paint := s.colour.Yellow
	switch task.State {
	case a2u.Completed:
		paint = s.colour.Green
	case a2u.Failed, a2u.Aborted:
		paint = s.colour.Red
	}
	state := paint(Line(string(task.State)))
	if u := task.Undone; u != nil {
		how := ", and undone by "
		if u.Partly {
			how = ", and partly undone by "
		}
		state += s.colour.Yellow(how + Line(u.By) + " at " + u.At.Local().Format(time.DateTime))
	}
	s.paragraph(state)
	if task.Result.Summary != "" {
		s.print(strings.TrimRight(Safe(task.Result.Summary), "\n"))
	}
}

// Confirmation shows what an approval would let happen, as the gates see it.
func (s *Story) Confirmation(c a2u.Confirmation) error {
	review, err := icon.ReviewIn(c)
	if err != nil {
		return err
	}
	s.paragraph(s.colour.Bold("Proposed: ") + Line(c.Summary))
	for _, step := range review.Steps {
		if len(step.Changes) == 0 {
			s.print("  " + Line(step.Node) + "  " + s.colour.Dim(Line(step.Op)+": already in effect"))
		}
		for _, change := range step.Changes {
			for _, line := range change.Lines() {
				s.print("  " + Line(step.Node) + "  " + s.colour.Diff(line))
			}
		}
	}
	for _, check := range review.Plan.Checks {
		s.print("  " + Line(check.Node) + "  " + s.colour.Dim("then check: "+Line(cmp.Or(check.Why, check.Op))))
	}
	verdict := review.Verdict
	s.print(Line(fmt.Sprintf("Risk %s. Rule %s: %s.", verdict.Risk, verdict.Rule, verdict.Reason)))
	return nil
}

// Next says what can be done now, and with which commands.
func (s *Story) Next(lead string, commands ...string) {
	s.paragraph(lead)
	for _, command := range commands {
		s.print("  " + Safe(command))
	}
}
