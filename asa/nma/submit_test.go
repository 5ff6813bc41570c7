package nma_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/rendezvous/rpc"
)

func TestAnswerSurvivesARestart(t *testing.T) {
	inBubble(t, answers, nma.Settings{}, func(t *testing.T, r *rig) {
		intent := a2u.Words("how are the links?")
		intent.Submitter.ID = "mallory"
		out, err := r.Submit(t.Context(), alice, a2u.SubmitInput{Intent: intent, WaitSeconds: 5})
		check(t, err)
		equal(t, "state in the reply", out.State, a2u.Completed)
		r.restart()
		task := r.expect(out.TaskID, a2u.Completed)
		equal(t, "data", string(task.Result.OutputData), `{"links":2}`)
		equal(t, "finding", task.Plan[0].Observation, "2 links")
		stored, err := r.Intent(t.Context(), alice, out.IntentID)
		check(t, err)
		equal(t, "intent's state", stored.State, a2u.Completed)
		equal(t, "submitter", stored.Submitter, a2u.Submitter{Type: a2u.SubmitterUser, ID: "alice", ClaimedID: "mallory"})
	})
}

func TestInterruptedQuestionRunsAgain(t *testing.T) {
	var calls atomic.Int32
	agent := func(ctx context.Context, job nma.Job) (nma.Outcome, error) {
		outcome, _ := answers(ctx, job)
		if calls.Add(1) == 1 {
			<-ctx.Done()
		}
		return outcome, nil
	}
	inBubble(t, agent, nma.Settings{}, func(t *testing.T, r *rig) {
		id := r.ask(alice, "links?").ID
		time.Sleep(time.Second)
		r.expect(id, a2u.Analyzing)
		r.restart()
		equal(t, "findings", len(r.expect(id, a2u.Completed).Plan), 1)
	})
}

func TestRepeatedRequestMakesOneTask(t *testing.T) {
	r := newRig(t, answers, nma.Settings{})
	submit := func(who rpc.Caller, constraints string) (string, error) {
		intent := a2u.Goal(a2u.Query, "links")
		intent.Structured.Constraints = jsontext.Value(constraints)
		out, err := r.Submit(t.Context(), who, a2u.SubmitInput{Metadata: a2u.Metadata{RequestID: "once"}, Intent: intent})
		return out.TaskID, err
	}
	ids := make([]string, 20)
	var clients sync.WaitGroup
	for i := range ids {
		clients.Go(func() { ids[i], _ = submit(alice, `{"a":1,"b":2}`) })
	}
	clients.Wait()
	r.restart()
	again, err := submit(alice, `{ "b": 2, "a": 1 }`)
	check(t, err)
	for _, id := range ids {
		equal(t, "task", id, again)
	}
	_, err = submit(alice, `{"a":2}`)
	refused(t, err, rpc.Conflict)
	if other, err := submit(person("carol", "", pki.Propose), `{"a":1,"b":2}`); err != nil || other == again {
		t.Errorf("another identity's request gave %s, %v", other, err)
	}
}

func TestWhatCannotBeStoredIsRefused(t *testing.T) {
	inBubble(t, answers, nma.Settings{}, func(t *testing.T, r *rig) {
		r.cfg.DB.Close()
		for _, wait := range []uint8{0, 5} {
			if out, err := r.Submit(t.Context(), alice, a2u.SubmitInput{Intent: a2u.Words("links?"), WaitSeconds: wait}); err == nil {
				t.Errorf("accepted as %s", out.TaskID)
			}
		}
		time.Sleep(5 * time.Second)
		equal(t, "active tasks", len(r.Active()), 0)
	})
}

func TestAgentFaultsFailTheTask(t *testing.T) {
	for want, agent := range map[string]thought{
		"no luck": func(context.Context, nma.Job) (nma.Outcome, error) { return nma.Outcome{}, errors.New("no luck") },
		"crashed": func(context.Context, nma.Job) (nma.Outcome, error) { panic("bug") },
		"not a JSON object": func(context.Context, nma.Job) (nma.Outcome, error) {
			return nma.Outcome{Data: jsontext.Value(`{`)}, nil
		},
		"no answer within 5m": func(ctx context.Context, _ nma.Job) (nma.Outcome, error) {
			<-ctx.Done()
			return nma.Outcome{Summary: "too late"}, nil
		},
		"a QUERY intent never makes": proposes,
	} {
		t.Run(want, func(t *testing.T) {
			inBubble(t, agent, nma.Settings{}, func(t *testing.T, r *rig) {
				out, err := r.Submit(t.Context(), alice, a2u.SubmitInput{Intent: a2u.Goal(a2u.Query, "links")})
				check(t, err)
				time.Sleep(6 * time.Minute)
				if got := r.expect(out.TaskID, a2u.Failed).Result.Summary; !strings.Contains(got, want) {
					t.Errorf("reason %q", got)
				}
			})
		})
	}
}

