package icon

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/internal/shared"
	"github.com/tendril/tendril/internal/store"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// This file lets one supervisor finish what another began (ICON CTL-15).
//
// A shared task's plan keeps its digest, and so its approvals, and each gate's
// journal knows which of its steps have been applied. Two fences keep a deposed
// supervisor from writing. It must confirm its term with the store before each
// step, and a gate takes a shared task only from the latest leader it knows of.

const (
	ordersKey     = "orders"
	runPrefix     = "runs/"
	signOffPrefix = "sign-offs/"
	trailPrefix   = "trails/"
)

// SharedKeys returns the keys under which the supervisors may hold something
// for a shared task. Whoever records the task's end deletes them.
func SharedKeys(task string) []string {
	keys := []string{runPrefix + task, trailPrefix + task}
	for _, duty := range Execution.Values() {
		keys = append(keys, signOffKey(task, duty))
	}
	return keys
}

func signOffKey(task string, duty Duty) string { return signOffPrefix + task + "/" + string(duty) }

// runs reports whether a node may run a task's plan here.
func (g *Gate) runs(node string, t Task) bool {
	if !t.Shared {
		return node == t.Origin
	}
	leader, err := g.config.Peers.Supervisor(g.life)
	return err == nil && node == leader
}

// notRunBy is the refusal for a node that may not. A new leader tries again,
// since word of its term may still be on the way.
func (g *Gate) notRunBy(node string, t Task) error {
	if t.Shared {
		return refuse(rpc.CodeBusy, "%s follows another supervisor than %s", g.self, node)
	}
	return refuse(CodeDenied, "%s cannot run a task of %s", node, t.Origin)
}

type sharedRun struct {
	Digest string    `json:"digest"`
	Record runRecord `json:"record"`
}

// inherit binds the run of a shared task to this supervisor's term, and reads how far it has got.
func (r *run) inherit(ctx context.Context) error {
	if !r.review.Task.Shared {
		return nil
	}
	if r.term = r.gate.config.Election.Term(); r.term == nil {
		return shared.ErrDeposed
	}
	stored, _, err := shared.Load[sharedRun](r.term, runPrefix+r.review.Task.ID)
	if err != nil || stored.Digest != r.review.Digest {
		return err
	}
	r.record, r.tried = stored.Record, len(r.review.Steps)
	if err := r.save(ctx, ""); err != nil { // so that an order finds the plan's nodes from here
		return err
	}
	if r.record.Ended {
		r.release(ctx, true)
	}
	return nil
}

// share stores the run's record for the next leader.
func (r *run) share() error {
	if r.term == nil {
		return nil
	}
	return r.term.Put(runPrefix+r.review.Task.ID, sharedRun{r.review.Digest, r.record})
}

// confirm returns an error if another supervisor may have taken the run over.
func (r *run) confirm() error {
	if r.term == nil {
		return nil
	}
	return r.term.Confirm()
}

// detach returns a context that ends with the run's term, or else with the gate, and not with ctx.
func (r *run) detach(ctx context.Context) (context.Context, context.CancelFunc) {
	if r.term != nil {
		return context.WithCancel(r.term.Context())
	}
	return r.gate.detach(ctx)
}

// trailed returns the task as its trail is to record it. A shared task's trail
// starts at the supervisor that ended its plan, and until then at none.
func (r *run) trailed() Task {
	t := r.review.Task
	if t.Shared && r.record.Ended {
		t.Shared, t.Origin = false, r.gate.self
	}
	return t
}

func (g *Gate) shareSignOff(t Task, duty Duty, proof rpc.Envelope) error {
	if !t.Shared {
		return nil
	}
	term := g.config.Election.Term()
	if term == nil {
		return refuse(rpc.CodeBusy, "%v", shared.ErrDeposed)
	}
	return term.Put(signOffKey(t.ID, duty), proof)
}

// signOffs returns the signatures that the task has been given, here or on an earlier leader.
func (r *run) signOffs(ctx context.Context) ([]rpc.Envelope, error) {
	proofs, err := r.gate.journal.signOffs(ctx, r.review.Task.ID)
	if r.term == nil {
		return proofs, err
	}
	for _, duty := range r.review.Verdict.Need.Duties {
		proof, found, failed := shared.Load[rpc.Envelope](r.term, signOffKey(r.review.Task.ID, duty))
		if err = errors.Join(err, failed); found {
			proofs = append(proofs, proof)
		}
	}
	return proofs, err
}

// A sharedTrail names the nodes to which a shared task has delegated work.
type sharedTrail struct {
	Tenant string   `json:"tenant,omitzero"`
	Nodes  []string `json:"node"`
}

// shareTrail lets the next leader stop that work before it has asked for it again.
func (g *Gate) shareTrail(ctx context.Context, t Task) error {
	term := g.config.Election.Term()
	if !t.Shared || !g.config.Election.Contested() {
		return nil
	} else if term == nil {
		return shared.ErrDeposed
	}
	return g.sharing.do(ctx, func() error {
		trail, err := g.journal.trail(ctx, t.ID, "")
		if err != nil {
			return err
		}
		return term.Put(trailPrefix+t.ID, sharedTrail{t.Tenant, trail.Nodes})
	})
}

func (g *Gate) inheritTrails(ctx context.Context, term *shared.Term) error {
	entries, err := term.Store.List(ctx, trailPrefix)
	if len(entries) == 0 {
		return err
	}
	return g.config.DB.Write(ctx, func(tx *store.Tx) (err error) {
		for _, entry := range entries {
			var trail sharedTrail
			if json.Unmarshal(entry.Value, &trail) == nil { // a damaged one must not keep everybody from leading
				task := Task{ID: strings.TrimPrefix(entry.Key, trailPrefix), Tenant: trail.Tenant, Shared: true}
				err = errors.Join(err, g.journal.involve(tx, task, trail.Nodes...))
			}
		}
		return err
	})
}

// inheritOrders obeys what earlier leaders were told.
func (g *Gate) inheritOrders(ctx context.Context, term *shared.Term) error {
	signed, _, err := shared.Load[[]signedOrder](term, ordersKey)
	for _, s := range signed {
		o, refused := g.open(s)
		if refused != nil || g.orders.find(o.key()) != nil {
			continue
		}
		if o.Order.Task == "" {
			_ = g.obeyMissed(ctx, o) // it is in force even if some part of it failed
		} else if _, forgot, refused := g.orders.add(o); refused == nil { // its task is adopted next, and meets it then
			g.save(o, forgot)
		}
	}
	return err
}

// shareOrders keeps the orders that bind the domain or a shared task in the
// store. It follows behind them: a stop takes effect first, and only its answer waits.
func (g *Gate) shareOrders(term *shared.Term) {
	var stored []*order
	term.Mirror(func() <-chan struct{} {
		changed := g.orders.changes()
		tasks := sync.OnceValue(func() []Activity {
			return slices.DeleteFunc(g.activities(), func(a Activity) bool { return !a.Task.Shared })
		})
		live := slices.DeleteFunc(g.orders.list(func(*order) bool { return true }), func(o *order) bool {
			return !o.target().wide() && !slices.ContainsFunc(tasks(), func(a Activity) bool { return o.concerns(a.Task) })
		})
		if !slices.Equal(live, stored) {
			signed := make([]signedOrder, len(live))
			for i, o := range live {
				signed[i] = o.Signed
			}
			if err := term.Put(ordersKey, signed); err != nil && term.Context().Err() == nil {
				g.config.Logger.Error("cannot share the orders in force", "error", err)
			}
			stored = live
		}
		return changed
	})
}
