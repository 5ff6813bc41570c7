package trust

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/asa/icon/policy"
	"github.com/tendril/tendril/internal/shared"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// The register of feedback is in the supervisors' shared store, by id.
const (
	keyPrefix   = "feedback/"
	idPrefix    = "feedback-"
	maxFeedback = 256
	maxVersions = 16 // of one feedback
)

// ListInput picks one feedback by its id, or those about a task, or else all.
type ListInput struct {
	ID   string `json:"id,omitzero"`
	Task string `json:"task-id,omitzero"`
}

// A FeedbackList is in the order given.
type FeedbackList struct {
	Feedback []Feedback `json:"feedback,omitempty"`
}

// A Choice names some lessons of a feedback. With no Sections it names all.
type Choice struct {
	ID       string           `json:"id" yang:"mandatory,length=1..256"`
	Sections []policy.Section `json:"section,omitempty"`
}

func (f Feedback) number() int {
	n, _ := strconv.Atoi(strings.TrimPrefix(f.ID, idPrefix)) // file made the id
	return n
}

func (s *Service) register(ctx context.Context) ([]Feedback, error) {
	entries, err := s.config.Shared.List(ctx, keyPrefix)
	all := make([]Feedback, len(entries))
	for i, entry := range entries {
		f := &all[i]
		err = errors.Join(err, json.Unmarshal(entry.Value, f))
		for _, l := range f.Lessons {
			if s.config.Policy.Holds(l.Section, f.ID) {
				f.InForce = append(f.InForce, l.Section)
			}
		}
	}
	slices.SortFunc(all, func(a, b Feedback) int { return cmp.Compare(a.number(), b.number()) })
	return all, err
}

// file gives f the next id, has finish complete it, and stores it. In a full
// register it displaces the oldest that is not in force.
func (s *Service) file(ctx context.Context, f *Feedback, finish func() error) error {
	for {
		all, err := s.register(ctx)
		if err != nil {
			return err
		}
		if f.ID = idPrefix + "1"; len(all) > 0 {
			f.ID = fmt.Sprint(idPrefix, all[len(all)-1].number()+1)
		}
		if err := finish(); err != nil {
			return err
		}
		value, err := json.Marshal(f)
		if err != nil {
			return err
		}
		writes := []shared.Write{{Key: keyPrefix + f.ID, Value: value}}
		if len(all) >= maxFeedback {
			i := slices.IndexFunc(all, func(f Feedback) bool { return f.InForce == nil })
			if i < 0 {
				return rpc.Errorf(rpc.Conflict, "%d pieces of feedback are in force, which is the limit; withdraw some, or rename their rules in the policy", len(all))
			}
			writes = append(writes, shared.Write{Key: keyPrefix + all[i].ID})
		}
		if err := s.config.Shared.Commit(ctx, shared.Revisions{keyPrefix + f.ID: 0}, writes...); !errors.Is(err, shared.ErrChanged) {
			return err
		}
	}
}

func (s *Service) list(ctx context.Context, caller rpc.Caller, in ListInput) (FeedbackList, error) {
	if err := reads(caller); err != nil {
		return FeedbackList{}, err
	}
	all, err := s.register(ctx)
	if err != nil {
		return FeedbackList{}, err
	}
	all = slices.DeleteFunc(all, func(f Feedback) bool { return in.ID != "" && f.ID != in.ID || in.Task != "" && f.Task != in.Task })
	if in.ID != "" && len(all) == 0 {
		return FeedbackList{}, rpc.Errorf(rpc.NotFound, "there is no feedback %.60q; `tendril feedback list` shows the ids", in.ID).WithTarget("id")
	}
	return FeedbackList{all}, nil
}

func (s *Service) accept(ctx context.Context, caller rpc.Caller, c Choice) (policy.Publication, error) {
	return s.decide(ctx, caller, c, KindAccepted, s.config.Policy.Learn)
}

func (s *Service) withdraw(ctx context.Context, caller rpc.Caller, c Choice) (policy.Publication, error) {
	return s.decide(ctx, caller, c, KindWithdrawn, s.config.Policy.Unlearn)
}

// decide leaves it to change to say who may alter policy.
func (s *Service) decide(ctx context.Context, caller rpc.Caller, c Choice, kind eventlog.Kind,
	change func(context.Context, rpc.Caller, string, []policy.Lesson) (policy.Publication, error),
) (policy.Publication, error) {
	found, err := s.list(ctx, caller, ListInput{ID: cmp.Or(c.ID, "none")})
	if err != nil {
		return policy.Publication{}, err
	}
	f := found.Feedback[0]
	v := Version{Withdrawn: kind == KindWithdrawn, By: caller.Name, Time: time.Now().UTC()}
	var lessons []policy.Lesson
	for _, l := range f.Lessons {
		if (c.Sections == nil || slices.Contains(c.Sections, l.Section)) && slices.Contains(f.InForce, l.Section) == v.Withdrawn {
			lessons, v.Sections = append(lessons, l), append(v.Sections, l.Section)
		}
	}
	if lessons == nil {
		verb := map[bool]string{false: "accept", true: "withdraw"}[v.Withdrawn]
		return policy.Publication{}, rpc.Errorf(rpc.Conflict, "%s has no such change left to %s; see `tendril feedback show %[1]s`", f.ID, verb)
	}
	published, err := change(ctx, caller, f.ID, lessons)
	if err != nil {
		return policy.Publication{}, err
	}
	ctx, v.Policy = context.WithoutCancel(ctx), published.Version
	err = shared.Update(ctx, s.config.Shared, keyPrefix+f.ID, func(stored *Feedback) error {
		if stored.ID == "" { // displaced meanwhile
			*stored = f
			stored.InForce = nil
		}
		stored.Versions = last(append(stored.Versions, v), maxVersions)
		return nil
	})
	return published, errors.Join(err, s.config.Log.Record(ctx, eventlog.Event{Kind: kind, Actor: caller.Name, Object: f.ID}, v))
}
