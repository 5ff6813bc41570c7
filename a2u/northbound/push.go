package northbound

import (
	"context"
	"hash/maphash"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/internal/yang"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// An on-change subscription starts afresh, with a push-update, when it would
// have to remember more than this many list entries.
const (
	maxKnown = 4 * maxEntries
	maxDirty = maxEntries
)

type pushUpdate struct {
	ID       uint32         `json:"id"`
	Contents jsontext.Value `json:"datastore-contents"`
}

type pushChangeUpdate struct {
	ID      uint32 `json:"id"`
	Changes struct {
		Patch patch `json:"yang-patch"`
	} `json:"datastore-changes"`
}

// A patch is a YANG Patch (RFC 8072). Each edit is of one whole list entry.
type patch struct {
	ID    string `json:"patch-id"`
	Edits []edit `json:"edit"`
}

type edit struct {
	ID        string         `json:"edit-id" yang:"key"`
	Operation changeType     `json:"operation"`
	Target    string         `json:"target"`
	Value     jsontext.Value `json:"value,omitzero"`
}

// An entry names one intent, task or confirmation.
type entry struct {
	list *yang.Schema
	key  string
}

func (e entry) target() string {
	return "/ietf-nma-a2u:a2u/" + e.list.Name + "=" + strings.ReplaceAll(url.QueryEscape(e.key), "+", "%20")
}

// pushState is what a delivery from the datastore keeps (RFC 8641).
type pushState struct {
	due    <-chan time.Time // the next period, or the end of the dampening period
	anchor time.Time

	seed    maphash.Seed
	known   map[entry]uint64 // a hash of what the client holds of each entry
	dirty   map[entry]bool   // what may have changed since the last update
	patches uint32
}

func watchesChanges(scope Scope) bool {
	m := schemas()
	return scope.touches(m.a2u, m.intent) || scope.touches(m.a2u, m.task) || scope.touches(m.a2u, m.confirmation)
}

func (d *delivery) startPush(ctx context.Context, resync bool) error {
	p := d.terms.Periodic
	switch {
	case p == nil:
		return d.synchronize(ctx, resync || d.terms.OnChange.syncs())
	case p.Anchor.IsZero():
		d.push.anchor = time.Now()
		return d.pushDue(ctx)
	}
	d.push.anchor = p.Anchor
	d.awaitPeriod()
	return nil
}

// awaitPeriod waits for the next multiple of the period from the anchor (§4.2).
func (d *delivery) awaitPeriod() {
	period := d.terms.Periodic.Period.duration().Milliseconds()
	elapsed := (time.Now().UnixMilli() - d.push.anchor.UnixMilli()) % period
	d.push.due = time.After(time.Duration(period-(elapsed+period)%period) * time.Millisecond)
}

func (d *delivery) pushDue(ctx context.Context) error {
	if d.terms.Periodic == nil {
		return d.pushChanges(ctx)
	}
	defer d.awaitPeriod()
	root, err := d.sub.server.Select(ctx, d.sub.session, d.filter)
	if err != nil {
		return err
	}
	return d.pushAll(root)
}

func (d *delivery) pushAll(root *yang.Node) error {
	d.sub.sent.Add(1)
	return d.notify(schemas().update, pushUpdate{d.sub.id, yang.AppendJSON(nil, root.Nodes...)})
}

// synchronize makes the datastore as it is now the base of later changes.
func (d *delivery) synchronize(ctx context.Context, send bool) error {
	root, err := d.sub.server.Select(ctx, d.sub.session, d.filter)
	if err != nil {
		return err
	}
	d.push = pushState{seed: maphash.MakeSeed(), known: map[entry]uint64{}, dirty: map[entry]bool{}}
	for e, n := range entriesOf(root) {
		d.push.known[e] = maphash.Bytes(d.push.seed, yang.AppendJSON(nil, n))
	}
	if !send {
		return nil
	}
	return d.pushAll(root)
}

func entriesOf(root *yang.Node) map[entry]*yang.Node {
	entries := map[entry]*yang.Node{}
	for _, top := range root.Nodes {
		for _, n := range top.Nodes {
			if top.Schema == schemas().a2u && n.Kind == yang.List {
				entries[entry{n.Schema, n.KeyValues()[0]}] = n
			}
		}
	}
	return entries
}

// changed notes what an event touched, and reports it unless the dampening period is running.
func (d *delivery) changed(ctx context.Context, event a2u.Event) error {
	d.push.dirty[entry{schemas().task, event.TaskID}] = true
	if event.ConfirmationID != "" {
		d.push.dirty[entry{schemas().confirmation, event.ConfirmationID}] = true
	}
	switch {
	case len(d.push.dirty) > maxDirty, len(d.push.known) > maxKnown:
		return d.synchronize(ctx, d.terms.OnChange.syncs())
	case d.push.due != nil:
		return nil
	}
	return d.pushChanges(ctx)
}

func (d *delivery) pushChanges(ctx context.Context) error {
	d.push.due = nil
	root, touched, err := d.readDirty(ctx)
	if err == nil && d.filter != nil {
		root, err = d.filter.Select(root)
	}
	if err != nil {
		return err
	}
	update := pushChangeUpdate{ID: d.sub.id}
	patch, selected := &update.Changes.Patch, entriesOf(root)
	for _, e := range touched {
		if change := d.push.compare(e, selected[e]); change.Operation != "" && !slices.Contains(d.terms.OnChange.Excluded, change.Operation) {
			change.ID = "edit" + strconv.Itoa(len(patch.Edits)+1)
			patch.Edits = append(patch.Edits, change)
		}
	}
	if patch.Edits == nil {
		return nil
	}
	patch.ID = strconv.FormatUint(uint64(d.push.patches), 10)
	d.push.patches++
	if dampening := d.terms.OnChange.Dampening; dampening > 0 {
		d.push.due = time.After(dampening.duration())
	}
	d.sub.sent.Add(1)
	return d.notify(schemas().changeSet, update)
}

// readDirty returns the entries that may have changed, and a datastore of just those.
func (d *delivery) readDirty(ctx context.Context) (root *yang.Node, touched []entry, err error) {
	m, server := schemas(), d.sub.server
	keys := map[*yang.Schema][]string{}
	for e := range d.push.dirty {
		keys[e.list] = append(keys[e.list], e.key)
	}
	clear(d.push.dirty)
	if d.filter == nil || Scope(d.filter.Reach).touches(m.a2u, m.intent) {
		for _, id := range keys[m.task] { // an intent's state mirrors its task's
			task, err := server.config.Service.Task(ctx, d.sub.session.Caller, id)
			if err == nil {
				keys[m.intent] = append(keys[m.intent], task.IntentID)
			} else if !rpc.Is(err, rpc.NotFound) {
				return nil, nil, err
			}
		}
	}
	for _, list := range m.a2u.Children {
		slices.Sort(keys[list])
		for _, key := range keys[list] {
			touched = append(touched, entry{list, key})
		}
	}
	root, err = server.Read(ctx, d.sub.session, func(_, child *yang.Schema) yang.Reach { return yang.Reach{Keys: keys[child]} })
	return root, touched, err
}

// compare returns the edit that brings the client's copy of e to n, which is
// nil if e is not selected. The edit has no operation if nothing changed.
func (p *pushState) compare(e entry, n *yang.Node) edit {
	before, known := p.known[e]
	change := edit{Target: e.target()}
	if n == nil {
		if delete(p.known, e); known {
			change.Operation = "delete"
		}
		return change
	}
	change.Value = yang.AppendJSON(nil, n)
	p.known[e] = maphash.Bytes(p.seed, change.Value)
	if !known {
		change.Operation = "create"
	} else if p.known[e] != before {
		change.Operation = "replace"
	}
	return change
}
