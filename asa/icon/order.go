package icon

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"github.com/tendril/tendril/asa/icon/redact"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// A Command is a kind of intervention (ICON INT-1, INT-2, INT-4).
type Command string

// The commands.
const (
	// Pause holds work before its next read or write, and keeps its state.
	Pause Command = "pause"
	// Resume lifts a pause, isolation or kill that has the same target and came
	// from no higher rank. A killed task stays dead.
	Resume Command = "resume"
	// Kill ends tasks. Unless its target is one task, it also bars new ones.
	Kill Command = "kill"
	// Isolate leaves an agent running, but cuts it off from tools and peers.
	Isolate Command = "isolate"
	// Undo takes back a task or a context, which it ends first, or some steps of
	// a task that goes on.
	Undo Command = "undo"
	// Correct redirects or amends a task.
	Correct Command = "correct"
	// Inquire reports live state and changes nothing.
	Inquire Command = "report"
)

// Values lists the commands.
func (Command) Values() []Command {
	return []Command{Pause, Resume, Kill, Isolate, Undo, Correct, Inquire}
}

// Op returns the command's operation in the module tendril-icon.
func (c Command) Op() rpc.Urgent[Order, Report] {
	return rpc.Urgent[Order, Report]("tendril-icon:" + c)
}

// Send gives an order through any node of the domain, under a new ID if it has none.
func (c Command) Send(ctx context.Context, node *rpc.Client, o Order) (Report, error) {
	o.ID = cmp.Or(o.ID, strings.ToLower(rand.Text()[:12]))
	o.Reason = redact.Text(o.Reason) // every node stores what is signed
	return c.Op().Call(ctx, node, o)
}

// A Target picks tasks, with all that they delegated. Exactly one field is set.
type Target struct {
	Task    string `json:"task-id,omitzero" yang:"length=1..256"`
	Context string `json:"context,omitzero" yang:"length=1..256"`
	// Agent is an agent's name. A node's name stands for its built-in agent.
	Agent string `json:"agent,omitzero" yang:"length=1..256"`
	// Touching picks the tasks that run on a node or whose plans change it.
	Touching string `json:"touching,omitzero" yang:"length=1..256"`
	All      bool   `json:"all,omitzero"`
}

func (t Target) String() string {
	switch {
	case t.Task != "":
		return "task " + t.Task
	case t.Context != "":
		return "context " + t.Context
	case t.Agent != "":
		return "agent " + t.Agent
	case t.Touching != "":
		return "everything touching " + t.Touching
	}
	return "the whole domain"
}

// wide reports whether the target takes in tasks that do not exist yet.
func (t Target) wide() bool { return t.Task == "" && t.Context == "" }

func agentTarget(name string) Target { return Target{Agent: strings.TrimPrefix(name, "agent@")} }

// targets lists every target that picks t.
func (t Task) targets() []Target {
	all := make([]Target, 0, 6+len(t.Ancestors)+len(t.Delegators)+len(t.Nodes))
	all = append(all, Target{All: true}, Target{Task: t.ID}, Target{Context: t.Context}, Target{Touching: t.Origin}, agentTarget(t.Agent.Name))
	if rankOf(t.Requester) < personRank {
		all = append(all, agentTarget(t.Requester.Name))
	}
	for _, id := range t.Ancestors {
		all = append(all, Target{Task: id})
	}
	for _, name := range t.Delegators {
		all = append(all, agentTarget(name))
	}
	for _, node := range t.Nodes {
		all = append(all, Target{Touching: node})
	}
	return all
}

// DefaultOrderTimeout is how long an order waits for each node unless it says.
const DefaultOrderTimeout = 5 * time.Second

// An Order is the input of every command.
type Order struct {
	// ID makes an order safe to repeat: the same caller sending it again reaches
	// the nodes that missed it, and changes nothing on the others.
	ID string `json:"order-id,omitzero" yang:"length=1..256"`
	Target
	// Steps narrows [Undo] to some steps of a task.
	Steps []string `json:"step-id,omitempty"`
	// Rollback makes [Kill] undo what the tasks that it ends have done.
	Rollback       bool       `json:"rollback,omitzero"`
	Correction     Correction `json:"correction,omitzero"`
	Reason         string     `json:"reason,omitzero" yang:"length=0..1024"`
	TimeoutSeconds uint16     `json:"timeout-seconds,omitzero" yang:"range=1..600"`
}

func (o Order) timeout() time.Duration {
	return cmp.Or(time.Duration(min(o.TimeoutSeconds, 600))*time.Second, DefaultOrderTimeout)
}

func (o Order) check(c Command) error {
	given := slices.DeleteFunc([]bool{o.Task != "", o.Context != "", o.Agent != "", o.Touching != "", o.All}, func(set bool) bool { return !set })
	corrects := o.Correction.Goal+o.Correction.Constraint+o.Correction.Knowledge != "" || len(o.Correction.Steps) > 0
	var problem string
	switch {
	case !slices.Contains(c.Values(), c):
		problem = "is no command"
	case len(given) != 1:
		problem = "needs exactly one target: a task, a context, an agent, a node that is touched, or all"
	case len(o.ID+o.Task+o.Context+o.Agent+o.Touching+o.Reason) > 2048:
		problem = "takes names of up to 256 bytes and a reason of up to 1024"
	case c == Undo && o.wide():
		problem = "needs a task or a context; to take back what is running, use kill with rollback"
	case o.Context != "" && c != Undo && c != Inquire:
		problem = "cannot target a context: name a task, an agent or all"
	case len(o.Steps) > 0 && (c != Undo || o.Task == ""):
		problem = "takes no steps: only undo of a task does"
	case o.Rollback && c != Kill:
		problem = "takes no rollback: only kill does"
	case c != Correct && corrects:
		problem = "takes no correction"
	case c == Correct && !corrects:
		problem = "needs a goal, a constraint, knowledge or steps"
	case o.Correction.holdsSecret(): // a signed order is stored whole
		problem = "takes no password or key: put the secret in a new intent"
	case len(o.Correction.Steps) > 0 && o.Task == "":
		problem = "can replace the steps of one task only"
	default:
		return nil
	}
	return rpc.Errorf(rpc.InvalidRequest, "%.20s %s", c, problem)
}
