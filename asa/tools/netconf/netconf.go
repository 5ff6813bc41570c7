// Package netconf is the gate's tool for devices that cannot run Tendril. It
// speaks NETCONF (RFC 6241) over SSH (RFC 6242), and needs none of their YANG modules.
//
// An action names one node by its path. Apply locks the device, edits the
// candidate, validates it and makes a confirmed commit. Commit confirms that. If
// this process dies in between, or the change locks it out, the device rolls
// back by itself. Host keys are always verified.
package netconf

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/tools/internal/action"
)

// Name is the tool's name in an [icon.Action].
const Name = "netconf"

// The operations. Each takes [Params].
const (
	OpGet       = "get"        // reads configuration and state, and answers with [Data]
	OpGetConfig = "get-config" // reads running, and answers with [Data]
	OpSet       = "set"        // creates or replaces a node
	OpDelete    = "delete"     // removes a node
	OpEquals    = "equals"     // checks that a node, state included, is as given
	OpAbsent    = "absent"     // checks that there is no such node
)

// Params name one node of one device.
type Params struct {
	Device string `json:"device"`
	// Path is like /ietf-interfaces:interfaces/interface[name='eth0']/description.
	// A read may also ask for /, which is everything.
	Path string `json:"path"`
	// Value is a leaf's text and XML a whole element. [OpSet] and [OpEquals] take one of them.
	Value *string `json:"value,omitzero"`
	XML   string  `json:"xml,omitzero"`
}

// Action returns the action that calls op with these parameters.
func (in Params) Action(op string) icon.Action { return action.New(Name, op, in) }

// Data is the answer to a read.
type Data struct {
	// XML is the node's element, or empty if the device has no such node.
	XML string `json:"xml"`
	// Pruned says that policy hides parts of the data, so that what is missing may exist.
	Pruned bool `json:"pruned,omitzero"`
}

// Tool is an [icon.Tool] and an [icon.Committer]. It is safe for concurrent use.
type Tool struct{ devices map[string]*device }

// New reads the devices' credentials. It connects to none until it is used.
func New(devices []Device) (*Tool, error) {
	t := &Tool{devices: map[string]*device{}}
	for _, config := range devices {
		d, err := newDevice(config)
		if err != nil {
			return nil, fmt.Errorf("device %q: %w", config.Name, err)
		}
		if t.devices[d.Name] != nil {
			return nil, fmt.Errorf("two devices are named %q", d.Name)
		}
		t.devices[d.Name] = d
	}
	return t, nil
}

// Close ends every session. Devices roll back what was not confirmed.
func (t *Tool) Close() error {
	for _, d := range t.devices {
		d.mu.Lock()
		d.release()
		d.mu.Unlock()
	}
	return nil
}

// Name implements [icon.Tool].
func (t *Tool) Name() string { return Name }

func (t *Tool) device(name string) (*device, error) {
	if d := t.devices[name]; d != nil {
		return d, nil
	}
	return nil, fmt.Errorf("no device is named %.60q; this node has %s", name, strings.Join(slices.Sorted(maps.Keys(t.devices)), ", "))
}

// parse reads an action whose op is one of ops.
func (t *Tool) parse(a icon.Action, ops ...string) (in Params, d *device, err error) {
	if !slices.Contains(ops, a.Op) {
		return in, nil, fmt.Errorf("the op here must be %s, not %.40q", strings.Join(ops, " or "), a.Op)
	}
	if in, err = action.Params[Params](a, maxReply); err != nil {
		return in, nil, err
	}
	if a.Op != OpSet && a.Op != OpEquals && (in.Value != nil || in.XML != "") {
		return in, nil, fmt.Errorf("%s takes no value or xml", a.Op)
	}
	d, err = t.device(in.Device)
	return in, d, err
}

// visit runs f for an action whose op is one of ops, on a session with its device.
func (t *Tool) visit(ctx context.Context, a icon.Action, ops []string, f func(*session, Params, path) error) error {
	in, d, err := t.parse(a, ops...)
	if err != nil {
		return err
	}
	return d.look(ctx, func(s *session) error {
		if in.Path == "/" && (a.Op == OpGet || a.Op == OpGetConfig) {
			return f(s, in, nil)
		}
		p, err := s.resolve(in.Path)
		if err != nil {
			return err
		}
		return f(s, in, p)
	})
}

// Read implements [icon.Tool].
func (t *Tool) Read(ctx context.Context, a icon.Action) (jsontext.Value, error) {
	return t.ReadPruned(ctx, a, nil)
}

