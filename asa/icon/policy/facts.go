package policy

import (
	"cmp"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
)

// facts are what a rule sees of a question, or of one step of a plan.
type facts struct {
	*icon.Question
	*Policy
	// agents are all who act: the task's agent and those that passed it the work.
	agents []string
	risk   icon.Risk
	blast  icon.Blast

	node   string
	device device
	action icon.Action
	step   *icon.ReviewedStep
	parsed map[string]any // action.Params, once needed
}

func (p *Policy) factsOf(q *icon.Question) *facts {
	t := q.Task
	f := &facts{Question: q, Policy: p, agents: []string{agentName(t.Agent.Name)}}
	for _, name := range t.Delegators {
		f.agents = append(f.agents, agentName(name))
	}
	requester := agentName(t.Requester.Name)
	if _, listed := p.doc.Agents[requester]; t.Requester.Kind == pki.Agent || listed && t.Requester.Kind != pki.Person {
		f.agents = append(f.agents, requester)
	}
	return f
}

// about returns the facts of one action on a node. The step is nil for a read.
func (f facts) about(node string, a icon.Action, step *icon.ReviewedStep) *facts {
	f.node, f.device, f.action, f.step = node, f.doc.Inventory.Devices[node], a, step
	return &f
}

// protocol is how a tool reaches its device. Tools but the kernel's are named after theirs.
func protocol(tool string) string {
	if tool == "linux" {
		return "netlink"
	}
	return tool
}

func (f *facts) params() map[string]any {
	if f.parsed == nil {
		f.parsed = map[string]any{}
		_ = json.Unmarshal(f.action.Params, &f.parsed) // its tool refuses what is malformed
	}
	return f.parsed
}

func (f *facts) param(name string) string {
	value, _ := f.params()[name].(string)
	return value
}

// datastore is the one that a call names. Otherwise NETCONF writes through candidate, and reads running.
func (f *facts) datastore() string {
	switch named := f.param("datastore"); {
	case named != "" || f.action.Tool != "netconf":
		return named
	case f.step != nil:
		return "candidate"
	}
	return "running"
}

// objects are what a step changes, or the path that a read names, by default the root.
func (f *facts) objects() (objects []string) {
	if f.step == nil {
		return []string{cmp.Or(f.Path, f.param("path"), "/")}
	}
	for _, c := range f.step.Changes {
		objects = append(objects, c.Object)
	}
	return objects
}

func (f *facts) effects() []effect {
	return slices.DeleteFunc(allEffects(), func(e effect) bool { return !e.of(f.step) })
}

// intent is the words of the intent, or its type, target and constraints.
func (f *facts) intent() string {
	if words := f.Intent.NaturalLanguage; words != nil {
		return words.Text
	}
	if s := f.Intent.Structured; s != nil {
		return string(s.Type) + " " + s.Target + " " + string(s.Constraints)
	}
	return ""
}
