package resilience_test

import (
	"context"
	"errors"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/wait"
)

// A device is a tool whose objects hold text. It tells the world of each write.
type device struct{ *process }

// A setting is the parameters of a step. Its value is the name of its job, so
// every write shows whose it is.
type setting struct {
	Objects    []string `json:"objects"`
	Value      string   `json:"value"`
	Disruptive bool     `json:"disruptive"`
}

func set(node, id string, s setting) icon.Step {
	return icon.Step{ID: id, Node: node, Action: icon.Action{Tool: "device", Op: "set", Params: must.Get(json.Marshal(s))}}
}

var errDevice = errors.New("the device has failed")

func (device) Name() string { return "device" }

func (device) Read(context.Context, icon.Action) (jsontext.Value, error) { return nil, errDevice }

func (device) Check(context.Context, icon.Action) error { return errDevice }

func (d device) state(object string) *icon.State {
	if value, ok := d.objects[object]; ok {
		return &icon.State{Text: value}
	}
	return nil
}

func (d device) Diff(_ context.Context, a icon.Action) (diff icon.Diff, err error) {
	var s setting
	if err := json.Unmarshal(a.Params, &s); err != nil {
		return diff, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	diff.Impact.Disruptive = s.Disruptive
	for _, object := range s.Objects {
		if c := (icon.Change{Object: object, Before: d.state(object), After: &icon.State{Text: s.Value}}); !c.Before.Equal(c.After) {
			diff.Changes = append(diff.Changes, c)
		}
	}
	return diff, nil
}

func (d device) Verify(_ context.Context, diff icon.Diff) (standings []icon.Standing, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.fails() {
		return nil, errDevice
	}
	for _, c := range diff.Changes {
		standings = append(standings, c.Standing(d.state(c.Object)))
	}
	return standings, nil
}

func (d device) Apply(ctx context.Context, diff icon.Diff) error {
	return d.write(ctx, diff, d.applied)
}

func (d device) Undo(ctx context.Context, diff icon.Diff) error {
	return d.write(ctx, diff.Inverse(), d.undid)
}

// write takes a while over each object, so that an order can come in between. It
// may fail or crash before the first, halfway, or after the last.
func (d device) write(ctx context.Context, diff icon.Diff, observe func(icon.Change)) error {
	for _, c := range diff.Changes {
		if err := wait.For(ctx, 100*time.Millisecond); err != nil {
			return err
		}
		if !d.writeObject(c, observe) {
			return errDevice
		}
	}
	return nil
}

func (d device) writeObject(c icon.Change, observe func(icon.Change)) (ok bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.survives() || d.fails() {
		return false
	}
	observe(c)
	if delete(d.objects, c.Object); c.After != nil {
		d.objects[c.Object] = c.After.Text
	}
	return d.survives() && !d.fails()
}

func (d device) fails() bool {
	failing := !d.dead && time.Now().Before(d.flaky) && d.luck.IntN(3) == 0
	if failing {
		d.inflict("failed calls of a tool", "%s", d.name)
	}
	return failing
}

// A literalAgent proposes the plan that an intent spells out.
type literalAgent struct{}

func intentFor(plan icon.Plan) a2u.Intent { return a2u.Words(string(must.Get(json.Marshal(plan)))) }

func (literalAgent) Skills() []a2u.Skill { return nil }

func (literalAgent) Think(ctx context.Context, job nma.Job) (out nma.Outcome, err error) {
	err = json.Unmarshal([]byte(job.Intent.NaturalLanguage.Text), &out.Plan)
	return out, errors.Join(err, wait.For(ctx, 100*time.Millisecond))
}
