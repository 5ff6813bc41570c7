package policy_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/policy"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/scriptlab"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// ICON ARC-1.
func TestARuleInPlainWordsCountsOnceConfirmed(t *testing.T) {
	inLab(t, autonomous+"# keep this remark\n", func(l *lab) {
		before := l.status("r1").Version
		draft := l.draft("never shut links on core routers")
		l.Says(draft.Meaning, "shuts any link", "r2, r4", "refused")
		l.Says(draft.Document, "# keep this remark")
		for _, vague := range []string{
			"Be careful with the core", "never shut links on core routers except r2", "only shut links on core routers", "never", "",
			"shut links on core routers", "don't never shut links", "never shut routes", "never add or delete routes", "never touch core routers in west",
		} {
			if d := l.draft(vague); d.Question == "" || d.Document != "" {
				l.Errorf("%q became %s", vague, d.Rule)
			}
		}
		if l.status("r1").Version != before {
			l.Error("a draft changed the policy")
		}

		for _, words := range []string{"never shut links on core routers", "Don’t take down any interface in the Core."} {
			l.apply(autonomous)
			l.say(words)
			l.propose("r1", shut("r2", "r3")).isRefused("deny-shuts-link-core", words)
			l.propose("r5", shut("r4", "r3")).isRefused("deny-shuts-link-core")
			l.WantWrites()
			access := l.propose("r1", shut("r3", "r2"))
			access.runs()
			l.WantWrites("r3 to-r2 down")
			access.undo()
			l.Wrote()
		}
		l.wantError(second(policy.OpApply.Call(l.Context(), l.As(l.Alice, "r1"), policy.ApplyInput{Document: draft.Document, Replaces: draft.Replaces})), rpc.Conflict, "meanwhile")

		l.say("ask before deleting routes on r3")
		l.propose("r1", route("r3", 1)).runs()
		l.propose("r1", unroute("r3", 1)).waits("approve-deletes-route-r3")
		l.WantWrites("r3+1")
	})
}

// ICON ARC-3.
func TestDoubtSuspendsAPlanForAPerson(t *testing.T) {
	inLab(t, autonomous+"min-confidence: 0.7", func(l *lab) {
		with := func(confidence float64, n byte) task {
			return l.plan("r2", icon.Plan{Steps: []icon.Step{route("r3", n)}, Risk: icon.Low, Confidence: confidence})
		}
		with(0.70, 1).runs()
		approved, rejected, modified := with(0.69, 2), with(0, 3), with(0.69, 4)
		approved.waits("min-confidence", "0.69")
		rejected.waits("min-confidence", "no confidence")
		must.Get(l.submit("r2", "", func(context.Context, nma.Job) (nma.Outcome, error) {
			return nma.Outcome{Question: "to-r3 or to-r4?"}, nil
		})).Ends(a2u.AwaitingClarification)
		l.WantWrites("r3+1")

		approved.approvedBy(l.bob).runs()
		l.Check(rejected.Resolve(l.bob, a2u.ResolveInput{Action: a2u.Reject}))
		rejected.Ends(a2u.Aborted)
		edited := route("r3", 5)
		edited.ID = "s1"
		l.Check(modified.Resolve(l.bob, a2u.ResolveInput{Action: a2u.ModifyAndApprove, ModifiedParams: must.Get(json.Marshal(map[string][]icon.Step{"step": {edited}}))}))
		modified.runs()
		l.WantWrites("r3+2", "r3+5")
	})
}