// Check implements [icon.Tool].
func (t *Tool) Check(ctx context.Context, a icon.Action) error {
	return t.visit(ctx, a, []string{OpEquals, OpAbsent}, func(s *session, in Params, p path) (err error) {
		var wanted *element
		if a.Op == OpEquals {
			if wanted, err = in.node(p); err != nil {
				return err
			}
		}
		switch now, err := s.get(ctx, withState, p); {
		case err != nil || shown("", now).Equal(shown("", wanted)):
			return err
		case now == nil:
			return fmt.Errorf("it has no %s", p)
		default:
			return fmt.Errorf("%s is %.300s", p, now.line())
		}
	})
}

// Diff implements [icon.Tool]. It only reads running.
func (t *Tool) Diff(ctx context.Context, a icon.Action) (icon.Diff, error) {
	diffs, err := t.Preview(ctx, []icon.Action{a})
	if err != nil {
		return icon.Diff{}, err
	}
	return diffs[0], nil
}

// Preview implements [icon.Previewer], with one login to each device. It
// compares every action with running, so none can build on another.
func (t *Tool) Preview(ctx context.Context, actions []icon.Action) ([]icon.Diff, error) {
	params, byDevice := make([]Params, len(actions)), map[*device][]int{}
	for i, a := range actions {
		in, d, err := t.parse(a, OpSet, OpDelete)
		if err != nil {
			return nil, err
		}
		params[i], byDevice[d] = in, append(byDevice[d], i)
	}
	diffs := make([]icon.Diff, len(actions))
	for d, its := range byDevice {
		if err := d.look(ctx, func(s *session) (err error) {
			for _, i := range its {
				if diffs[i], err = s.diff(ctx, actions[i].Op, params[i]); err != nil {
					break
				}
			}
			return err
		}); err != nil {
			return nil, err
		}
	}
	return diffs, nil
}

// Verify implements [icon.Tool].
func (t *Tool) Verify(ctx context.Context, diff icon.Diff) ([]icon.Standing, error) {
	byDevice := map[string][]int{}
	for i, c := range diff.Changes {
		name, _ := splitObject(c.Object)
		byDevice[name] = append(byDevice[name], i)
	}
	standings := make([]icon.Standing, len(diff.Changes))
	for name, changes := range byDevice {
		d, err := t.device(name)
		if err != nil {
			return nil, err
		}
		if err := d.look(ctx, func(s *session) (err error) {
			for _, i := range changes {
				if standings[i], err = s.standing(ctx, diff.Changes[i]); err != nil {
					break
				}
			}
			return err
		}); err != nil {
			return nil, err
		}
	}
	return standings, nil
}

// Apply implements [icon.Tool]. The change lasts only if Commit follows in time.
func (t *Tool) Apply(ctx context.Context, diff icon.Diff) error {
	return t.write(ctx, diff, (*device).try)
}

// Commit implements [icon.Committer]. It returns nil only after the device has
// acknowledged the confirmation and running has been read.
func (t *Tool) Commit(ctx context.Context, diff icon.Diff) error {
	return t.write(ctx, diff, (*device).confirm)
}

// Undo implements [icon.Tool].
func (t *Tool) Undo(ctx context.Context, diff icon.Diff) error {
	return t.write(ctx, diff.Inverse(), func(d *device, ctx context.Context, s *session, c icon.Change) error {
		if err := d.try(ctx, s, c); err != nil {
			return err
		}
		return d.confirm(ctx, s, c)
	})
}

// Restore implements [icon.Restorer].
func (t *Tool) Restore(c icon.Change) (icon.Action, error) {
	var in Params
	if in.Device, in.Path = splitObject(c.Object); c.After == nil {
		return in.Action(OpDelete), nil
	}
	saved, err := savedIn(c.After)
	in.XML = saved.XML
	return in.Action(OpSet), err
}

// Retract implements [icon.Committer]. Undo has confirmed its own commit, so nothing is left to do.
func (t *Tool) Retract(context.Context, icon.Diff) error { return nil }

func (t *Tool) write(ctx context.Context, diff icon.Diff, f func(*device, context.Context, *session, icon.Change) error) error {
	for _, c := range diff.Changes {
		name, _ := splitObject(c.Object)
		d, err := t.device(name)
		if err != nil {
			return err
		}
		if err := d.locked(ctx, func(s *session) error { return f(d, ctx, s, c) }); err != nil {
			return err
		}
	}
	return nil
}
