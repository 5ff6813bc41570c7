package builtin

import (
	"context"
	"fmt"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/asa/nma/builtin/internal/diagnosis"
	"github.com/tendril/tendril/asa/nma/builtin/internal/intent"
	"github.com/tendril/tendril/asa/nma/builtin/internal/survey"
	"github.com/tendril/tendril/internal/wait"
)

const (
	watchInterval = 2 * time.Second
	// While one breach lasts, the pause between repairs doubles from the first to the last.
	firstRetry = time.Minute
	lastRetry  = time.Hour
)

// assure watches an objective until ctx ends. Each repair is a task of its
// own, which the gate judges like any other.
func assure(ctx context.Context, s *survey.Survey, desk nma.Desk, t intent.Traffic, flows []diagnosis.Flow) error {
	note := func(action, text string) {
		desk.Note(nma.Finding{Action: action, Target: flows[0].From, Observation: text})
	}
	objective := fmt.Sprintf("%s with at most %g%% loss", flows[0].Destination(), t.MaxLoss)
	if t.MaxDelay > 0 {
		objective += fmt.Sprintf(" and within %s", t.MaxDelay)
	}
	note("watch", fmt.Sprintf("%s, every %s until aborted", objective, watchInterval))
	desk.Watch()

	var retryAt time.Time // zero while the objective holds
	var pause time.Duration
	for {
		breach, slow := breachOf(s, t, flows)
		switch {
		case ctx.Err() != nil:
		case breach == "" && !retryAt.IsZero():
			note("watch", "the objective holds again")
			retryAt, pause = time.Time{}, 0
		case breach != "" && time.Now().After(retryAt):
			note("breach", breach)
			task, err := open(ctx, desk, t, a2u.Remediate)
			if again, _ := breachOf(s, t, flows); err == nil && slow && again != "" && task.State == a2u.Completed {
				task, err = open(ctx, desk, t, a2u.Optimize) // nothing is broken, but another path may be quicker
			}
			if err != nil {
				note("repair", "could not be opened: "+err.Error())
			} else {
				note("repair", fmt.Sprintf("task %s ended %s", task.ID, task.State))
			}
			pause = min(max(2*pause, firstRetry), lastRetry)
			retryAt = time.Now().Add(pause)
			continue
		}
		if err := wait.For(ctx, watchInterval); err != nil {
			return err
		}
	}
}

func open(ctx context.Context, desk nma.Desk, t intent.Traffic, typ a2u.IntentType) (a2u.Task, error) {
	in, err := t.Intent(typ)
	if err != nil {
		return a2u.Task{}, err
	}
	return desk.Spawn(ctx, in)
}

// breachOf says how the objective is missed, if it is, and whether only by delay.
func breachOf(s *survey.Survey, t intent.Traffic, flows []diagnosis.Flow) (breach string, slow bool) {
	for _, f := range flows {
		m := diagnosis.Measure(s, f.From, f.Probe(), t.MaxDelay)
		lossy := m.Received == 0 || m.Loss() > t.MaxLoss
		if lossy || t.MaxDelay > 0 && m.Delay() > t.MaxDelay {
			return fmt.Sprintf("%s: %s", f.Destination(), m), !lossy
		}
	}
	return "", false
}