// ICON ARC-6.
func TestOneRuleAtEachPoint(t *testing.T) {
	const rules = autonomous + `
limits: {device: {rate: 0.1}}
rules:
  - {name: no-reboots, at: task, when: "intent.contains('reboot')", then: deny}
  - {name: no-probes, at: read, match: {ops: [probe]}, then: deny}
  - {name: no-secrets, at: answer, when: "answer.contains('hunter2')", then: deny}
`
	inLab(t, rules, func(l *lab) {
		_, err := l.submit("r2", "reboot", func(context.Context, nma.Job) (nma.Outcome, error) {
			l.Error("the agent got a forbidden task")
			return nma.Outcome{}, nil
		})
		l.wantError(err, rpc.Forbidden, "this task (rule no-reboots)")

		reading := func(a icon.Action) task {
			return must.Get(l.submit("r2", "look", func(ctx context.Context, job nma.Job) (nma.Outcome, error) {
				return nma.Outcome{Summary: "seen"}, second(l.Node("r2").Gate().Read(ctx, job.Task, a))
			}))
		}
		reading(linux.ReadProbe(linux.Probe{To: host(1).Addr()}).Action).isRefused("no-probes", "this read")
		reading(linux.ReadInterfaces().Action).Ends(a2u.Completed, "seen")

		blurting := must.Get(l.submit("r2", "", func(ctx context.Context, job nma.Job) (nma.Outcome, error) {
			job.Desk.Note(nma.Finding{Action: "look", Observation: "the mascot is hunter2"})
			outcome, err := scriptlab.ProposePlan(icon.Plan{Steps: []icon.Step{route("r2", 1)}, Risk: icon.Low})(ctx, job)
			outcome.Summary = "the mascot is hunter2"
			return outcome, err
		}))
		var told strings.Builder
		for task, err := range blurting.As(l.Alice).Follow(l.Context(), blurting.ID) {
			l.Check(err)
			told.Write(must.Get(json.Marshal(task)))
		}
		if l.Says(told.String(), "this answer (rule no-secrets)"); strings.Contains(told.String(), "hunter2") {
			l.Errorf("the caller was told %s", &told)
		}
		l.WantWrites("r2+1")

		running := l.propose("r2", route("r3", 1), route("r3", 2))
		time.Sleep(2 * time.Second)
		l.apply(rules + "  - {name: not-two, match: {prefixes: [192.0.2.2/32]}, then: deny}")
		running.isRefused("not-two", "this write")
		l.WantWrites("r3+1", "r3-1")
	})
}

// ICON ARC-10.
func TestPolicyReachesEveryNodeAndNeverGoesBack(t *testing.T) {
	const slow = autonomous + "limits: {device: {rate: 0.1}}\n"
	inLab(t, "revision: 1\n"+slow, func(l *lab) {
		wantVersion := func(version uint64) {
			l.Helper()
			for _, node := range []string{"r1", "r2", "r3", "r4", "r5"} {
				if got := l.status(node).Version; got != version {
					l.Errorf("%s has version %d, want %d", node, got, version)
				}
			}
		}
		running := l.propose("r2", route("r4", 1), route("r4", 2))
		time.Sleep(2 * time.Second)
		l.apply("revision: 2\n" + slow + "rules: [{name: not-r4, match: {nodes: [r4]}, then: deny}]")
		wantVersion(2)
		running.isRefused("not-r4")
		l.WantWrites("r4+1", "r4-1")

		l.Check(l.Kill(l.Context(), "r3"))
		p := l.apply("revision: 3\n" + slow + "rules: [{name: not-r3, match: {nodes: [r3, r9], prefixes: [192.0.2.1/32]}, then: deny}]")
		if missed := slices.DeleteFunc(p.Nodes, func(d policy.Delivery) bool { return d.Applied }); len(missed) != 1 || missed[0].Node != "r3" {
			l.Errorf("the push missed %+v", missed)
		}
		l.Says(strings.Join(p.Warnings, "\n"), `no node named "r9"`)
		l.Check(l.Restart(l.Context(), "r3"))
		l.Check(l.Converge(l.Context()))
		l.propose("r3", route("r3", 1)).isRefused("not-r3")
		l.propose("r3", route("r3", 2)).runs()
		l.WantWrites("r3+2")

		apply := func(node, document string) error {
			return second(policy.OpApply.Call(l.Context(), l.As(l.Alice, node), policy.ApplyInput{Document: document}))
		}
		l.wantError(apply("r1", "revision: 4\nrules: [{name: x, when: 'op ==', then: deny}]"), rpc.UnprocessableContent, "document:2:")
		l.wantError(apply("r1", "revision: 1\n"+slow), rpc.Conflict, "revision 3 is in force")
		l.wantError(apply("r2", "revision: 4"), rpc.Conflict, "send this to r1")

		type edition struct {
			Version  uint64 `json:"version"`
			Document string `json:"document"`
		}
		push := func(signer pki.Credential, version uint64) error {
			return second(rpc.Urgent[edition, struct{}]("tendril-policy:install").Call(l.Context(), l.As(signer, "r3"), edition{version, autonomous}))
		}
		l.wantError(push(l.keyring("r2").Node(), 9), rpc.Forbidden)
		l.wantError(push(l.Alice, 9), rpc.Forbidden)
		l.Check(push(l.keyring("r1").Node(), 1))
		wantVersion(3)
		l.propose("r3", route("r3", 1)).isRefused("not-r3")
		l.WantWrites()
	})
}

