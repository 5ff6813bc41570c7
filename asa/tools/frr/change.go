package frr

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/tools/internal/action"
)

// Diff works out what [Set] or [Delete] would change.
func (t *Tool) Diff(ctx context.Context, a icon.Action) (icon.Diff, error) {
	if a.Op != opSet && a.Op != opDelete {
		return icon.Diff{}, fmt.Errorf("the tool %s has no change called %.40q; it has %s and %s", Name, a.Op, opSet, opDelete)
	}
	s, err := action.Params[Statement](a, maxParams)
	if err == nil {
		err = s.Check()
	}
	if err != nil {
		return icon.Diff{}, err
	}
	state, err := t.state(ctx)
	if err != nil {
		return icon.Diff{}, err
	}
	c := Change{Before: state.Config.index()[s.Key()], After: s}
	if a.Op == opDelete {
		if c.Before != s {
			return icon.Diff{}, nil
		}
		c.After = Statement{}
	}
	if c.Before == c.After {
		return icon.Diff{}, nil
	}
	if err := state.Config.allows(c); err != nil {
		return icon.Diff{}, err
	}
	change := icon.Change{Object: s.Key(), Before: stateOf(c.Before), After: stateOf(c.After)}
	return icon.Diff{Changes: []icon.Change{change}, Impact: impact(c, state)}, nil
}

// allows refuses a change that would bring or take more than its own statement.
func (c Config) allows(change Change) error {
	if err := c.routes(change); err != nil {
		return err
	}
	if renumbers(change) && (change.Before.Line == "" || change.After.Line == "") {
		return errors.New("the tool can change BGP's AS, but neither starts nor ends BGP")
	}
	return nil
}

// routes returns an error unless the protocol that a change is for is configured.
// A daemon that has just started has nothing, until vtysh gives it frr.conf.
func (c Config) routes(change Change) error {
	for _, p := range []Protocol{BGP, OSPF, OSPF6} {
		if !slices.Equal(daemonsOf(change.Statement()), []Daemon{p.Daemon()}) {
			continue
		}
		if _, ok := c.Find("", p.Router()); !ok {
			return fmt.Errorf("FRR has no %q here, or its daemon is not running", p.Router())
		}
	}
	return nil
}

func renumbers(c Change) bool { return c.Statement().Key() == Name+" "+UnderBGP }

func stateOf(s Statement) *icon.State {
	if s.Line == "" {
		return nil
	}
	data, _ := json.Marshal(s) // it is valid UTF-8
	return &icon.State{Text: s.String(), Data: data}
}

func changesOf(d icon.Diff) ([]Change, error) {
	changes := make([]Change, len(d.Changes))
	for i, c := range d.Changes {
		for s, state := range map[*Statement]*icon.State{&changes[i].Before: c.Before, &changes[i].After: c.After} {
			if state == nil {
				continue
			}
			if err := errors.Join(json.Unmarshal(state.Data, s), s.Check()); err != nil {
				return nil, fmt.Errorf("%s: %w", c.Object, err)
			}
		}
	}
	return changes, nil
}

// Verify says how each change stands in the running configuration.
func (t *Tool) Verify(ctx context.Context, d icon.Diff) ([]icon.Standing, error) {
	changes, err := changesOf(d)
	if err != nil {
		return nil, err
	}
	config, up, err := t.running(ctx)
	if err != nil {
		return nil, err
	}
	index, standings := config.index(), make([]icon.Standing, len(changes))
	for i, c := range d.Changes {
		if _, err := holders(changes[i], up); err != nil {
			return nil, err
		}
		if err := config.routes(changes[i]); err != nil {
			return nil, err
		}
		standings[i] = c.Standing(stateOf(index[c.Object]))
	}
	return standings, nil
}

// holders returns those of the running daemons that a change is for.
func holders(c Change, up []Daemon) ([]Daemon, error) {
	wanted := daemonsOf(c.Statement())
	found := slices.DeleteFunc(slices.Clone(wanted), func(d Daemon) bool { return !slices.Contains(up, d) })
	if len(found) == 0 {
		return nil, fmt.Errorf("%s %w", wanted[0], errAbsent)
	}
	return found, nil
}

