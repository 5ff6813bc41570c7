package audit

import (
	"time"

	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// The operations of the module tendril-audit. Any node serves them for the whole domain.
const (
	// OpTrajectory returns all that is on record of a task and of those that it delegated.
	OpTrajectory = rpc.Op[TrajectoryInput, Trajectory]("tendril-audit:trajectory")
)

// TrajectoryInput names a task.
type TrajectoryInput struct {
	Task string `json:"task-id" yang:"mandatory"`
	// Skip is how many entries the caller has from earlier answers.
	Skip uint32 `json:"skip,omitzero"`
	// Brief leaves out each entry's body.
	Brief bool `json:"brief,omitzero"`
}

// A Trajectory is the record of a task on every node (ICON OBS-1 to OBS-4).
type Trajectory struct {
	// Tasks has the task asked for, then each that was delegated after its parent.
	Tasks []Branch `json:"task,omitempty"`
	// Sources are the nodes that have a part in it.
	Sources []Source `json:"node,omitempty"`
	// Entries are in causal order. If More is set, ask again and skip these.
	Entries []Entry `json:"entry,omitempty"`
	More    bool    `json:"more,omitzero"`
	// Undone is the last order that took back a change of the task, if any did.
	Undone *Entry `json:"undone,omitzero"`
	// Pseudonymous is set for a reader who may see neither topology nor prompts.
	Pseudonymous bool `json:"pseudonymous,omitzero"`
}

// A Branch is one task in a tree of delegations.
type Branch struct {
	ID     string `json:"task-id" yang:"key"`
	Parent string `json:"parent,omitzero"`
	Node   string `json:"node,omitzero"`
}

// A Source is a node whose events an answer draws on.
type Source struct {
	Node string `json:"name" yang:"key"`
	// Problem says why its latest events may be missing from the answer.
	Problem string `json:"problem,omitzero"`
	// Clock is absent if the node did not answer.
	Clock *Reading `json:"clock,omitzero"`
}

// A Reading is a node's time of day and where it comes from (ICON OBS-8).
type Reading struct {
	Time   time.Time `json:"time"`
	Source string    `json:"source"`
	// Offset is how far it is ahead of the clock of the node that answers, give or take Error.
	Offset eventlog.Duration `json:"offset-ns,string"`
	Error  eventlog.Duration `json:"error-ns,string"`
}

// An Entry is an event, and what it says in one line of plain text.
type Entry struct {
	eventlog.Event
	Text string `json:"text,omitzero"`
}
