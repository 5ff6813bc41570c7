package builtin

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/asa/nma/builtin/internal/diagnosis"
	"github.com/tendril/tendril/asa/nma/builtin/internal/intent"
	"github.com/tendril/tendril/asa/nma/builtin/internal/survey"
	"github.com/tendril/tendril/internal/wait"
)

// outOfSight answers for a network of which a part cannot be read. A repair takes
// two turns: this one brings that part back, and the next examines the traffic.
func outOfSight(s *survey.Survey, kind intent.Kind, r diagnosis.Report, silent []string) (nma.Outcome, error) {
	verdict := strings.Join(silent, ", ") + " does not answer"
	if len(silent) > 1 {
		verdict = strings.Join(silent, ", ") + " do not answer"
	}
	if len(r.Faults) == 1 {
		verdict += ": " + r.Faults[0].Cause
	}
	lines := append([]string{verdict + "."}, grounds(r)...)
	switch {
	case len(r.Steps) == 0:
		lines = append(lines, "I cannot see or change anything beyond that. `tendril doctor` on the far side may say more.")
	case kind == intent.Diagnose:
		lines = append(lines, offer(r))
	default:
		lines = append(lines, "I cannot see beyond that. Once it is repaired I will examine the traffic from end to end, and may propose more.")
	}
	o, err := report(lines, Finding{Faults: r.Faults, Confidence: r.Confidence})
	if kind != intent.Diagnose {
		if o.Failed = len(r.Steps) == 0; !o.Failed {
			propose(&o, s, r, "the control plane reaches "+strings.Join(silent, ", "))
			o.More = true
		}
	}
	return o, err
}

// settling is how long the control plane and routing daemons get to use a link that is back.
const settling = 25 * time.Second

// lookAgain is the turn after a link was put back. It looks until what it sees can be relied on.
func (a *Agent) lookAgain(ctx context.Context, job nma.Job) (o nma.Outcome, err error) {
	deadline := time.Now().Add(settling)
	for pause := time.Second / 2; ; pause *= 2 {
		if err := wait.For(ctx, min(pause, time.Until(deadline))); err != nil {
			return o, err
		}
		if o, err = a.look(ctx, job); err == nil && conclusive(o) || !time.Now().Before(deadline) {
			break
		}
	}
	if o.Plan != nil {
		for i := range o.Plan.Steps {
			o.Plan.Steps[i].ID = fmt.Sprint("change-", len(job.Done)+i+1)
		}
	} else {
		o.Summary = fmt.Sprintf("I put back the link on %s, and looked again.\n%s", strings.Join(targets(job.Done), ", "), o.Summary)
	}
	return o, err
}

// conclusive reports whether waiting could not change an outcome: all is well,
// or the fault is one of configuration.
func conclusive(o nma.Outcome) bool {
	var f Finding
	return o.More || o.Plan != nil && len(o.Plan.Goal.Reach) > 0 || json.Unmarshal(o.Data, &f) == nil && f.Healthy
}

func targets(steps []a2u.Step) (nodes []string) {
	for _, s := range steps {
		if !slices.Contains(nodes, s.Target) {
			nodes = append(nodes, s.Target)
		}
	}
	return nodes
}
