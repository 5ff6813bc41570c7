package linux

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/internal/store"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// The operations with which people see and move a node's baseline.
const (
	// OpDrift lists what differs from the baseline.
	OpDrift = rpc.Op[struct{}, DriftList]("tendril-linux:drift")
	// OpAccept makes differences part of the baseline, and lists them.
	OpAccept = rpc.Op[AcceptInput, DriftList]("tendril-linux:accept")
)

// AcceptInput names the objects to accept by their keys, or else says All.
type AcceptInput struct {
	Objects []string `json:"object,omitempty"`
	All     bool     `json:"all,omitzero"`
}

// A DriftList holds the latest [MaxListed] differences, oldest first.
type DriftList struct {
	Drift []Difference `json:"drift,omitempty"`
	// More counts those left out.
	More int `json:"more,omitzero"`
}

// A Difference is one object that is not as in the baseline. A text is empty
// where the object is absent.
type Difference struct {
	Time     time.Time `json:"time"`
	Object   string    `json:"object"`
	Baseline string    `json:"baseline,omitzero"`
	Now      string    `json:"now,omitzero"`
}

// A Companion is another tool of the router, with a baseline of its own.
type Companion interface {
	Differences(ctx context.Context) ([]Difference, error)
	// Accept makes the differences with the given keys part of the baseline.
	Accept(ctx context.Context, keys ...string) error
}

// Register serves [OpDrift] and [OpAccept], for the companion too. It tells
// accepted the keys that a person has accepted.
func (t *Tool) Register(mux *rpc.Mux, companion Companion, accepted func(ctx context.Context, keys ...string) error) {
	OpDrift.Handle(mux, func(ctx context.Context, caller rpc.Caller, _ struct{}) (DriftList, error) {
		if err := caller.RequireRead(); err != nil {
			return DriftList{}, err
		}
		drift, err := t.Drift(ctx)
		others, otherErr := companion.Differences(ctx)
		return listDrift(slices.DeleteFunc(drift, Change.Learnt), others), errors.Join(err, otherErr)
	})
	OpAccept.Handle(mux, func(ctx context.Context, caller rpc.Caller, in AcceptInput) (DriftList, error) {
		if err := caller.Require(pki.Approve); err != nil {
			return DriftList{}, err
		}
		if caller.Kind != pki.Person || caller.Tenant != "" {
			return DriftList{}, rpc.Errorf(rpc.Forbidden, "only a person who belongs to no tenant may move the baseline")
		}
		if in.All == (len(in.Objects) > 0) {
			return DriftList{}, rpc.Errorf(rpc.InvalidRequest, "name the objects to accept, or else ask for all")
		}
		changes, others, err := t.acceptWith(ctx, companion, caller.Name, in)
		if errors.Is(err, errNoDrift) {
			return DriftList{}, rpc.Errorf(rpc.NotFound, "%w; `tendril drift` lists what does", err)
		} else if err != nil || len(changes)+len(others) == 0 {
			return DriftList{}, err
		}
		keys := keysOf(others)
		for _, c := range changes {
			keys = append(keys, c.Key())
		}
		return listDrift(changes, others), accepted(ctx, keys...)
	})
}

func (t *Tool) acceptWith(ctx context.Context, companion Companion, person string, in AcceptInput) (own []Change, others []Difference, err error) {
	if others, err = companion.Differences(ctx); err != nil {
		return nil, nil, err
	}
	others = without(others, func(d Difference) bool { return !in.All && !slices.Contains(in.Objects, d.Object) })
	keys := keysOf(others)
	if rest := without(in.Objects, func(key string) bool { return slices.Contains(keys, key) }); in.All || len(rest) > 0 {
		own, err = t.Accept(ctx, person, rest...)
	}
	if err != nil || len(others) == 0 {
		return own, nil, err
	}
	if err := companion.Accept(ctx, keys...); err != nil {
		return nil, nil, err
	}
	return own, others, t.db.Write(ctx, func(tx *store.Tx) error {
		for _, d := range others[:min(len(others), maxLogged)] {
			if err := t.events.Append(tx, eventlog.Event{Kind: eventAccepted, Actor: person, Object: d.Object}, d); err != nil {
				return err
			}
		}
		return nil
	})
}

func keysOf(differences []Difference) (keys []string) {
	for _, d := range differences {
		keys = append(keys, d.Object)
	}
	return keys
}

func listDrift(changes []Change, others []Difference) DriftList {
	list := DriftList{More: max(len(changes)+len(others)-MaxListed, 0)}
	skipped := min(list.More, len(changes))
	for _, c := range changes[skipped:] {
		d := Difference{Time: c.Time, Object: c.Key()}
		if c.Before != nil {
			d.Baseline = c.Before.String()
		}
		if c.After != nil {
			d.Now = c.After.String()
		}
		list.Drift = append(list.Drift, d)
	}
	list.Drift = append(list.Drift, others[list.More-skipped:]...)
	return list
}
