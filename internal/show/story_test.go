package show_test

import (
	"strings"
	"testing"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/internal/show"
)

func TestStoryTellsEachStepOnceAndWhatAPlanWaitsFor(t *testing.T) {
	var told strings.Builder
	story := show.NewStory(&told)
	task := a2u.Task{State: a2u.AwaitingConfirmation, Plan: []a2u.Step{
		{ID: "finding-1", Action: "probe", Target: "r1", Status: a2u.StepCompleted},
		{ID: "one", Action: "add", Target: "r2", InputParams: []byte("{}"), Status: a2u.StepPending},
		{ID: "two", Action: "add", Target: "r3", InputParams: []byte("{}"), Status: a2u.StepPending},
	}}
	story.Steps(task)
	task.State, task.Plan[1].Observation = a2u.Executing, "r2 is locked"
	story.Steps(task)
	story.Steps(task)
	if want := "  ✓ probe r1\n  · add r2 (one): r2 is locked\n"; told.String() != want {
		t.Errorf("told %q, want %q", told.String(), want)
	}
}
