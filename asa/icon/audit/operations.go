package audit

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/internal/hlc"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// The operations of the module tendril-audit. Any node serves them for the whole domain.
const (
	// OpTrajectory returns all that is on record of a task and of those that it delegated.
	OpTrajectory = rpc.Op[TrajectoryInput, Trajectory]("tendril-audit:trajectory")
	// OpWhy goes from a route, address, interface or alarm back to what changed it.
	OpWhy = rpc.Op[WhyInput, Explanation]("tendril-audit:why")
	// OpVerify checks logs against the checkpoints that other nodes hold.
	OpVerify = rpc.Op[Selection, Verification]("tendril-audit:verify")
	// OpCheckpoints returns the checkpoints that other nodes hold of some nodes' logs.
	OpCheckpoints = rpc.Op[Selection, Holdings]("tendril-audit:checkpoints")
	// OpClocks returns each node's time source and offset.
	OpClocks = rpc.Op[struct{}, Clocks]("tendril-audit:clocks")
	// OpAccept has the domain take a node's log as it is now, after a restore.
	OpAccept = rpc.Op[AcceptInput, Accepted]("tendril-audit:accept")
)

// Scope says who gave an answer.
type Scope struct {
	By string `json:"answered-by"`
	// Alone says why By answered from its own events only, without a supervisor.
	Alone string `json:"alone,omitzero"`
}

// TrajectoryInput names a task.
type TrajectoryInput struct {
	Task string `json:"task-id" yang:"mandatory"`
	// After is the stamp of the last entry that the caller has.
	After eventlog.Stamp `json:"after,omitzero,string"`
	// Brief leaves out each entry's body.
	Brief bool `json:"brief,omitzero"`
}

// A Trajectory is the record of a task on every node (ICON OBS-1 to OBS-4).
type Trajectory struct {
	Scope
	// Tasks has the task asked for, then each that was delegated after its parent.
	Tasks []Branch `json:"task,omitempty"`
	// Sources are the nodes that have a part in it.
	Sources []Source `json:"node,omitempty"`
	// Entries are in causal order. If More is set, ask again after the last.
	Entries []Entry `json:"entry,omitempty"`
	More    bool    `json:"more,omitzero"`
	// Undone is the last event in which a step was taken back, if any was, and
	// Standing counts the steps whose changes have not been.
	Undone   *Entry `json:"undone,omitzero"`
	Standing uint32 `json:"standing-steps,omitzero"`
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

// Far reports whether the clock is too far off for the order of events to hold.
func (r Reading) Far() bool { return time.Duration(r.Offset).Abs() > hlc.MaxLead }

// Clocks is the answer of [OpClocks].
type Clocks struct {
	Scope
	Sources []Source `json:"node,omitempty"`
}

// An Entry is an event, and what it says in one line of plain text.
type Entry struct {
	eventlog.Event
	Text string `json:"text,omitzero"`
}

// WhyInput says what to explain, in an operator's words.
type WhyInput struct {
	Thing string `json:"thing" yang:"mandatory,length=1..2048"`
}

// An Explanation lists the last change of each object that bears on a thing
// (ICON OBS-7). With no cause, Tendril did not do it.
type Explanation struct {
	Scope
	// Sought is the thing as it was understood.
	Sought string `json:"sought"`
	// Causes has the closest match first, and among equals the latest.
	Causes []Cause `json:"cause,omitempty"`
	More   bool    `json:"more,omitzero"`
	// Since is set if events from before it have expired.
	Since time.Time `json:"kept-since,omitzero"`
	// Unheard are the nodes whose latest events may be missing.
	Unheard []Source `json:"unheard,omitempty"`
}

// A Cause is one change of an object, and what led to it.
type Cause struct {
	Change Entry `json:"change"`
	// Tendril is false for a change that Tendril only saw happen. The rest is then empty.
	Tendril bool `json:"by-tendril"`
	// Superseded is set if someone else has changed the object since.
	Superseded bool `json:"superseded,omitzero"`
	// UndoneBy names who took the step back, if the change is that undoing.
	UndoneBy   string         `json:"undone-by,omitzero"`
	Intent     string         `json:"intent,omitzero"`
	Understood string         `json:"understood,omitzero"`
	Inference  string         `json:"inference,omitzero"`
	Confidence float64        `json:"confidence,omitzero,string"`
	StepReason string         `json:"step-reason,omitzero"`
	Call       jsontext.Value `json:"call,omitzero"`
	Requester  string         `json:"requester,omitzero"`
	Agent      string         `json:"agent,omitzero"`
	// Approvers is empty if policy asked for none. Rule is the one that decided.
	Approvers []string  `json:"approver,omitempty"`
	Rule      string    `json:"rule,omitzero"`
	Proof     Inclusion `json:"proof"`
}

// An Inclusion proves that an event is in its node's log (RFC 6962 §2.1.1).
type Inclusion struct {
	Checkpoint string   `json:"checkpoint"`
	Path       []string `json:"path,omitempty"`
}

// A Selection names nodes. None is all.
type Selection struct {
	Nodes []string `json:"node,omitempty"`
}

// A Verification is the answer of [OpVerify] (ICON OBS-5).
type Verification struct {
	Scope
	Logs []Report `json:"log,omitempty"`
}

// A Report says how one node's log has stood up to its checkpoints.
type Report struct {
	Node string `json:"node" yang:"key"`
	// Problems is empty if the log is intact.
	Problems []string `json:"problem,omitempty"`
	// Checked counts the events that were hashed. Of the others, Expired were
	// removed by retention, and Missed never reached the copy.
	Checked uint64 `json:"checked,string"`
	Expired uint64 `json:"expired,omitzero,string"`
	Missed  uint64 `json:"missed,omitzero,string"`
	// Vouched is the size of the latest checkpoint that the log matches, and
	// Holder who has it. Newer counts the events after it.
	Vouched uint64 `json:"vouched,string"`
	Holder  string `json:"holder,omitzero"`
	Newer   uint64 `json:"newer,string"`
	// Lost says why the node's own store could not be checked. The figures are
	// then those of the supervisor's copy.
	Lost string `json:"lost,omitzero"`
}

// Holdings is the answer of [OpCheckpoints].
type Holdings struct {
	Scope
	Held []Held `json:"held,omitempty"`
}

// Held is a checkpoint of one node in the hands of another.
type Held struct {
	Node       string `json:"node"`
	Holder     string `json:"holder"`
	Checkpoint string `json:"checkpoint"`
}

// AcceptInput names the node whose log has begun anew, and why.
type AcceptInput struct {
	Node   string `json:"node" yang:"mandatory"`
	Reason string `json:"reason" yang:"mandatory,length=1..1024"`
}

// Accepted is the answer of [OpAccept].
type Accepted struct {
	// KeptAs is the name under which the earlier copy can be exported.
	KeptAs  string   `json:"kept-as,omitzero"`
	Unheard []Source `json:"unheard,omitempty"`
}
