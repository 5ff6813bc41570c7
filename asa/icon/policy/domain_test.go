package policy_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/membership"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/scriptlab"
	"github.com/tendril/tendril/testnet"
)

// delegating has another node's agent add a route there.
func (l *lab) delegating(node string, n byte) scriptlab.Script {
	request := nma.Request{Node: node, Intent: l.Intent(scriptlab.Propose(route(node, n)))}
	return func(ctx context.Context, job nma.Job) (nma.Outcome, error) {
		return nma.Outcome{}, second(job.Desk.Delegate(ctx, request))
	}
}

// ICON CTL-3.
func TestDelegatedWorkCountsAgainstWhoeverAsked(t *testing.T) {
	inLab(t, autonomous+"limits: {operator: {rate: 0.1}}", func(l *lab) {
		tasks := []task{l.propose("r1", route("r1", 1)), must.Get(l.submit("r2", "", l.delegating("r3", 2))), must.Get(l.submit("r4", "", l.delegating("r5", 3)))}
		time.Sleep(time.Second)
		l.Alice, l.bob = l.bob, l.Alice
		must.Get(l.submit("r2", "", l.delegating("r4", 4))).runs()
		if early := l.Wrote(); len(early) != 2 || early[1] != "r4+4" {
			l.Errorf("got %q, want one write of Alice's and then Bob's", early)
		}
		for _, task := range tasks {
			task.runs()
		}
		alices := slices.Delete(l.Written(), 1, 2)
		if len(alices) != 3 || alices[1].At.Sub(alices[0].At) < 9*time.Second || alices[2].At.Sub(alices[1].At) < 9*time.Second {
			l.Errorf("Alice's writes are %v, want three that are 10 s apart", alices)
		}
	})
}

// ICON CTL-14. Bob asked for the plan, or approved it.
func TestARevocationMadeInAnOutageHoldsBeforeMoreWork(t *testing.T) {
	for name, agents := range map[string]string{"requester": autonomous, "approver": ""} {
		t.Run(name, func(t *testing.T) {
			inLab(t, agents+"limits: {device: {rate: 0.02}}\nsettings: {fallback: fail-local, supervisor-timeout: 10s}", func(l *lab) {
				isolate := func(c testnet.Condition) {
					for _, other := range []string{"r2", "r4"} {
						l.Check(l.Impair(l.Context(), "r3", other, c))
					}
				}
				alice := l.Alice
				if name == "requester" {
					l.Alice = l.bob
				}
				task := l.propose("r3", route("r3", 1), route("r3", 2), route("r3", 3))
				if l.Alice = alice; name == "approver" {
					task.approvedBy(l.bob)
				}
				time.Sleep(time.Second)
				isolate(testnet.Condition{Cut: true})
				must.Get(membership.OpRevoke.Call(l.Context(), l.As(alice, "r1"), membership.RevokeInput{Name: "bob"}))
				time.Sleep(time.Until(l.Written()[0].At.Add(90 * time.Second)))
				l.WantWrites("r3+1", "r3+2") // under what r3 knew
				isolate(testnet.Condition{})
				task.Ends(a2u.Failed, "revoked")
				l.WantWrites("r3-2", "r3-1")
			})
		})
	}
}

// ICON CTL-16.
func TestAChangedObjectOpensAConfirmationToPutItBack(t *testing.T) {
	inLab(t, autonomous, func(l *lab) {
		byHand := func(a icon.Action) {
			l.Check(linux.Do(l.Context(), l.Kernel("r2"), a))
			time.Sleep(time.Minute)
		}
		repairs := func(want int) (newest task) {
			l.Helper()
			found := must.Get(a2u.NewClient(l.As(l.Alice, "r2")).Tasks(l.Context(), a2u.Page{})).Entries
			if len(found) != want {
				l.Fatalf("r2 has the tasks %+v, want %d", found, want)
			}
			return task{l.Task("r2", slices.MaxFunc(found, func(a, b a2u.Task) int { return a.CreatedAt.Compare(b.CreatedAt) }).ID), l}
		}
		first := l.propose("r1", route("r2", 1), icon.Step{Node: "r2", Action: linux.SetMTU("to-r3", 1400)})
		first.runs()
		intended := must.Get(l.Kernel("r2").Snapshot(l.Context(), linux.Kinds()...))
		l.Wrote()

		changed := linux.Put(linux.Route{Destination: host(1), Link: linux.Loopback, MTU: 1300})
		byHand(changed)
		l.Check(l.Restart(l.Context(), "r2"))
		time.Sleep(time.Minute)
		l.WantWrites()
		repairs(1).approvedBy(l.Alice).runs()
		l.WantWrites("r2+1")

		byHand(linux.SetMTU("to-r3", 1300))
		unneeded := repairs(2)
		byHand(linux.SetMTU("to-r3", 1400))
		unneeded.Ends(a2u.Aborted, "nothing is left to put back")
		if differ := intended.Compare(must.Get(l.Kernel("r2").Snapshot(l.Context(), linux.Kinds()...))); len(differ) > 0 {
			l.Errorf("r2 differs by %v", differ)
		}

		byHand(changed)
		l.Check(repairs(3).Resolve(l.Alice, a2u.ResolveInput{Action: a2u.Reject}))
		time.Sleep(time.Minute)
		repairs(3)
		l.WantWrites()

		// What was repaired is the first task's again.
		byHand(linux.Put(linux.Route{Destination: host(1), Link: linux.Loopback}))
		first.undo()
		time.Sleep(time.Minute)
		l.WantWrites("r2 to-r3 up", "r2-1")
	})
}

func TestOnlySoManyRepairsAreOpenAtOnce(t *testing.T) {
	inLab(t, autonomous, func(l *lab) {
		for n := range byte(34) {
			l.propose("r1", route("r1", n)).runs()
			l.Check(linux.Do(l.Context(), l.Kernel("r1"), linux.Put(linux.Route{Destination: host(n), Link: linux.Loopback, MTU: 1300})))
		}
		time.Sleep(20 * time.Second)
		drift := fmt.Sprint(l.Order(icon.Inquire, icon.Target{All: true}).Nodes[0].Status.Drift)
		if open, left := strings.Count(drift, "tendril approve"), strings.Count(drift, "a person must decide"); open != 32 || left != 2 {
			l.Errorf("%d repairs are open and %d objects only reported, want 32 and 2", open, left)
		}
	})
}
