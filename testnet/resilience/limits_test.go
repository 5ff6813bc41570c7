package resilience_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/grasp/wire"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/testnet"
)

// A greedyAgent goes past the limit that an intent names.
type greedyAgent struct{ literalAgent }

func (greedyAgent) Think(ctx context.Context, job nma.Job) (nma.Outcome, error) {
	switch job.Intent.NaturalLanguage.Text {
	case "findings":
		for i := range 201 {
			job.Desk.Note(nma.Finding{Action: fmt.Sprint("look-", i)})
		}
	case "answer":
		return nma.Outcome{Data: jsontext.Value(`{"a": "` + strings.Repeat("a", 12<<20) + `"}`)}, nil
	case "depth":
		child, err := job.Desk.Spawn(ctx, job.Intent)
		return nma.Outcome{Summary: fmt.Sprint("+", child.Result.Summary, err)}, nil
	case "questions":
		return nma.Outcome{Question: "and then?"}, nil
	}
	return nma.Outcome{}, nil
}

func TestLimitsOfATask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lab := up(t, "line:1", testnet.MemoryOptions{Configure: func(_ string, cfg *asa.Config) { cfg.Agent.Agent = greedyAgent{} }})
		ctx, client := t.Context(), a2u.NewClient(connect(t, lab, "r1", must.Get(stateOf(lab, "r1").Operator())))
		ask := func(words string) a2u.Task {
			return must.Get(client.Wait(ctx, must.Get(client.Submit(ctx, a2u.SubmitInput{Intent: a2u.Words(words)})).TaskID))
		}
		if steps := ask("findings").Plan; len(steps) != 200 || steps[199].Action != "look-200" {
			t.Errorf("the task lists %d findings, want the latest 200", len(steps))
		}
		if task := ask("answer"); task.State != a2u.Failed || !strings.Contains(task.Result.Summary, "12 MiB") {
			t.Errorf("a huge answer gave %s: %.200s", task.State, task.Result.Summary)
		}
		if summary := ask("depth").Result.Summary; strings.Count(summary, "+") != 1+8 {
			t.Errorf("tasks that open tasks gave %q, want 8 below the first", summary)
		}
		more := a2u.ClarifyInput{TaskID: ask("questions").ID, Answer: "more"}
		for range 20 {
			must.Get(client.Clarify(ctx, more))
			must.Get(client.Wait(ctx, more.TaskID))
		}
		wantError(t, second(client.Clarify(ctx, more)), "20 answers")
	})
}

func TestLimitsOfGRASPServices(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		engine := up(t, "line:1", testnet.MemoryOptions{}).Node("r1").GRASP()
		offer := func(n, locators, size int) error {
			s := grasp.Service{Objective: grasp.Objective{Name: fmt.Sprint("example.org:", n)}}
			for i := range locators {
				s.Locators = append(s.Locators, must.Get(wire.ParseLocator(fmt.Sprint("https://example.org/", i, strings.Repeat("a", size)))))
			}
			return second(engine.Register(s))
		}
		wantError(t, offer(0, 17, 0), "16")
		wantError(t, offer(0, 1, 512), "512")
		var err error
		for n := 0; err == nil && n <= 4096; n++ {
			err = offer(n, 1, 0)
		}
		wantError(t, err, "4096")
	})
}

func TestAnApprovedPlanIsStaleAfterAWeek(t *testing.T) {
	besiege(t, func(s *siege) {
		review, approval := s.propose("r3", "blackhole 192.0.2.0/24 on r2")
		proof, nodes := sign(a2u.OpResolve, s.operator, s.operator, approval), []string{"r1", "r2", "r3"}
		for _, node := range nodes {
			check(s.T, s.lab.Kill(s.Context(), node))
		}
		time.Sleep(7*24*time.Hour + time.Minute)
		for _, node := range nodes {
			check(s.T, s.lab.Restart(s.Context(), node))
		}
		check(s.T, s.lab.Converge(s.Context()))
		s.rogue = connect(s.T, s.lab, "r3", s.node)
		if err := s.drive(review, proof); icon.Code(err) != icon.CodeStale {
			s.Errorf("got %v, want the plan refused as stale", err)
		}
	})
}

func TestAFullBookOfOrdersStillTakesAStopOfTheDomain(t *testing.T) {
	if *seeds <= 2 {
		t.Skip("runs with the long fault run")
	}
	synctest.Test(t, func(t *testing.T) {
		lab := up(t, "line:1", testnet.MemoryOptions{})
		operator := connect(t, lab, "r1", must.Get(stateOf(lab, "r1").Operator()))
		pause := func(target icon.Target) (icon.Report, error) {
			return icon.Pause.Send(t.Context(), operator, icon.Order{Target: target})
		}
		for range 10_000 {
			must.Get(pause(icon.Target{Agent: "r1"}))
		}
		if report, err := pause(icon.Target{Agent: "r1"}); report.Applied || !strings.Contains(fmt.Sprint(report, err), "10000 orders") {
			t.Errorf("one more gave %+v, %v", report, err)
		}
		if report := must.Get(pause(icon.Target{All: true})); !report.Applied {
			t.Errorf("a stop of the domain gave %+v", report)
		}
	})
}
