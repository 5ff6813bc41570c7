package icon_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/internal/must"
)

// quirky is the Linux tool without its Preview, and with the faults of other devices.
type quirky struct {
	icon.Tool
	irreversible, ignoresWrites, refusesCommits, unreachable bool
}

func (q quirky) Diff(ctx context.Context, a icon.Action) (icon.Diff, error) {
	d, err := q.Tool.Diff(ctx, a)
	d.Impact.Irreversible = q.irreversible
	return d, err
}

func (q quirky) Apply(ctx context.Context, d icon.Diff) error {
	if q.ignoresWrites {
		return nil
	}
	return q.Tool.Apply(ctx, d)
}

func (q quirky) Verify(ctx context.Context, d icon.Diff) ([]icon.Standing, error) {
	if q.unreachable {
		return nil, errors.New("no route to the device")
	}
	return q.Tool.Verify(ctx, d)
}

func (q quirky) Commit(context.Context, icon.Diff) error {
	if q.refusesCommits {
		return errors.New("the confirmation came too late")
	}
	return nil
}

func (quirky) Retract(context.Context, icon.Diff) error { return nil }

func (l *lab) equipR2(q quirky) {
	l.routers["r2"].wrap = func(tool icon.Tool) icon.Tool {
		q.Tool = tool
		return q
	}
	l.restart("r2")
}

func TestAToolWithoutPreviewRunsStepsThatBuildOnEachOther(t *testing.T) {
	inLab(t, func(l *lab) {
		l.equipR2(quirky{})
		l.byHand("r2", linux.Put(route(1)))
		l.do(l.task("r1", alice), plan(icon.Step{Node: "r2", Action: linux.Delete(route(1))}, put("r2", route(1)), put("r2", variant(1, 1400))))
		l.wantWrites("r2-1", "r2+1", "r2+1")
	})
}

func TestAnIrreversibleStepIsNamedAndLeft(t *testing.T) {
	inLab(t, func(l *lab) {
		l.equipR2(quirky{irreversible: true})
		task := l.do(l.task("r1", alice), plan(add("r1", 1), add("r2", 2)))
		order := onTask(task.ID)
		order.Rollback = true
		l.wantWords(outcome(l.order(alice, icon.Kill, order, icon.Partial), "r2").Reason, "step s2", "cannot be reversed")
		l.wantWrites("r1+1", "r2+2", "r1-1")
	})
}

func TestACommitThatTheDeviceRefusesFailsThePlan(t *testing.T) {
	inLab(t, func(l *lab) {
		l.rule(unattended)
		l.equipR2(quirky{refusesCommits: true})
		l.wantError(l.launch(alice, fourSteps()).wait(), icon.CodeFailed, "too late")
		l.wantWrites("r1+1", "r2+2", "r2-2", "r1-1")
	})
}

func TestTheGateBelievesTheDeviceAndNotTheTool(t *testing.T) {
	inLab(t, func(l *lab) {
		l.rule(unattended)
		l.equipR2(quirky{ignoresWrites: true})
		l.wantError(l.launch(alice, fourSteps()).wait(), icon.CodeFailed, "is not as planned")
		l.wantWrites("r1+1", "r1-1")
	})
}

func TestReconcilingCommitsAndReportsADeviceThatIsAway(t *testing.T) {
	inLab(t, func(l *lab) {
		l.do(l.task("r1", alice), plan(add("r2", 1)))
		l.equipR2(quirky{unreachable: true})
		l.byHand("r2", linux.Delete(route(1)))
		l.wantWords(fmt.Sprint(l.drift()), "no route to the device")

		l.equipR2(quirky{refusesCommits: true})
		time.Sleep(icon.DefaultSettings().ReconcileEvery + time.Second)
		l.wantWords(fmt.Sprint(outcome(l.order(alice, icon.Inquire, onAll, icon.Completed), "r2").Status.Drift), "could not commit")
		l.wantWrites("r2+1", "r2+1")
	})
}

func TestAReadCannotWrite(t *testing.T) {
	inLab(t, func(l *lab) {
		task := l.task("r2", alice)
		if _, err := l.on("r2").gate.Read(l.Context(), task, add("r2", 1).Action); err == nil {
			l.Error("a change passed as a read")
		}
		p := plan(add("r3", 3))
		p.Checks = []icon.Step{{ID: "check", Node: "r2", Action: add("r2", 1).Action}}
		review := l.review(task, p)
		l.wantError(l.start(review, l.approval(alice, review)).wait(), icon.CodeFailed, "check check on r2")
		l.wantWrites("r3+3", "r3-3")
		if reads := l.events("r2", icon.KindRead); len(reads) != 2 || reads[0].Actor != "agent@r2" {
			l.Errorf("the attempts are logged as %+v", reads)
		}
	})
}

// chatty answers a read with its op, a thousand times over.
type chatty struct{ icon.Tool }

func (chatty) Read(_ context.Context, a icon.Action) (jsontext.Value, error) {
	return jsontext.Value(`"` + strings.Repeat(a.Op, 1000) + `"`), nil
}

func TestTheLogKeepsOnlyTheHashOfALongRead(t *testing.T) {
	inLab(t, func(l *lab) {
		l.routers["r1"].wrap = func(tool icon.Tool) icon.Tool { return chatty{tool} }
		l.restart("r1")
		for _, thousands := range []int{1048, 20_000} {
			must.Get(l.on("r1").gate.Read(l.Context(), l.task("r1", alice), icon.Action{Tool: "linux", Op: strings.Repeat("a", thousands)}))
		}
		if reads := l.events("r1", icon.KindRead); len(reads[0].Body) < 1048_000 || len(reads[1].Body) > 21_000 {
			l.Errorf("the log keeps %d and %d bytes", len(reads[0].Body), len(reads[1].Body))
		}
	})
}