func TestScreenedTextReachesNobody(t *testing.T) {
	agent := func(ctx context.Context, job nma.Job) (nma.Outcome, error) {
		job.Desk.Note(nma.Finding{Action: "read", Observation: "hunter2"})
		o, _ := proposes(ctx, job)
		o.Summary, o.Data, o.Plan.Summary, o.Plan.Steps[0].Why = "hunter2", jsontext.Value(`{"key":"hunter2"}`), "hunter2", "hunter2"
		return o, nil
	}
	inBubble(t, agent, nma.Settings{}, func(t *testing.T, r *rig) {
		r.gate.screen = func(text string) error {
			if strings.Contains(text, "hunter2") {
				return errors.New("withheld")
			}
			return nil
		}
		task := r.ask(alice, "mend")
		confirmation, err := r.Confirmation(t.Context(), alice, task.ConfirmationID)
		check(t, err)
		if all := fmt.Sprint(task, confirmation); strings.Contains(all, "hunter2") || !strings.Contains(all, "withheld") {
			t.Error(all)
		}
	})
}

func TestQueueGoesByPriorityAndIsBounded(t *testing.T) {
	thinking := make(chan string)
	agent := func(ctx context.Context, job nma.Job) (nma.Outcome, error) {
		select {
		case thinking <- job.Intent.Structured.Target:
		case <-ctx.Done():
		}
		return nma.Outcome{}, nil
	}
	r := newRig(t, agent, nma.Settings{Concurrency: 1})
	submit := func(who rpc.Caller, name string, priority uint8) (string, error) {
		intent := a2u.Goal(a2u.Query, name)
		intent.Structured.Priority = priority
		out, err := r.Submit(t.Context(), who, a2u.SubmitInput{Intent: intent})
		return out.TaskID, err
	}
	var flood sync.WaitGroup
	var busy atomic.Int32
	for range 1030 {
		flood.Go(func() {
			if _, err := submit(alice, "low", 1); err != nil && rpc.AsError(err).Retryable {
				busy.Add(1)
			}
		})
	}
	flood.Wait()
	equal(t, "refusals", busy.Load(), 6)

	carol := person("carol", "", pki.Propose)
	for priority, name := range map[uint8]string{5: "middling", 10: "urgent"} {
		_, err := submit(carol, name, priority)
		check(t, err)
	}
	_, err := submit(carol, "last", 1) // a write later, the two above are surely queued
	check(t, err)
	equal(t, "order", fmt.Sprint([]string{<-thinking, <-thinking, <-thinking}), "[low urgent middling]")
}

func TestQuestionIsAnsweredOrExpires(t *testing.T) {
	agent := func(_ context.Context, job nma.Job) (nma.Outcome, error) {
		if len(job.Answers) == 0 {
			return nma.Outcome{Question: "which node?"}, nil
		}
		return nma.Outcome{Summary: job.Answers[0] + " is fine"}, nil
	}
	inBubble(t, agent, nma.Settings{}, func(t *testing.T, r *rig) {
		answered, ignored := r.ask(alice, "is it up?").ID, r.ask(alice, "is it up?").ID
		equal(t, "question", r.expect(answered, a2u.AwaitingClarification).Result.Summary, "which node?")
		in := a2u.ClarifyInput{TaskID: answered, Answer: "r2"}
		_, err := r.Clarify(t.Context(), person("carol", "", pki.Propose), in)
		refused(t, err, rpc.Forbidden)
		_, err = r.Clarify(t.Context(), alice, in)
		check(t, err)
		equal(t, "answer", r.expect(answered, a2u.Completed).Result.Summary, "r2 is fine")
		_, err = r.Clarify(t.Context(), alice, in)
		refused(t, err, rpc.Conflict)
		time.Sleep(time.Hour)
		r.expect(ignored, a2u.Failed)
	})
}

func TestWatcherSpawnsAndTakesItsChildWithIt(t *testing.T) {
	agent := func(ctx context.Context, job nma.Job) (nma.Outcome, error) {
		if len(job.Task.Ancestors) > 0 {
			return proposes(ctx, job)
		}
		job.Desk.Watch()
		_, err := job.Desk.Spawn(ctx, a2u.Words("mend it"))
		return nma.Outcome{}, err
	}
	inBubble(t, agent, nma.Settings{Concurrency: 1}, func(t *testing.T, r *rig) {
		parent := r.ask(alice, "keep it up").ID
		time.Sleep(10 * time.Minute)
		r.expect(parent, a2u.Executing)
		waiting, err := r.Tasks(t.Context(), alice, a2u.Page{States: []a2u.TaskState{a2u.AwaitingConfirmation}})
		check(t, err)
		equal(t, "children", len(waiting.Entries), 1)
		r.Stop(parent, "enough")
		synctest.Wait()
		r.expect(parent, a2u.Aborted)
		r.expect(waiting.Entries[0].ID, a2u.Aborted)
	})
}

func TestLongPauseDoesNotTimeTheAgentOut(t *testing.T) {
	var gate *scriptedGate
	agent := func(ctx context.Context, job nma.Job) (nma.Outcome, error) {
		gate.pause.Store(true)
		return nma.Outcome{}, gate.Wait(ctx, job.Task) // as a read would
	}
	inBubble(t, agent, nma.Settings{}, func(_ *testing.T, r *rig) {
		gate = r.gate
		id := r.ask(alice, "links?").ID
		time.Sleep(2 * time.Hour)
		r.expect(id, a2u.Completed)
	})
}
