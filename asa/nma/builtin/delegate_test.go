package builtin_test

import (
	"strings"
	"testing"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/statedir"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// waiting returns the task on a node that waits for a person.
func (l *lab) waiting(node string) a2u.Task {
	l.t.Helper()
	time.Sleep(2 * time.Second)
	page, err := l.client.On(node).Tasks(l.t.Context(), a2u.Page{States: []a2u.TaskState{a2u.AwaitingConfirmation}})
	if err != nil || len(page.Entries) != 1 {
		l.t.Fatalf("on %s wait %+v, %v", node, page.Entries, err)
	}
	return page.Entries[0]
}

func (l *lab) answer(node string, action a2u.Action) a2u.Task {
	l.t.Helper()
	task := l.waiting(node)
	_, err := l.client.On(node).Resolve(l.t.Context(), a2u.ResolveInput{ConfirmationID: task.ConfirmationID, Action: action})
	l.check(err)
	return task
}

func TestDelegatedChangesFallWithTheirTask(t *testing.T) {
	const remainsNot = "Nothing that it delegated remains."
	send := func(l *lab, command icon.Command, task string) {
		conn, err := l.Client("r1")
		l.check(err)
		defer conn.Close()
		_, err = command.Send(l.t.Context(), conn, icon.Order{Target: icon.Target{Task: task}})
		l.check(err)
	}
	reject := func(l *lab) { l.answer("r5", a2u.Reject) }
	for name, c := range map[string]struct {
		then  func(l *lab, parent, first string)
		state a2u.TaskState
		says  string
		left  []string
	}{
		"a later delegate is rejected": {func(l *lab, _, _ string) { reject(l) }, a2u.Failed, remainsNot, nil},
		"the parent is aborted": {func(l *lab, parent, _ string) {
			_, err := l.client.Abort(l.t.Context(), a2u.AbortInput{TaskID: parent})
			if l.check(err); strings.Contains(l.configuration(), "192.0.2.") {
				l.t.Error("the abort returned before the undo")
			}
		}, a2u.Aborted, remainsNot, nil},
		"the parent is killed": {func(l *lab, parent, _ string) { send(l, icon.Kill, parent) }, a2u.Aborted, "killed", []string{"192.0.2.1", "192.0.2.2"}},
		"a delegate was killed": {func(l *lab, _, first string) {
			send(l, icon.Kill, first)
			reject(l)
		}, a2u.Failed, "only partly undone", []string{"192.0.2.1"}},
		"an object has changed since": {func(l *lab, _, _ string) {
			l.run("r3: ip route replace blackhole 192.0.2.1/32")
			reject(l)
		}, a2u.Failed, "route 192.0.2.1/32 on r3 (conflict", []string{"192.0.2.1"}},
	} {
		t.Run(name, func(t *testing.T) {
			inLab(t, ring(), nil, func(t *testing.T, l *lab) {
				out, err := l.client.Submit(t.Context(), a2u.SubmitInput{Intent: a2u.Words("ask r2 to add a route to 192.0.2.1/32 via r4 on r3; " +
					"ask r3 to ask r4 to add a route to 192.0.2.2/32 via r5; ask r5 to add a route to 192.0.2.3/32 via r1")})
				l.check(err)
				first := l.answer("r2", a2u.Approve)
				nested := l.answer("r4", a2u.Approve)
				l.waiting("r5")
				c.then(l, out.TaskID, first.ID)
				l.want(l.wait(out.Task), c.state, c.says)
				time.Sleep(6 * time.Second) // reconciling does not put them back
				configuration := l.configuration()
				for _, route := range c.left {
					configuration = strings.Replace(configuration, route, "kept", 1)
				}
				if strings.Contains(configuration, "192.0.2.") || strings.Count(configuration, "kept") != len(c.left) {
					t.Errorf("want only %v to be left of:\n%s", c.left, l.configuration())
				}
				nested, err = l.client.On("r4").Task(t.Context(), nested.ID)
				if l.check(err); (nested.Undone != nil) != (len(c.left) < 2) {
					t.Errorf("the nested delegate is undone as %+v", nested.Undone)
				}
			})
		})
	}
}

func TestOnlyItsOwnNodeTakesBackADelegateAndNoOtherTask(t *testing.T) {
	type request struct {
		Task   string
		Stamps []int64
	}
	const list, recall = rpc.Op[request, []int64]("tendril-gate:recallable"), rpc.Op[request, struct{}]("tendril-gate:recall")
	inLab(t, ring(), nil, func(t *testing.T, l *lab) {
		toR3 := func(from string) *rpc.Client {
			keyring := must.Get(must.Get(statedir.Open(l.StateDir(from))).Keyring())
			client := l.Node(from).Client(keyring.Node())
			t.Cleanup(func() { client.Close() })
			return client.On("r3")
		}
		own := l.ask("add a route to 192.0.2.1/32 via r4 on r3")
		l.approve(own)
		parent := must.Get(l.client.Submit(t.Context(), a2u.SubmitInput{Intent: a2u.Words("ask r2 to add a route to 192.0.2.2/32 via r4 on r3")}))
		delegate := l.answer("r2", a2u.Approve)
		l.want(l.wait(parent.Task), a2u.Completed)

		stamps := must.Get(list.Call(t.Context(), toR3("r2"), request{Task: delegate.ID}))
		must.Get(recall.Call(t.Context(), toR3("r4"), request{delegate.ID, stamps}))
		ofOwn := must.Get(list.Call(t.Context(), toR3("r1"), request{Task: own.ID}))
		if len(stamps) != 1 || len(ofOwn) != 0 || strings.Count(l.configuration(), "192.0.2.") != 2 {
			t.Errorf("r2 may take back %v and r1 %v, and there is:\n%s", stamps, ofOwn, l.configuration())
		}
	})
}
