package icon

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/internal/store"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// OpSignOff is the work of the validate and execute roles (ICON CTL-6). Where
// policy asks for it, a plan starts only when a holder of each has signed its
// digest. It is sent to the node that runs the task.
const OpSignOff rpc.Op[SignOff, struct{}] = "tendril-icon:sign-off"

// A SignOff says that a plan is sound, or that it is to run now.
type SignOff struct {
	Duty       Duty   `json:"duty" yang:"mandatory"`
	PlanDigest string `json:"plan-digest" yang:"mandatory,length=1..512"`
}

// A Duty is a role that signs a plan off, and is neither proposing nor approving.
type Duty string

// The duties.
const (
	Validation = Duty(pki.Validate)
	Execution  = Duty(pki.Execute)
)

// Values lists the duties.
func (Duty) Values() []Duty { return []Duty{Validation, Execution} }

func (s SignOff) check(by rpc.Caller, t Task) error {
	if !slices.Contains(s.Duty.Values(), s.Duty) {
		return rpc.Errorf(rpc.InvalidRequest, "the duty is validate or execute, not %.20q", s.Duty)
	}
	if t.ID == "" || by.Tenant != "" && by.Tenant != t.Tenant || !strings.HasPrefix(s.PlanDigest, t.ID+"@") {
		return rpc.Errorf(rpc.NotFound, "no unfinished task of this node has the plan %.100q: `tendril task list` shows the tasks", s.PlanDigest)
	}
	return by.Require(pki.Role(s.Duty))
}

func (c *Coordinator) signOff(ctx context.Context, caller rpc.Caller, in SignOff) (struct{}, error) {
	g := c.gate
	var task Task
	for _, a := range g.activities() {
		if strings.HasPrefix(in.PlanDigest, a.Task.ID+"@") {
			task = a.Task
		}
	}
	proof, err := OpSignOff.Prove(g.config.Peers, caller, in)
	if err == nil {
		err = in.check(caller, task)
	}
	if err == nil {
		err = g.shareSignOff(task, in.Duty, proof)
	}
	if err != nil {
		return struct{}{}, err
	}
	defer g.orders.wake()
	return struct{}{}, g.config.DB.Write(ctx, func(tx *store.Tx) error {
		_, err := tx.Exec(`REPLACE INTO icon_signoffs VALUES (?, ?, ?, ?)`, task.ID, in.Duty, []byte(proof), time.Now().UnixNano())
		return errors.Join(err, g.config.Log.Append(tx, eventlog.Event{Kind: KindSignedOff, Task: task.ID, Actor: caller.Name}, in))
	})
}

// signOffs returns the latest signature for each duty. The gates judge them.
func (j journal) signOffs(ctx context.Context, task string) ([]rpc.Envelope, error) {
	return selectAll(ctx, j.db, scanValue[rpc.Envelope], `SELECT proof FROM icon_signoffs WHERE task = ?`, task)
}

// signedOff returns an error unless every duty that a verdict needs is done.
func (g *Gate) signedOff(r Review, v Verdict, proofs []rpc.Envelope) error {
	for _, duty := range v.Need.Duties {
		done := slices.ContainsFunc(proofs[:min(len(proofs), maxApprovals)], func(proof rpc.Envelope) bool {
			caller, in, err := OpSignOff.VerifyWithin(g.config.Peers, proof, maxReviewAge)
			return err == nil && in == SignOff{duty, r.Digest} && in.check(caller, r.Task) == nil
		})
		if !done {
			return refuse(CodeUnsigned, "it waits for a holder of the %s role: `tendril %s %s`", duty, duty, r.Digest)
		}
	}
	return nil
}
