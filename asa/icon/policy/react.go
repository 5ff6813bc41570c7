package policy

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/rendezvous/rpc"
)

const (
	// maxChores bounds the reactions under way, and likewise the webhooks. More wait in the log.
	maxChores = 64
	// maxTallies bounds the agents and objects whose deeds are counted at once.
	maxTallies = 10_000
)

// watchLog calls webhooks and sets off reactions for what the node logs.
func (s *Service) watchLog(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	var chores errgroup.Group
	defer chores.Wait() //nolint:errcheck // they log their own errors
	defer cancel()
	chores.SetLimit(maxChores)
	chores.Go(func() error {
		s.callWebhooks(ctx)
		return nil
	})
	counted := tallies{}
	for e, err := range s.config.Log.Follow(ctx, eventlog.Filter{After: s.opened}) {
		if err != nil {
			return err
		}
		reactions := s.current.Load().doc.Reactions
		for _, r := range reactions {
			for _, subject := range s.subjects(ctx, r, e) {
				if !counted.add(tally{r.Name, e.Actor, subject}, r, e.Time) {
					continue
				}
				in := incident{ID: fmt.Sprintf("%s-%d-%s", s.self, e.Seq, r.Name), Reaction: r.Name, Agent: e.Actor, Subject: subject, Task: e.Task}
				chores.Go(func() error {
					s.react(ctx, r, in)
					return nil
				})
				break
			}
		}
	}
	return nil
}

// subjects returns what an event counts towards for a reaction: nothing, the
// agent as a whole (""), or the objects that it changed.
func (s *Service) subjects(ctx context.Context, r reaction, e eventlog.Event) (subjects []string) {
	var cause rpc.Error
	switch {
	case r.On == onRefusal && e.Kind == icon.KindRefused:
		if json.Unmarshal(e.Body, &cause) == nil && cause.Code == icon.CodeDenied && (r.Rules == nil || slices.Contains(r.Rules, cause.Target)) {
			return []string{""}
		}
	case r.On == onFailure && e.Kind == icon.KindRunFailed:
		if json.Unmarshal(e.Body, &cause) == nil && cause.Code == icon.CodeFailed {
			return []string{""}
		}
	case r.On == onFlap && e.Kind == icon.KindRunCompleted:
		var last eventlog.Event
		for reviewed, err := range s.config.Log.Read(ctx, eventlog.Filter{Task: e.Task, Kind: icon.KindReviewed}) {
			if err == nil {
				last = reviewed
			}
		}
		var review icon.Review
		_ = json.Unmarshal(last.Body, &review) // a review that is gone counts for nothing
		for _, step := range review.Steps {
			for _, c := range step.Changes {
				subjects = append(subjects, c.Object+" on "+step.Node)
			}
		}
	}
	return subjects
}

type tally struct{ reaction, agent, subject string }

// tallies holds, for each deed that still counts, the time at which it stops counting.
type tallies map[tally][]time.Time

// add counts a deed. If that sets the reaction off, the count starts again.
func (t tallies) add(key tally, r reaction, now time.Time) (setOff bool) {
	lapsed := func(until time.Time) bool { return !until.After(now) }
	if len(t) >= maxTallies {
		maps.DeleteFunc(t, func(_ tally, deeds []time.Time) bool { return lapsed(deeds[len(deeds)-1]) })
		if len(t) >= maxTallies/2 {
			maps.DeleteFunc(t, func(key tally, _ []time.Time) bool { return key.subject != "" })
		}
	}
	t[key] = append(slices.DeleteFunc(t[key], lapsed), now.Add(r.Within))
	if setOff = len(t[key]) >= r.Count; setOff {
		delete(t, key)
	}
	return setOff
}

// An incident is what set a reaction off.
type incident struct {
	ID       string `json:"id"`
	Reaction string `json:"reaction"`
	Agent    string `json:"agent"`
	Subject  string `json:"subject,omitzero"`
	Task     string `json:"task-id"`
}

func (in incident) reason(r reaction) string {
	deeds := string(r.On) + "s"
	if r.On == onFlap {
		deeds = fmt.Sprintf("changes of %.200s", in.Subject)
	}
	return fmt.Sprintf("reaction %s: %d %s within %s, the last in task %.100s", r.Name, r.Count, deeds, r.Within, in.Task)
}

// react has the supervisor restrain this node's agent everywhere. Another node's
// agent, or its own while the supervisor is away, a node can stop only here.
func (s *Service) react(ctx context.Context, r reaction, in incident) {
	if a, _ := s.current.Load().agent(agentName(in.Agent)); r.LowerTo != "" && !r.LowerTo.below(a.Authority) {
		return
	}
	own := in.Agent == pki.AgentOf(s.self).Name
	if err := s.config.Log.Record(ctx, eventlog.Event{Kind: KindReacted, Task: in.Task, Actor: s.self, Object: in.Agent}, in.reason(r)); err != nil {
		s.config.Logger.Error("cannot log a reaction", "reaction", r.Name, "error", err)
	}
	if own && s.report(ctx, in) == nil {
		return
	}
	if r.Then == "" { // only the supervisor lowers authority, and the agent must not go on meanwhile
		r.Then = icon.Pause
	}
	if err := s.restrain(ctx, r, in); err != nil && ctx.Err() == nil {
		s.config.Logger.Error("cannot restrain an agent", "agent", in.Agent, "reaction", r.Name, "error", err)
	}
}

func (s *Service) report(ctx context.Context, in incident) error {
	ctx, cancel := context.WithTimeout(ctx, 2*pushTimeout)
	defer cancel()
	supervisor, err := s.config.Peers.Supervisor(ctx)
	if err == nil {
		_, err = opReact.Call(ctx, s.config.Peers.Client(supervisor), in)
	}
	return err
}

// reported takes a node's word about its own agent, and about no other.
func (s *Service) reported(ctx context.Context, caller rpc.Caller, in incident) (nothing, error) {
	reactions := s.current.Load().doc.Reactions
	i := slices.IndexFunc(reactions, func(r reaction) bool { return r.Name == in.Reaction })
	switch {
	case caller.Kind != pki.Node || in.Agent != pki.AgentOf(caller.Name).Name || !s.supervises():
		return nothing{}, rpc.Errorf(rpc.Forbidden, "a node reports only its own agent, and to the supervisor")
	case i < 0:
		return nothing{}, rpc.Errorf(rpc.NotFound, "the policy has no reaction named %.100q", in.Reaction)
	}
	return nothing{}, s.restrain(ctx, reactions[i], in)
}

func (s *Service) restrain(ctx context.Context, r reaction, in incident) error {
	if r.Then != "" {
		_, err := s.config.Coordinator().React(ctx, r.Then, icon.Order{ID: in.ID, Target: icon.Target{Agent: in.Agent}, Reason: in.reason(r)})
		return err
	}
	_, err := s.publish(ctx, s.self, func(next *edition, now *Policy) error {
		if a, _ := now.agent(agentName(in.Agent)); r.LowerTo.below(a.Authority) {
			next.Situation.setCap(Lowering{agentName(in.Agent), r.LowerTo, in.reason(r)})
		}
		return nil
	})
	return err
}
