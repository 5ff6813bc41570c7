package nma_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/internal/fan"
)

func (r *rig) failsWith(id, want string) {
	r.t.Helper()
	if got := r.expect(id, a2u.Failed).Result.Summary; !strings.Contains(got, want) {
		r.t.Errorf("it failed with %q, want %q", got, want)
	}
}

func TestANodeHoldsSoManyTasks(t *testing.T) {
	idle := func(ctx context.Context, _ nma.Job) (nma.Outcome, error) {
		<-ctx.Done()
		return nma.Outcome{}, nil
	}
	r := newRig(t, idle, nma.Settings{})
	var turn atomic.Int32
	refusals := fan.Limited(make([]int, 4100), 512, func(int) error {
		_, err := r.Submit(t.Context(), person(fmt.Sprint("user", turn.Add(1)%8), "", pki.Propose), a2u.SubmitInput{Intent: a2u.Words("wait")})
		return err
	})
	refusals = slices.DeleteFunc(refusals, func(err error) bool { return err == nil })
	if len(refusals) != 4 || !strings.Contains(refusals[0].Error(), "4096") {
		t.Errorf("the refusals are %.200v", refusals)
	}
}

func TestATaskRunsSoManyPlans(t *testing.T) {
	endless := func(_ context.Context, job nma.Job) (nma.Outcome, error) {
		return nma.Outcome{More: true, Plan: &icon.Plan{Steps: []icon.Step{stepOn(fmt.Sprint("r", len(job.Done)))}}}, nil
	}
	inBubble(t, endless, nma.Settings{}, func(t *testing.T, r *rig) {
		r.gate.need = icon.Need{}
		r.failsWith(r.ask(alice, "go on").ID, "has run 20 plans")
		equal(t, "plans", len(r.gate.ran), 20)
	})
}

func TestAnEscalationIsPassedOnSoOften(t *testing.T) {
	unsure := func(ctx context.Context, job nma.Job) (nma.Outcome, error) {
		o, err := proposes(ctx, job)
		o.Escalation = &a2u.Escalation{Kind: a2u.Decision, Reason: "unsure"}
		return o, err
	}
	inBubble(t, unsure, nma.Settings{}, func(t *testing.T, r *rig) {
		id := r.ask(alice, "mend").ID
		for i := range 9 {
			err := r.decide(person(fmt.Sprint("boss", i), "", pki.Approve), id, a2u.Escalate, "")
			equal(t, fmt.Sprint("refusal of pass ", i+1), err != nil, i == 8)
		}
	})
}

// willingPeers complete each delegate at once. While away, they answer nothing.
type willingPeers struct {
	nma.Peers
	away      atomic.Bool
	cancelled atomic.Int32
}

var errAway = errors.New("no answer")

func (p *willingPeers) Delegate(_ context.Context, _ string, d nma.Delegation) (nma.Reply, error) {
	if p.away.Load() {
		return nma.Reply{}, errAway
	}
	return nma.Reply{Task: d.ID, State: a2u.Completed}, nil
}

func (p *willingPeers) Cancel(context.Context, string, string) error {
	if p.away.Load() {
		return errAway
	}
	p.cancelled.Add(1)
	return nil
}

func (r *rig) withPeers(p nma.Peers) {
	r.stop()
	r.cfg.Peers = p
	r.start()
}

func TestAnAgentDelegatesSoMuch(t *testing.T) {
	greedy := func(ctx context.Context, job nma.Job) (_ nma.Outcome, err error) {
		for i := 0; err == nil; i++ {
			_, err = job.Desk.Delegate(ctx, nma.Request{Node: "r2", Intent: a2u.Words(fmt.Sprint("part ", i))})
		}
		return nma.Outcome{}, err
	}
	inBubble(t, greedy, nma.Settings{}, func(t *testing.T, r *rig) {
		peers := new(willingPeers)
		r.withPeers(peers)
		r.failsWith(r.ask(alice, "share it out").ID, "64 requests")
		equal(t, "delegates taken back", peers.cancelled.Load(), 64)
	})
}

func TestASilentDelegateIsWaitedForAMinute(t *testing.T) {
	peers := new(willingPeers)
	twice := func(ctx context.Context, job nma.Job) (_ nma.Outcome, err error) {
		for _, node := range []string{"r2", "r3"} {
			_, err = job.Desk.Delegate(ctx, nma.Request{Node: node, Intent: a2u.Words("mend")})
			peers.away.Store(true)
		}
		return nma.Outcome{}, err
	}
	inBubble(t, twice, nma.Settings{}, func(t *testing.T, r *rig) {
		r.withPeers(peers)
		id := r.ask(alice, "share it out").ID
		time.Sleep(59 * time.Second)
		r.expect(id, a2u.Analyzing)
		time.Sleep(2 * time.Second)
		r.expect(id, a2u.Executing) // it takes back the first
		r.restart()
		time.Sleep(61 * time.Second)
		r.failsWith(id, "only partly undone")

		peers.away.Store(false)
		id = r.ask(alice, "share it out").ID
		time.Sleep(90 * time.Second)
		r.stop()
		peers.away.Store(false)
		r.start()
		r.failsWith(id, "Nothing that it delegated remains")
		equal(t, "delegates taken back", peers.cancelled.Load(), 1)
	})
}