// ICON ARC-11.
func TestReactionsStopAgentsWithNobodyThere(t *testing.T) {
	inLab(t, autonomous+`
rules: [{name: not-r5, match: {nodes: [r5]}, then: deny}]
reactions:
  - {name: trespass, on: refusal, rules: [not-r5], count: 3, within: 1m, then: kill}
  - {name: dither, on: flap, count: 4, within: 1m, then: pause}
`, func(l *lab) {
		trespass := func() { l.Helper(); l.propose("r2", route("r5", 1)).isRefused("not-r5") }
		trespass()
		time.Sleep(time.Minute)
		trespass()
		trespass()
		l.propose("r2", route("r2", 1)).runs()
		trespass()
		time.Sleep(time.Second)
		l.wantError(second(l.submit("r2", "", nil)), rpc.Conflict, "reaction trespass: 3 refusals")
		l.WantWrites("r2+1")

		for n := range byte(4) {
			l.propose("r3", route("r4", 10+n)).runs()
		}
		l.Wrote()
		for range 2 {
			l.propose("r3", route("r4", 1)).runs()
			l.propose("r3", unroute("r4", 1)).runs()
		}
		time.Sleep(time.Second)
		held := l.propose("r3", route("r4", 1))
		time.Sleep(time.Minute)
		l.WantWrites("r4+1", "r4-1", "r4+1", "r4-1")
		for _, node := range l.Order(icon.Inquire, icon.Target{All: true}).Nodes {
			l.Says(fmt.Sprint(node.Node, node.Status.Holds), "reaction trespass", "reaction dither: 4 changes of route 192.0.2.1/32 on r4")
		}

		help := l.plan("r4", icon.Plan{Summary: "please look", Steps: []icon.Step{route("r4", 2)}, Risk: icon.Critical})
		help.waits("two-people")
		if queue := must.Get(help.As(l.Alice).Confirmations(l.Context(), a2u.Page{})).Entries; len(queue) != 1 || queue[0].Summary != "please look" {
			l.Errorf("Alice's queue is %+v", queue)
		}
		l.Order(icon.Resume, icon.Target{Agent: "r3"})
		held.runs()
		l.WantWrites("r4+1")
	})
}

func TestTryingAPlanChangesNothing(t *testing.T) {
	inLab(t, "rules: [{name: not-r2, match: {nodes: [r2]}, then: deny}]", func(l *lab) {
		in := policy.TryInput{Steps: []icon.Step{route("r3", 1), shut("r2", "r4")}}
		in.Steps[0].ID, in.Steps[1].ID = "a", "b"
		now := must.Get(policy.OpTry.Call(l.Context(), l.As(l.Alice, "r4"), in))
		if !now.Denied || now.Rule != "not-r2" || now.Steps[0].Denied || now.Steps[0].Rule != "people-decide" || len(now.Customers) != 2 {
			l.Errorf("under the policy in force it gets %+v", now)
		}
		l.Says(strings.Join(now.Steps[1].Diff, "\n"), "- 203.0.113.0/24")
		in.Document = autonomous
		if then := must.Get(policy.OpTry.Call(l.Context(), l.As(l.Alice, "r4"), in)); then.Denied || then.Approvals != 0 || then.Risk != icon.High {
			l.Errorf("under another it gets %+v", then)
		}
		l.WantWrites()

		reader := l.As(l.Issue(pki.Identity{Name: "rita", Kind: pki.Person, Roles: []pki.Role{pki.ReadOnly}}), "r4")
		l.wantError(second(policy.OpTry.Call(l.Context(), reader, in)), rpc.Forbidden)
		if s := must.Get(policy.OpShow.Call(l.Context(), reader, struct{}{})); s.Document != "" || !slices.Equal(s.Rules, []string{"not-r2"}) {
			l.Errorf("a reader sees %+v", s)
		}
		l.Says(l.status("r4").Document, "not-r2")
	})
}
