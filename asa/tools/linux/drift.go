package linux

import (
	"context"
	"errors"
	"time"

	"github.com/tendril/tendril/acp/pki"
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

// Register serves [OpDrift] and [OpAccept]. It tells accepted the keys that a
// person has accepted.
func (t *Tool) Register(mux *rpc.Mux, accepted func(ctx context.Context, keys ...string) error) {
	OpDrift.Handle(mux, func(ctx context.Context, caller rpc.Caller, _ struct{}) (DriftList, error) {
		if err := caller.RequireRead(); err != nil {
			return DriftList{}, err
		}
		drift, err := t.Drift(ctx)
		return listDrift(drift), err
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
		changes, err := t.Accept(ctx, caller.Name, in.Objects...)
		if errors.Is(err, ErrNoDrift) {
			return DriftList{}, rpc.Errorf(rpc.NotFound, "%w; `tendril drift` lists what does", err)
		} else if err != nil || len(changes) == 0 {
			return DriftList{}, err
		}
		keys := make([]string, len(changes))
		for i, c := range changes {
			keys[i] = c.Key()
		}
		return listDrift(changes), accepted(ctx, keys...)
	})
}

func listDrift(changes []Change) DriftList {
	list := DriftList{More: max(len(changes)-MaxListed, 0)}
	for _, c := range changes[list.More:] {
		d := Difference{Time: c.Time, Object: c.Key()}
		if c.Before != nil {
			d.Baseline = c.Before.String()
		}
		if c.After != nil {
			d.Now = c.After.String()
		}
		list.Drift = append(list.Drift, d)
	}
	return list
}
