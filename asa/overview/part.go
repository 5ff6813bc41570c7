package overview

import (
	"context"
	"fmt"
	"hash/fnv"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/internal/wait"
	"github.com/tendril/tendril/internal/words"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// What one node reports at most.
const (
	maxWaiting = 200
	maxRunning = 50
	maxEnded   = 20
	maxHolds   = 200
	maxSteps   = 32
	maxSummary = 500 // bytes
)

const (
	// quietFor is how long a node with no news keeps its answer back.
	quietFor = 10 * time.Second
	// lookEvery is how often it looks for news meanwhile, and so how often a busy node reports.
	lookEvery = 250 * time.Millisecond
	// proofKeepsFor bounds how long a node can go on reading in a caller's name.
	proofKeepsFor = rpc.MaxClockSkew + 2*keepFor
)

const opPart = rpc.Op[partRequest, part]("tendril-overview:part")

type partRequest struct {
	Proof rpc.Envelope // the caller's request for OpGet
	Seen  uint64       // the version that the asker has, if any
}

// A part is what one node adds to an overview. It has only its Version if that was seen.
type part struct {
	Version   uint64
	Agents    []string
	Fallback  icon.Fallback
	Adjacent  []nma.Adjacency
	Holds     []icon.Hold
	Tasks     []Task
	Truncated bool
}

func (s *Service) servePart(ctx context.Context, _ rpc.Caller, in partRequest) (part, error) {
	viewer, asked, err := OpGet.VerifyWithin(s.config.Peers, in.Proof, proofKeepsFor)
	if err == nil {
		err = viewer.RequireRead()
	}
	if err != nil {
		return part{}, err
	}
	if asked.Waiting {
		p := part{Version: s.version()}
		err := s.addTasks(ctx, viewer, &p, waitingTasks())
		return p, err
	}
	for start := time.Now(); s.version() == in.Seen; {
		if time.Since(start) >= quietFor {
			return part{Version: in.Seen}, nil
		}
		if err := wait.For(ctx, lookEvery); err != nil {
			return part{}, err
		}
	}
	return s.ownPart(ctx, viewer)
}

// version changes when the node's part may have. Tasks and orders write to
// the log, and a new leader takes tasks over.
func (s *Service) version() uint64 {
	h := fnv.New64a()
	fmt.Fprint(h, s.config.Log.Last(), s.config.Adjacent(), s.config.Gate.FallbackInForce(), s.config.Peers.Term())
	return h.Sum64()
}

func (s *Service) ownPart(ctx context.Context, viewer rpc.Caller) (part, error) {
	c := s.config
	p := part{
		Version: s.version(), Agents: append([]string{pki.AgentOf(c.Peers.Self()).Name}, c.Agents...),
		Fallback: c.Gate.FallbackInForce(), Adjacent: c.Adjacent(), Holds: c.Gate.Holds(viewer.Identity),
	}
	if extra := len(p.Holds) - maxHolds; extra > 0 { // a stop of the whole domain is never left out
		p.Holds, p.Truncated = append(slices.DeleteFunc(p.Holds[:extra:extra], func(h icon.Hold) bool { return !h.All }), p.Holds[extra:]...), true
	}
	err := s.addTasks(ctx, viewer, &p, waitingTasks(),
		a2u.Page{Limit: maxRunning, States: []a2u.TaskState{a2u.Pending, a2u.Analyzing, a2u.Planning, a2u.Executing}},
		a2u.Page{Limit: maxEnded, States: []a2u.TaskState{a2u.Completed, a2u.Failed, a2u.Aborted}})
	return p, err
}

func waitingTasks() a2u.Page {
	return a2u.Page{Limit: maxWaiting, States: []a2u.TaskState{a2u.AwaitingConfirmation, a2u.AwaitingClarification}}
}

func (s *Service) addTasks(ctx context.Context, viewer rpc.Caller, p *part, pages ...a2u.Page) error {
	for _, page := range pages {
		list, err := s.config.Tasks.Tasks(ctx, viewer, page)
		if err != nil {
			return err
		}
		p.Truncated = p.Truncated || list.Next != "" && !page.States[0].Final()
		active := map[string]icon.Task{} // read after each list, so that it has all that are in the list and still run
		for _, a := range s.config.Tasks.Active() {
			active[a.Task.ID] = a.Task
		}
		for _, task := range list.Entries {
			running, here := active[task.ID]
			if !here && !task.State.Final() { // it has just ended, or is a copy of the leading supervisor's
				continue
			}
			t, err := s.describe(ctx, viewer, task, running)
			if err != nil {
				return err
			}
			// A task that moved on between two lists is in both.
			p.Tasks = append(slices.DeleteFunc(p.Tasks, func(earlier Task) bool { return earlier.ID == t.ID }), t)
		}
	}
	return nil
}

func (s *Service) describe(ctx context.Context, viewer rpc.Caller, task a2u.Task, active icon.Task) (Task, error) {
	t := Task{
		ID: task.ID, Title: task.Title, Tenant: task.TenantID, State: task.State,
		Created: task.CreatedAt, Updated: task.UpdatedAt, Summary: words.Shorten(task.Result.Summary, maxSummary),
	}
	for _, step := range task.Plan[:min(len(task.Plan), maxSteps)] {
		t.Steps = append(t.Steps, Step{step.ID, step.Status})
	}
	if !task.State.Final() {
		t.Agent, t.Requester, t.Touches, t.Mode = active.Agent.Name, active.Requester.Name, active.Nodes, s.config.Gate.ModeOf(active)
	}
	if task.State != a2u.AwaitingConfirmation {
		return t, nil
	}
	c, err := s.config.Tasks.Confirmation(ctx, viewer, task.ConfirmationID)
	if err != nil {
		return t, err
	}
	var review icon.Review
	if err := json.Unmarshal(c.Context, &review); err != nil {
		return t, fmt.Errorf("the plan of %s: %w", task.ID, err)
	}
	t.Touches = review.Task.Nodes
	t.Confirmation = Confirmation{c.ID, words.Shorten(c.Summary, maxSummary), review.Risk().Max(review.Verdict.Risk), review.Verdict.Rule, c.ExpiresAt}
	return t, nil
}
