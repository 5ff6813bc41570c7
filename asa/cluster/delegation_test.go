package cluster_test

import (
	"context"
	"slices"
	"testing"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/rendezvous/rpc"
)

func (d *domain) routersTasks() []a2u.Task {
	return must.Get(a2u.NewClient(d.clients[router]).Tasks(d.Context(), a2u.Page{})).Entries
}

// delegate returns a task of the leader's, and its delegate on the router once that waits for approval.
func (d *domain) delegate(routes string) (parent, child a2u.Task) {
	parent = d.submit("have "+routes, 0)
	d.await("the delegate waits", func() bool {
		return slices.ContainsFunc(d.routersTasks(), func(t a2u.Task) bool {
			child = t
			return t.ParentID == parent.ID && t.State == a2u.AwaitingConfirmation
		})
	})
	return parent, child
}

// ICON CTL-15 (e).
func TestDelegatedWorkRunsOnceAcrossAFailover(t *testing.T) {
	t.Parallel()
	d := newDomain(t).grow()
	running, runningChild := d.delegate("1 2")
	waiting, waitingChild := d.delegate("3")
	killed, killedChild := d.delegate("4")
	aborted, abortedChild := d.delegate("5")
	written, release := d.holdNextWrite()
	must.Do(approve(t.Context(), d.clients[router], runningChild))
	<-written

	old := d.leader()
	d.stall(true)
	d.crash(old)
	next := d.leader(old)
	release()
	d.wantState(router, runningChild, a2u.Completed)

	// The new leader has delegated nothing yet, and knows where a stop must go.
	d.order(next, icon.Kill, icon.Order{Target: icon.Target{Task: killed.ID}})
	d.wantState(router, killedChild, a2u.Aborted)

	// Asked again, the router answers with the tasks that it has.
	d.stall(false)
	d.wantState(next, running, a2u.Completed)
	must.Do(approve(t.Context(), d.clients[router], waitingChild))
	d.wantState(next, waiting, a2u.Completed)
	d.await("the new leader has found the last delegate", func() bool {
		for _, err := range d.Node(d.leader()).Log().Read(t.Context(), eventlog.Filter{Task: aborted.ID, Kind: "delegation.sent"}) {
			return err == nil
		}
		return false
	})
	d.atLeader("abort", func(ctx context.Context, c *rpc.Client) error {
		_, err := a2u.NewClient(c).Abort(ctx, a2u.AbortInput{Metadata: a2u.Metadata{RequestID: "abort"}, TaskID: aborted.ID})
		return err
	})
	d.wantState(router, abortedChild, a2u.Aborted)
	for _, parent := range []a2u.Task{running, waiting, killed, aborted} {
		if tasks := slices.DeleteFunc(d.routersTasks(), func(t a2u.Task) bool { return t.ParentID != parent.ID }); len(tasks) != 1 {
			t.Errorf("%s has %d tasks on the router", parent.ID, len(tasks))
		}
	}
	d.wantWrites("+1 +2 +3")

	d.order(next, icon.Undo, icon.Order{Target: icon.Target{Task: running.ID}, TimeoutSeconds: 2})
	d.wantWrites("+1 +2 +3 -2 -1")
}