// Undo takes each change back.
func (t *Tool) Undo(ctx context.Context, d icon.Diff) error { return t.Apply(ctx, d.Inverse()) }

// Apply makes each change. If FRR makes anything else of one, that is taken back.
func (t *Tool) Apply(ctx context.Context, d icon.Diff) error {
	changes, err := changesOf(d)
	for _, c := range changes {
		if err == nil {
			err = t.apply(context.WithoutCancel(ctx), c) // half a change is worse than a late one
		}
	}
	return err
}

func (t *Tool) apply(ctx context.Context, c Change) error {
	before, up, err := t.running(ctx)
	if err != nil {
		return err
	}
	if err := before.allows(c); err != nil {
		return err
	}
	// Diff lets this pass, since earlier steps of a plan may remove the rest.
	if s := c.Before; strings.Contains(s.Line, " remote-as ") && c.After.Line == "" {
		if i := slices.IndexFunc(before, func(o Statement) bool { return o != s && o.Peer() == s.Peer() }); i >= 0 {
			return fmt.Errorf("removing the neighbour %s would also remove %q", s.Peer(), hide(before[i].Line))
		}
	}
	refusal := t.send(ctx, c, before, up)
	after, _, err := t.running(ctx)
	if err != nil {
		return errors.Join(refusal, err)
	}
	made := before.compare(after)
	if refusal == nil && slices.Equal(made, []Change{c}) {
		return nil
	}
	if refusal == nil {
		refusal = fmt.Errorf("FRR did not take %q as it is written: it is a default, or displaces another statement", c.Statement())
	}
	if renumbers(c) { // start afresh from what was there
		back := c.Inverse()
		back.Before, _ = after.Find("", UnderBGP)
		return errors.Join(refusal, t.send(ctx, back, before, up))
	}
	for _, stray := range slices.Backward(made) {
		refusal = errors.Join(refusal, t.send(ctx, stray.Inverse(), before, up))
	}
	return refusal
}

// send gives a change to its daemons, whose configuration is c.
func (t *Tool) send(ctx context.Context, change Change, c Config, up []Daemon) error {
	targets, err := holders(change, up)
	for _, d := range targets {
		if err == nil {
			_, err = t.talk(ctx, d, append([]string{"configure terminal"}, c.commands(change)...)...)
		}
	}
	return err
}

// commands returns the commands that make a change, from the top of the configuration.
func (c Config) commands(change Change) (commands []string) {
	s := change.Statement()
	if s.Under != "" {
		commands = strings.Split(s.Under, nested)
		if bgp, ok := c.Find("", UnderBGP); ok && commands[0] == UnderBGP {
			commands[0] = bgp.Line
		}
	}
	if f, _ := formOf(s); change.Before.Line != "" && (change.After.Line == "" || !f.inPlace) {
		if positive, ok := strings.CutPrefix(change.Before.Line, "no "); ok {
			commands = append(commands, positive)
		} else {
			commands = append(commands, "no "+positive)
		}
	}
	if change.After.Line != "" {
		commands = append(commands, change.After.Line)
	}
	if !renumbers(change) {
		return commands
	}
	// FRR cannot change its AS, so the block is made again. Its passwords go
	// from the daemon straight back to it.
	under := UnderBGP
	for _, s := range c {
		if s.Under != UnderBGP && !strings.HasPrefix(s.Under, UnderBGP+nested) {
			continue
		}
		if s.Under != under {
			commands = append(append(commands, "end", "configure terminal", change.After.Line), strings.Split(s.Under, nested)[1:]...)
		}
		commands, under = append(commands, s.Line), s.Under
	}
	return commands
}

// Restore implements [icon.Restorer].
func (*Tool) Restore(c icon.Change) (icon.Action, error) {
	changes, err := changesOf(icon.Diff{Changes: []icon.Change{c}})
	if err != nil {
		return icon.Action{}, err
	}
	return changes[0].Action(), nil
}
