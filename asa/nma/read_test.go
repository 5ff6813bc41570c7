package nma_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/internal/store"
	"github.com/tendril/tendril/rendezvous/rpc"
)

func TestTenantsSeeOnlyTheirOwn(t *testing.T) {
	inBubble(t, proposes, nma.Settings{}, func(t *testing.T, r *rig) {
		acme, blue := person("ann", "acme", pki.Propose, pki.Approve), person("ben", "blue", pki.Propose, pki.Approve)
		task := r.ask(acme, "mend r3")
		ctx := t.Context()

		_, err := r.Task(ctx, blue, task.ID)
		refused(t, err, rpc.NotFound)
		_, err = r.Intent(ctx, blue, task.IntentID)
		refused(t, err, rpc.NotFound)
		_, err = r.Abort(ctx, blue, a2u.AbortInput{TaskID: task.ID})
		refused(t, err, rpc.NotFound)
		refused(t, r.decide(blue, task.ID, a2u.Approve, ""), rpc.NotFound)
		_, err = r.Submit(ctx, blue, a2u.SubmitInput{Metadata: a2u.Metadata{TenantID: "acme"}, Intent: a2u.Words("mend")})
		refused(t, err, rpc.Forbidden)
		_, err = r.Tasks(ctx, blue, a2u.Page{TenantID: "acme"})
		refused(t, err, rpc.Forbidden)
		equal(t, "blue's confirmations", len(all(t, blue, r.Confirmations)), 0)
		equal(t, "blue's notifications", r.notifications(blue), "")

		equal(t, "acme's confirmations", len(all(t, acme, r.Confirmations)), 1)
		equal(t, "acme's notifications", r.notifications(acme), "plan-generated confirmation-required")
		check(t, r.decide(acme, task.ID, a2u.Approve, ""))
	})
}

// all pages through a list three entries at a time.
func all[T any](t *testing.T, who rpc.Caller, list func(context.Context, rpc.Caller, a2u.Page) (a2u.List[T], error)) (entries []T) {
	t.Helper()
	page := func(ctx context.Context, p a2u.Page) (a2u.List[T], error) { return list(ctx, who, p) }
	for entry, err := range a2u.All(t.Context(), page, a2u.Page{Limit: 3}) {
		check(t, err)
		entries = append(entries, entry)
	}
	return entries
}

func TestPagesHoldEachEntryOnceNewestFirst(t *testing.T) {
	inBubble(t, proposes, nma.Settings{}, func(t *testing.T, r *rig) {
		var want, got []string
		for range 4 {
			task := r.ask(alice, "mend r3")
			check(t, r.decide(alice, task.ID, a2u.Escalate, ""))
			want = append(want, task.ConfirmationID, r.look(task.ID).ConfirmationID)
		}
		for _, c := range slices.Backward(all(t, alice, r.Confirmations)) {
			got = append(got, c.ID)
		}
		equal(t, "confirmations", fmt.Sprint(got), fmt.Sprint(want))
		equal(t, "intents", len(all(t, alice, r.Intents)), 4)
		_, err := r.Tasks(t.Context(), alice, a2u.Page{Cursor: "next"})
		refused(t, err, rpc.InvalidRequest)
	})
}

func TestRetentionDropsOnlyOldFinishedWork(t *testing.T) {
	agent := func(ctx context.Context, job nma.Job) (nma.Outcome, error) {
		if job.Intent.NaturalLanguage.Text == "watch" {
			job.Desk.Watch()
			<-ctx.Done()
		}
		return nma.Outcome{}, nil
	}
	inBubble(t, agent, nma.Settings{KeepTasks: 2}, func(t *testing.T, r *rig) {
		titles := func() (kept string) {
			for _, task := range all(t, alice, r.Tasks) {
				kept += task.Title + " "
			}
			return kept
		}
		r.ask(alice, "watch")
		for i := range 300 {
			r.ask(alice, fmt.Sprint(i))
		}
		time.Sleep(time.Minute)
		equal(t, "by number", titles(), "299 298 watch ")
		time.Sleep(31 * 24 * time.Hour)
		equal(t, "by age", titles(), "watch ")
	})
}

func TestChangeCanBeReadOnceItIsAnnounced(t *testing.T) {
	r := newRig(t, proposes, nma.Settings{})
	events, err := r.Events(t.Context(), alice, a2u.EventFilter{})
	check(t, err)
	const tasks = 300
	var clients sync.WaitGroup
	defer clients.Wait()
	for range tasks {
		clients.Go(func() { _, _ = r.Submit(t.Context(), alice, a2u.SubmitInput{Intent: a2u.Words("mend r3")}) })
	}
	waiting := 0
	for e, err := range events {
		if check(t, err); e.ConfirmationID == "" {
			continue
		}
		_, err := r.Confirmation(t.Context(), alice, e.ConfirmationID)
		check(t, err)
		if waiting++; waiting == tasks {
			break
		}
	}
}

func TestATaskCanBeReadAsSoonAsItIsListed(t *testing.T) {
	inBubble(t, proposes, nma.Settings{}, func(t *testing.T, r *rig) {
		var writers sync.WaitGroup
		write := func(fn func(*store.Tx)) {
			writers.Go(func() {
				if err := r.cfg.DB.Write(t.Context(), func(tx *store.Tx) error { fn(tx); return nil }); err != nil {
					t.Error(err)
				}
			})
			synctest.Wait()
		}
		// The task shares its commit with a write that is slow to finish.
		queued, looked := make(chan struct{}), make(chan struct{})
		write(func(*store.Tx) { <-queued })
		write(func(tx *store.Tx) { tx.OnCommit(func() { <-looked }) })
		writers.Go(func() {
			if _, err := r.Submit(t.Context(), alice, a2u.SubmitInput{Intent: a2u.Words("mend r3"), WaitSeconds: 1}); err != nil {
				t.Error(err)
			}
		})
		synctest.Wait()
		close(queued)
		synctest.Wait()

		listed := all(t, alice, r.Tasks)
		equal(t, "tasks listed", len(listed), 1)
		_, err := r.Task(t.Context(), alice, listed[0].ID)
		close(looked)
		writers.Wait()
		check(t, err)
	})
}
