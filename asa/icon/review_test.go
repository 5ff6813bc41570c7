package icon_test

import (
	"context"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/asa/icon/policy"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/store"
	"github.com/tendril/tendril/rendezvous/rpc"
)

func TestADigestSurvivesStoringAndIsOnRecord(t *testing.T) {
	inLab(t, func(l *lab) {
		l.rule(func(icon.Question) icon.Verdict {
			return icon.Verdict{Blast: icon.Blast{Services: []string{}}, Need: icon.Need{Duties: []icon.Duty{}}}
		})
		step := add("r2", 1)
		step.Params = append([]byte("{\n "), step.Params[1:]...)
		review := l.review(l.task("r1", alice), plan(step))
		for _, text := range [][]byte{must.Get(json.Marshal(review)), l.events("r1", icon.KindReviewed)[0].Body} {
			var stored icon.Review
			l.check(json.Unmarshal(text, &stored))
			if stored.Digest != review.Digest || !stored.Matches(review.Digest) {
				l.Errorf("%s does not have the digest %s", text, review.Digest)
			}
		}
	})
}

// An idleTool answers a diff at once, and is asked nothing else.
type idleTool struct{ icon.Tool }

func (idleTool) Name() string { return "idle" }

func (idleTool) Diff(context.Context, icon.Action) (icon.Diff, error) {
	return icon.Diff{Changes: []icon.Change{{Object: "route 192.0.2.0/24", After: &icon.State{Text: "192.0.2.0/24 dev lo"}}}}, nil
}

// BenchmarkReview reviews one step under 100 rules, and stores the record.
func BenchmarkReview(b *testing.B) {
	document := "inventory: {tools: {idle: [op0, op1, op2, op3]}, devices: {r1: {role: role0}, r2: {role: role1}, r3: {role: role2}, r4: {role: role3}, r5: {role: role4}}}\nrules:\n"
	for i := range 100 {
		document += fmt.Sprintf("  - {name: rule%d, match: {roles: [role%d], ops: [op%d]}, when: \"params.destination.within('10.%[1]d.0.0/16')\", then: deny}\n", i, i%5, i%4)
	}
	db := must.Get(store.Open(filepath.Join(b.TempDir(), "db")))
	defer db.Close()
	log := must.Get(eventlog.Open(db, "r1"))
	defer log.Close()
	keyring := must.Get(must.Get(pki.NewAuthority("example.net")).IssueNode("r1", true))
	coordinator := icon.NewCoordinator(must.Get(icon.NewGate(b.Context(), icon.Config{
		DB: db, Log: log, Peers: peers{&process{router: &router{keyring: keyring}}}, Mux: rpc.NewMux(),
		Tools: []icon.Tool{idleTool{}}, Policy: must.Get(policy.Parse("rules", []byte(document))),
	})))
	step := icon.Step{ID: "step", Node: "r1", Action: icon.Action{Tool: "idle", Op: "op0", Params: []byte(`{"destination":"192.0.2.0/24"}`)}}
	proposal := icon.Proposal{Task: icon.Task{ID: "task", Origin: "r1", Agent: pki.AgentOf("r1")}, Plan: icon.Plan{Risk: icon.Low, Steps: []icon.Step{step}}}
	b.ReportAllocs()
	for b.Loop() {
		must.Get(coordinator.Review(b.Context(), proposal))
	}
}
