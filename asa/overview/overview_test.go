package overview_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/media/memnet"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/overview"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/need"
	"github.com/tendril/tendril/rendezvous/rpc"
	"github.com/tendril/tendril/testnet"
	"github.com/tendril/tendril/testnet/topology"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A rig is a lab in fake time, with the operator at r2, which is no supervisor.
type rig struct {
	*testnet.Memory
	t        *testing.T
	operator *rpc.Client
}

func inLab(t *testing.T, shape string, test func(rig)) {
	synctest.Test(t, func(t *testing.T) {
		lab := must.Get(testnet.UpInMemory(t.Context(), must.Get(topology.Generate(shape)), testnet.MemoryOptions{}))
		defer lab.Close()
		operator := must.Get(lab.Client("r2"))
		defer operator.Close()
		test(rig{lab, t, operator})
	})
}

func (r rig) ask(node, words string) a2u.Task {
	agent := a2u.NewClient(r.operator).On(node)
	task := must.Get(agent.Wait(r.t.Context(), must.Get(agent.Submit(r.t.Context(), a2u.SubmitInput{Intent: a2u.Words(words)})).TaskID))
	time.Sleep(time.Second)
	return task
}

func (r rig) get(in overview.Input) overview.Overview {
	return must.Get(overview.OpGet.Call(r.t.Context(), r.operator, in))
}

// want compares an overview, put in one line, with what is expected.
func (r rig) want(o overview.Overview, want string) {
	r.t.Helper()
	var words []string
	for _, n := range o.Nodes {
		if n.Problem != "" {
			words = append(words, n.Name+"?")
		}
	}
	for _, l := range o.Links {
		words = append(words, l.A+map[bool]string{true: "-", false: "x"}[l.Up]+l.B)
	}
	for _, h := range o.Holds {
		words = append(words, fmt.Sprint(h.Mode, h.Nodes))
	}
	for _, t := range o.Tasks {
		words = append(words, fmt.Sprint(t.Node, ":", t.State, t.Touches))
	}
	if got := strings.Join(words, " "); got != want {
		r.t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestOneQueueHoldsEveryNodesPlansAndQuestions(t *testing.T) {
	inLab(t, "ring:4", func(r rig) {
		r.ask("r2", "show interfaces")
		check(r.t, r.Kill(r.t.Context(), "r1")) // the supervisor
		question := r.ask("r4", "frobnicate")
		plan := r.ask("r3", "add a blackhole route to 192.0.2.0/24 on r4")
		o := r.get(overview.Input{})
		r.want(o, "r1? r1xr2 r1xr4 r2-r3 r3-r4 r4:AWAITING_CLARIFICATION[] r3:AWAITING_CONFIRMATION[r4] r2:COMPLETED[]")
		if got := o.Tasks[0].Summary; got != question.Result.Summary {
			r.t.Errorf("the question is %q", got)
		}
		if c := o.Tasks[1].Confirmation; c.ID != plan.ConfirmationID || c.Risk == "" || c.Rule == "" || !c.Expires.After(o.Time) {
			r.t.Errorf("the confirmation is %+v", c)
		}
	})
}

func TestALiveOverviewFollowsTheDomain(t *testing.T) {
	inLab(t, "line:4", func(r rig) {
		ctx := r.t.Context()
		after := func(seconds int) (o overview.Overview) {
			for range seconds {
				time.Sleep(time.Second)
				o = r.get(overview.Input{Live: true})
			}
			return o
		}
		r.want(after(1), "r1-r2 r2-r3 r3-r4")
		r.ask("r4", "frobnicate")
		r.want(after(1), "r1-r2 r2-r3 r3-r4 r4:AWAITING_CLARIFICATION[]")

		check(r.t, r.Cut(ctx, "r2", "r3"))
		r.want(after(2), "r3? r4? r1-r2 r2xr3 r3xr4 r4:AWAITING_CLARIFICATION[]")
		must.Get(icon.Pause.Send(ctx, r.operator, icon.Order{Target: icon.Target{All: true}}))
		r.want(after(20), "r3? r4? r1-r2 r2xr3 r3xr4 paused[r1 r2] r4:AWAITING_CLARIFICATION[]")

		check(r.t, r.Heal(ctx, "r2", "r3"))
		o := after(60)
		r.want(o, "r1-r2 r2-r3 r3-r4 paused[r1 r2 r3 r4] r4:AWAITING_CLARIFICATION[]")
		if got := o.Tasks[0].Mode; got != icon.Paused {
			r.t.Errorf("the task is %s", got)
		}
		start := time.Now()
		if r.get(overview.Input{Live: true}); time.Since(start) != 0 {
			r.t.Error("the answer waited for the network")
		}
	})
}

func TestTheOverviewFitsItsModule(t *testing.T) {
	yanglint, ietf, dir := need.Program(t, "yanglint"), need.Shared(t, "yang"), t.TempDir()
	var o overview.Overview
	inLab(t, "line:3", func(r rig) {
		r.ask("r1", "add a blackhole route to 192.0.2.0/24 on r2")
		check(r.t, r.Cut(r.t.Context(), "r2", "r3"))
		must.Get(icon.Pause.Send(r.t.Context(), r.operator, icon.Order{Target: icon.Target{All: true}, Reason: "a drill"}))
		o = r.get(overview.Input{})
	})
	files := map[string]string{
		"tendril-icon.yang": icon.Module().Source, "tendril-overview.yang": overview.Module().Source,
		"reply.json": string(must.Get(json.Marshal(map[string]overview.Overview{string(overview.OpGet): o}))),
	}
	for name, text := range files {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	lint := exec.CommandContext(t.Context(), yanglint, "-p", ietf, "-p", dir, "-t", "reply", "tendril-overview.yang", "reply.json")
	lint.Dir = dir
	if out, err := lint.CombinedOutput(); err != nil || slices.Contains([]int{len(o.Holds), len(o.Tasks)}, 0) {
		t.Errorf("%v: %s\n%s", err, out, files["reply.json"])
	}
}

func TestANodeReportsOnlySoManyTasksAndGathersOnlySoManyOverviews(t *testing.T) {
	inLab(t, "line:2", func(r rig) {
		agent, ctx := a2u.NewClient(r.operator), r.t.Context()
		for _, c := range []struct {
			further   int
			truncated bool
		}{{200, false}, {20, true}} {
			for range c.further {
				must.Get(agent.Submit(ctx, a2u.SubmitInput{Intent: a2u.Words("frobnicate"), WaitSeconds: 60}))
			}
			if o := r.get(overview.Input{Waiting: true}); len(o.Tasks) != 200 || o.Truncated != c.truncated {
				r.t.Errorf("%d tasks, and truncated is %v", len(o.Tasks), o.Truncated)
			}
		}

		r.Wire(0).Set(memnet.Conditions{Silent: true}) // which keeps each one open for a while
		time.Sleep(time.Second)
		var refused atomic.Int64
		var asking sync.WaitGroup
		for range 40 {
			asking.Go(func() {
				if _, err := overview.OpGet.Call(ctx, r.operator, overview.Input{}); rpc.Is(err, rpc.Conflict) {
					refused.Add(1)
				}
			})
		}
		if asking.Wait(); refused.Load() != 8 {
			r.t.Errorf("%d of 40 were refused", refused.Load())
		}
	})
}
