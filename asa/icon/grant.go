package icon

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/tendril/tendril/asa/icon/internal/lock"
	"github.com/tendril/tendril/internal/store"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// maxReviewAge is how long after its review a plan may start or resume. It is
// well within retention, so the journal still knows any plan that is replayed.
const maxReviewAge = 7 * 24 * time.Hour

// A grant is a plan that may run on this node while it holds its lock.
type grant struct {
	plan    *planRecord
	review  Review
	steps   map[string]ReviewedStep // this node's, by ID
	proofs  proofs
	checked checked
	// left is the state in which the plan's steps so far have left each object.
	left map[string]*State
	// underWay is set if the plan was running when the supervisor last answered.
	underWay bool
	expires  time.Time
}

// prepare decides whether a plan may run here, and locks what it will change.
// Every node of a plan is prepared before any is changed.
func (g *Gate) prepare(ctx context.Context, from string, r prepareRequest) (t ticket, err error) {
	review := r.Review
	digest, err := review.digest()
	switch {
	case err != nil || digest != review.Digest:
		err = refuse(CodeInvalidPlan, "the plan does not match its digest")
	case !g.runs(from, review.Task):
		err = g.notRunBy(from, review.Task)
	case time.Since(review.Time).Abs() > maxReviewAge:
		err = refuse(CodeStale, "the plan was reviewed at %s, more than %s ago; ask again", review.Time.Format(time.RFC3339), maxReviewAge)
	default:
		g.hearNews(ctx, true)
		if slices.ContainsFunc(review.Steps, func(s ReviewedStep) bool { return s.Node == g.self && len(s.Impact.Downed) > 0 }) {
			g.markCutOffs(ctx, review.Steps) // the network may have lost a path since the review
		}
		err = g.turn.do(ctx, func() (err error) {
			t, err = g.grant(ctx, r)
			return err
		})
	}
	return t, g.refused(review.Task, "", err)
}

func (g *Gate) grant(ctx context.Context, r prepareRequest) (ticket, error) {
	review, task := r.Review, r.Review.Task
	if err := cmp.Or(g.unshelveFor(ctx, task), g.orders.hold(task, true)); err != nil {
		return ticket{}, err
	}
	gr, err := g.resume(ctx, review, sortProofs(r.Approvals))
	if err != nil {
		return ticket{}, err
	}
	consent, err := g.admit(gr)
	if err != nil {
		return ticket{}, err
	}
	if spent, err := g.journal.spentElsewhere(ctx, consent.request, task); err != nil {
		return ticket{}, err
	} else if spent {
		return ticket{}, refuse(CodeDenied, "the request of %s was for another task", task.Requester.Name)
	}
	// A plan that waits its turn for a lock is judged on the state that it then finds.
	wanted := g.lockFor(gr, consent)
	if err := g.mayLock(wanted, consent); err != nil {
		return ticket{}, err
	}
	if err := g.judge(ctx, gr, consent, r.SignOffs); err != nil {
		return ticket{}, err
	}
	if gr.plan == nil {
		if err := g.record(ctx, gr, consent); err != nil {
			return ticket{}, err
		}
	}
	held, err := g.acquire(wanted, names(consent.approvers))
	if err != nil {
		return ticket{}, err
	}
	now := time.Now()
	maps.DeleteFunc(g.grants, func(_ string, old *grant) bool { return old.expires.Before(now) })
	gr.expires, gr.underWay = now.Add(time.Hour), gr.underWay || !g.contact.isLost(g.settings())
	g.grants[review.Digest] = gr
	return ticket{Digest: review.Digest, Token: held.Token}, nil
}

// admit verifies a plan's proofs and applies the fallback mode. It is asked
// before each step too, since a signer may have been revoked meanwhile.
func (g *Gate) admit(gr *grant) (consent, error) {
	c, err := g.verified(gr)
	if err == nil && gr.plan != nil && !c.byPerson() {
		err = g.outages.since(gr.plan.Started)
	}
	return c, cmp.Or(err, g.contact.permits(g.settings(), c.byPerson(), gr.underWay))
}

// resume returns a grant that knows what the journal says of the plan so far.
func (g *Gate) resume(ctx context.Context, review Review, p proofs) (*grant, error) {
	gr := &grant{review: review, proofs: p, steps: map[string]ReviewedStep{}, left: map[string]*State{}}
	for _, s := range review.Steps {
		if s.Node == g.self {
			gr.steps[s.ID] = s
		}
	}
	plans, err := g.journal.plans(ctx, `task = ?`, review.Task.ID)
	if err != nil {
		return nil, err
	}
	for _, p := range plans {
		same := p.Review.Digest == review.Digest
		if same && !p.ended.IsZero() || !same && review.Replaces != "" && p.Review.Replaces == review.Replaces {
			return nil, refuse(CodeKilled, "this plan has already ended on %s, and an approval works once", g.self)
		}
		if same {
			gr.plan = p
		}
	}
	entries, err := g.journal.entries(ctx, `digest = ?`, review.Digest)
	for _, e := range slices.Backward(entries) {
		gr.underWay = true
		gr.did(e.diff)
	}
	return gr, err
}

func (gr *grant) did(d Diff) {
	for _, c := range d.Changes {
		gr.left[c.Object] = c.After
	}
}

