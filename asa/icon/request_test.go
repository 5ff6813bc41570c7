package icon_test

import (
	"slices"
	"testing"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// ICON CTL-12. Each task of r2 says that Alice asked for it.
func TestRankComesFromTheRequestersOwnSignature(t *testing.T) {
	inLab(t, func(l *lab) {
		l.rule(unattended)
		l.check(l.launch(overseer, plan(add("r3", 1))).wait())
		overrule := func(request rpc.Envelope) error {
			return l.startWith(l.review(l.task("r2", alice), plan(put("r3", variant(1, 1400)))), request).wait()
		}
		for _, request := range []rpc.Envelope{
			nil,
			l.request(l.task("r2", robot)),
			l.request(l.task("r1", alice)), // sent to another node
			must.Get(a2u.OpSubmit.Prove(peers{l.on("r2")}, rpc.Caller{Identity: alice}, a2u.SubmitInput{})), // only r2's word
		} {
			l.wantError(overrule(request), icon.CodeOutranked, "overseer", "agent@r2")
		}
		l.wantWrites("r3+1")

		own := l.request(l.task("r2", alice))
		l.check(overrule(own))
		l.wantError(l.startWith(l.review(l.task("r2", alice), plan(add("r3", 2))), own).wait(), icon.CodeDenied, "for another task")
		l.wantWrites("r3+1", "r3+1")
	})
}

// ICON CTL-12. Only Alice's tasks may write, and she has asked r1.
func TestARequestGoesOnlyWhereItIsHandedOver(t *testing.T) {
	inLab(t, func(l *lab) {
		l.rule(func(q icon.Question) icon.Verdict {
			return icon.Verdict{Deny: q.Task.Requester.Name != alice.Name, Rule: "only-alice"}
		})
		root, other := l.task("r1", alice), l.task("r1", bob)
		request := l.request(root)
		hand := func(from string, t icon.Task, to string) rpc.Envelope {
			return must.Get(icon.HandOver(peers{l.on(from)}, t, to))
		}
		below := func(parent icon.Task, node string) icon.Task {
			t := l.task(node, alice)
			t.Ancestors = append(slices.Clone(parent.Ancestors), parent.ID)
			return t
		}
		run := func(t icon.Task, handovers ...rpc.Envelope) error {
			return l.startWith(l.review(t, plan(add("r3", 1))), request, handovers...).wait()
		}
		for _, err := range []error{
			run(below(root, "r2")),
			run(below(root, "r2"), hand("r2", root, "r2")),
			run(below(root, "r2"), hand("r1", root, "r4")),
			run(below(other, "r2"), hand("r1", other, "r2")),
		} {
			l.wantError(err, icon.CodeDenied, "only-alice", "only the word of r2")
		}
		l.wantWrites()
		child := below(root, "r4")
		l.check(run(below(child, "r2"), hand("r1", root, "r4"), hand("r4", child, "r2")))
		l.wantWrites("r3+1")
	})
}

// ICON ARC-3. r3 has links to r1, r2 and r4.
func TestAnIntentThatFitsTwoLinksIsSuspended(t *testing.T) {
	inLab(t, func(l *lab) {
		l.rule(unattended)
		review := func(words string) icon.Review {
			return must.Get(l.on("r1").Review(l.Context(), icon.Proposal{Task: l.task("r1", alice), Plan: plan(shut("r3", "r2")), Words: words}))
		}
		for words, suspended := range map[string]bool{
			"shut r3's uplink": true, "Take down the link on r3.": true, "cut r3 off from r1 or r2": true,
			"shut the link r3-r2": false, "shut the link from r3 to r2.": false, "shut the link to-r2 on r3": false,
		} {
			if v := review(words).Verdict; v.Rule == "ambiguous-intent" != suspended {
				l.Errorf("%q gets %+v", words, v)
			}
		}
		guess := review("shut r3's uplink")
		l.wantWords(guess.Verdict.Reason, "to-r1 and to-r2 and to-r4", "chose to-r2")
		if err := l.start(guess).wait(); err == nil {
			l.Error("it ran with no approval")
		}
		l.wantWrites()
	})
}

func TestACorrectionTakesNoSecret(t *testing.T) {
	inLab(t, func(l *lab) {
		order := onAll
		order.Correction.Knowledge = "neighbor 192.0.2.1 password hunter2hunter2"
		if _, err := icon.Correct.Send(l.Context(), l.client("r1", alice), order); !rpc.Is(err, rpc.InvalidRequest) {
			l.Errorf("got %v", err)
		}
	})
}
