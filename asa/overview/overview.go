// Package overview shows a whole domain at a glance: its nodes and links, the
// orders in force, and one queue of every node's tasks, confirmations and
// questions (ICON ARC-11).
//
// Any node answers [OpGet]. It passes the caller's signed request to each other
// node, which applies the caller's roles and tenant to its own part. So no node
// needs a right to read the others, and the overview works without a supervisor.
package overview

import (
	_ "embed"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// OpGet returns the overview, to any role that may read.
const OpGet = rpc.Op[Input, Overview]("tendril-overview:get-overview")

//go:embed tendril-overview.yang
var moduleSource string

// Module returns the YANG module tendril-overview, for RESTCONF and NETCONF to serve.
func Module() a2u.Module {
	return a2u.Module{
		Name: "tendril-overview", Namespace: "urn:tendril:yang:tendril-overview", Revision: "2027-01-02",
		Source: moduleSource, Operations: []a2u.Operation{a2u.Declare(OpGet)},
	}
}

// Input is the input of [OpGet].
type Input struct {
	// Live is for a caller that asks again and again. Nodes then report their
	// changes as they happen, and each answer comes from memory.
	Live bool `json:"live,omitzero"`
	// Waiting asks only for the tasks that wait for a person, and the nodes that
	// were asked for them. In a large domain those are few. It overrides Live.
	Waiting bool `json:"waiting,omitzero"`
}

// An Overview is a domain at one moment.
type Overview struct {
	Time  time.Time `json:"time"`
	Nodes []Node    `json:"node,omitempty"`
	Links []Link    `json:"link,omitempty"`
	Holds []Hold    `json:"hold,omitempty"`
	// Tasks has first those that wait for a person, then those under way, then
	// the latest that have ended.
	Tasks []Task `json:"task,omitempty"`
	// Truncated says that some unfinished tasks or holds are left out.
	Truncated bool `json:"truncated,omitzero"`
}

// A Node is a member of the domain.
type Node struct {
	Name       string   `json:"name" yang:"key"`
	Supervisor bool     `json:"supervisor,omitzero"`
	Agents     []string `json:"agent,omitempty"`
	// Fallback is set while the node has lost its supervisor.
	Fallback icon.Fallback `json:"fallback,omitzero"`
	// Problem says why the node's part is missing, or is as it was last heard.
	Problem string `json:"problem,omitzero"`
}

// A Link joins two neighbours of the control plane. A is the first by name.
// Parallel links are one Link, which is up if any of them is.
type Link struct {
	A  string `json:"a"`
	B  string `json:"b"`
	Up bool   `json:"up"`
	// Down names the ends that have lost the other, as NODE:INTERFACE.
	Down []string `json:"down,omitempty"`
}

// A Hold is an order in force, and the nodes that say that they obey it.
type Hold struct {
	icon.Hold
	Nodes []string `json:"node,omitempty"`
}

// A Task is a task without its bulk, which its Node has.
type Task struct {
	ID      string        `json:"task-id" yang:"key"`
	Node    string        `json:"node"`
	Title   string        `json:"title,omitzero"`
	Tenant  string        `json:"tenant,omitzero"`
	State   a2u.TaskState `json:"state"`
	Created time.Time     `json:"created-at"`
	Updated time.Time     `json:"updated-at"`
	// Summary is the start of the result so far, or the agent's question.
	Summary string `json:"summary,omitzero"`
	// Steps has the state of each of the plan's first steps.
	Steps []Step `json:"step,omitempty"`

	// The rest is set only until the task ends.

	Agent     string    `json:"agent,omitzero"`
	Requester string    `json:"requester,omitzero"`
	Mode      icon.Mode `json:"mode,omitzero"`
	// Touches names the nodes that its plan would change.
	Touches      []string     `json:"touches,omitempty"`
	Confirmation Confirmation `json:"confirmation,omitzero"`
}

// A Step is how far one step of a plan has come.
type Step struct {
	ID     string        `json:"step-id" yang:"key"`
	Status a2u.StepState `json:"status"`
}

// A Confirmation is the decision that a task waits for.
type Confirmation struct {
	ID      string    `json:"confirmation-id"`
	Summary string    `json:"summary,omitzero"`
	Risk    icon.Risk `json:"risk,omitzero"`
	Rule    string    `json:"rule,omitzero"` // of policy, which asked for it
	Expires time.Time `json:"expires-at"`
}

// Waits reports whether the task waits for a person.
func (t Task) Waits() bool { return t.State.Settled() && !t.State.Final() }