// judge puts the plan to this node's own policy, with this node's own diffs.
func (g *Gate) judge(ctx context.Context, gr *grant, c consent, signOffs []rpc.Envelope) error {
	review := gr.review
	q := Question{Review: &review, Approvers: c.approvers, hearsay: c.hearsay}
	verdict := provenance(review.Task)
	if len(gr.left) == 0 { // once it has begun, each step is judged as its turn comes
		now, err := g.preview(ctx, review.steps(g.self))
		if Code(err) == CodeInvalidPlan {
			return refuse(CodeStale, "the plan is stale: %v", err)
		} else if err != nil {
			return err
		}
		review.Steps = slices.Clone(review.Steps)
		for i, s := range review.Steps {
			if s.Node != g.self {
				continue
			}
			if err := cmp.Or(g.fresh(s, now[0]), g.mayOverrule(ctx, s, c)); err != nil {
				return err
			}
			review.Steps[i], now = now[0], now[1:]
			review.Steps[i].CutsOff = s.CutsOff
			verdict = verdict.Strictest(g.rate(q, &review.Steps[i]))
		}
	}
	q.Point, q.Task, q.Acting = BeforePlan, review.Task, true
	verdict = g.decide(q).Strictest(verdict)
	return cmp.Or(verdict.refusal(BeforePlan), c.satisfies(verdict, review.Task, g.self), g.signedOff(review, verdict, signOffs))
}

// mayOverrule refuses a step that would alter what a higher rank has set and
// which still stands (ICON CTL-12).
func (g *Gate) mayOverrule(ctx context.Context, s ReviewedStep, c consent) error {
	mine, who := c.rank()
	if mine == personRank {
		return nil
	}
	for _, change := range s.Changes {
		o, err := g.journal.owner(ctx, change.Object)
		if err != nil {
			return err
		}
		if o != nil && o.plan.Rank > mine && o.after.Equal(change.Before) {
			return refuse(CodeOutranked, "%s on %s was set by %s (task %s), who ranks higher than %s",
				change.Object, g.self, o.plan.Source, o.plan.Review.Task.ID, who)
		}
	}
	return nil
}

func (g *Gate) record(ctx context.Context, gr *grant, c consent) error {
	task := gr.review.Task
	gr.plan = &planRecord{Review: gr.review.heading(), Approvers: c.approvers, Started: time.Now().UTC()}
	gr.plan.Rank, gr.plan.Source = c.rank()
	return g.config.DB.Write(ctx, func(tx *store.Tx) error {
		return errors.Join(
			execJSON(tx, `INSERT INTO icon_plans (body, digest, task, started) VALUES (?, ?, ?, ?)`, gr.plan, gr.review.Digest, task.ID, gr.plan.Started.UnixNano()),
			g.journal.involve(tx, task, g.self),
			g.journal.spend(tx, c.request, task),
			g.config.Log.Append(tx, event(KindGranted, task, ""), gr.plan))
	})
}

func (g *Gate) lockFor(gr *grant, c consent) lock.Lock {
	rank, who := c.rank()
	l := lock.Lock{
		ID: gr.review.Digest, Owner: who, Task: gr.review.Task.ID, Rank: uint8(rank),
		Expires: time.Now().Add(g.settings().Lease), Reason: gr.review.Plan.Summary, Scope: []string{lock.Everything},
	}
	if !gr.review.Plan.Exclusive {
		objects := map[string]bool{}
		for _, s := range gr.steps {
			for _, change := range s.Changes {
				objects[change.Object] = true
			}
		}
		l.Scope = slices.Sorted(maps.Keys(objects))
	}
	return l
}

// granted returns the grant that a ticket stands for, and renews its lock.
func (g *Gate) granted(from string, t ticket) (*grant, error) {
	gr := g.grants[t.Digest]
	if gr == nil || !g.runs(from, gr.review.Task) {
		return nil, refuse(codeUnprepared, "%s has not prepared this plan", g.self)
	}
	gr.expires = time.Now().Add(time.Hour)
	_, err := g.renew(context.Background(), from, t)
	return gr, err
}

// release gives up a plan's lock.
func (g *Gate) release(ctx context.Context, from string, r releaseRequest) (nothing, error) {
	return nothing{}, g.turn.do(ctx, func() error {
		plan, err := g.journal.plan(ctx, r.Digest)
		if plan == nil || !g.runs(from, plan.Review.Task) {
			return err
		}
		if r.Final {
			return errors.Join(g.endPlan(ctx, r.Digest), g.handBack(ctx, plan))
		}
		delete(g.grants, r.Digest)
		g.withLocks(func(t *lock.Table) {
			if t.Lost(r.Digest) == nil { // or waiting would be a way round the fence
				t.Release(r.Digest)
			}
		})
		return nil
	})
}

// endPlan closes a plan for good: it can neither write nor take back any more.
func (g *Gate) endPlan(ctx context.Context, digest string) error {
	delete(g.grants, digest)
	g.withLocks(func(t *lock.Table) { t.Release(digest) })
	return g.config.DB.Write(context.WithoutCancel(ctx), func(tx *store.Tx) error { return g.journal.endPlan(tx, digest) })
}
