package asa_test

import (
	"context"
	"strings"
	"testing"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/testnet/memkernel"
)

// faulty panics in every method but Name.
type faulty struct{ icon.Tool }

func (faulty) Name() string { return "faulty" }

func (faulty) Preview(context.Context, []icon.Action) ([]icon.Diff, error) { panic("a bug") }

func TestAToolThatPanicsFailsOnlyItsTask(t *testing.T) {
	cfg := asa.Config{StateDir: t.TempDir(), NoSockets: true}
	cfg.Tools = asa.ToolsConfig{Kernel: memkernel.New().Add("r1"), Extra: []icon.Tool{faulty{}}}
	cfg.Skills = []asa.Skill{{
		Skill: a2u.Skill{ID: "try", Name: "Try the tool"},
		Think: func(context.Context, nma.Job) (nma.Outcome, error) {
			step := icon.Step{ID: "1", Node: "r1", Action: icon.Action{Tool: "faulty", Op: "set"}}
			return nma.Outcome{Plan: &icon.Plan{Steps: []icon.Step{step}, Risk: icon.Low, Confidence: 1}}, nil
		},
	}}
	if err := asa.Init(cfg.StateDir, "example.internal", "r1"); err != nil {
		t.Fatal(err)
	}
	node, err := asa.Start(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	defer node.Close()
	operator, err := node.Operator()
	if err != nil {
		t.Fatal(err)
	}
	conn := node.Client(operator)
	defer conn.Close()
	reply, err := a2u.NewClient(conn).Submit(t.Context(), a2u.SubmitInput{Intent: a2u.Words("try:"), WaitSeconds: 60})
	if err != nil || reply.State != a2u.Failed || !strings.Contains(reply.Task.Result.Summary, "the tool faulty crashed") {
		t.Fatalf("got %+v, %v", reply.Task, err)
	}
}
