package icon

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/tendril/tendril/rendezvous/rpc"
)

// OpInterpret turns plain words into an order (ICON ARC-2). It gives no order:
// the speaker signs and sends the result, so that the speaker's rights apply.
const OpInterpret rpc.Urgent[Utterance, Interpretation] = "tendril-icon:interpret"

// An Utterance is an intervention in plain words.
type Utterance struct {
	Text string `json:"text" yang:"mandatory,length=1..1024"`
}

// An Interpretation is either a command with its order, or a question.
type Interpretation struct {
	Command  Command `json:"command,omitzero"`
	Order    Order   `json:"order,omitzero"`
	Question string  `json:"question,omitzero"`
}

func (g *Gate) interpret(_ context.Context, caller rpc.Caller, in Utterance) (Interpretation, error) {
	if len(in.Text) > 1024 {
		return Interpretation{}, rpc.Errorf(rpc.InvalidRequest, "an order in words has 1024 bytes at most, not %d", len(in.Text))
	}
	return interpret(in.Text, g.config.Peers.Known()), caller.RequireRead()
}

type phrase[T any] struct {
	pattern *regexp.Regexp
	means   T
}

type grammar struct {
	filler, negation, rollback *regexp.Regexp
	verbs                      []phrase[Command]
	targets                    []phrase[func(name string) Target]
}

var orderGrammar = sync.OnceValue(func() grammar {
	words := func(pattern string) *regexp.Regexp { return regexp.MustCompile(`(?i)` + pattern) }
	const work = `(?:everything|anything|all|all (?:the )?(?:agents|tasks|work|changes))`
	return grammar{
		filler:   words(`^(?:please,? )|(?:,? (?:please|now|right now|at once|immediately))*[.! ]*$`),
		negation: words(`n['’]?t (?:stop|kill|pause|undo|resume|isolate)|n['’]t\b|\b(?:not|never|no|except|but|unless|if|when|until)(?: |,|$)|\?`),
		rollback: words(`,? (?:and (?:then )?(?:undo|revert|roll back|rollback|roll (?:it|them) back)(?: it| them| (?:its|their) changes)?|with rollback)$`),
		verbs: []phrase[Command]{
			{words(`^(?:pause|hold|suspend|freeze) `), Pause},
			{words(`^(?:resume|continue|unpause|unfreeze) `), Resume},
			{words(`^(?:kill|stop|halt|terminate|abort) `), Kill},
			{words(`^(?:isolate|quarantine|cut off) `), Isolate},
			{words(`^(?:undo|revert|roll back|rollback) `), Undo},
			{words(`^(?:report on|report|show) `), Inquire},
		},
		targets: []phrase[func(string) Target]{
			{words(`^(?:` + work + `|the (?:whole )?(?:domain|network))()$`), func(string) Target { return Target{All: true} }},
			{words(`^` + work + ` (?:touching|that touch(?:es)?|affecting|changing|on) (?:node |router )?(\S+)$`), func(n string) Target { return Target{Touching: n} }},
			{words(`^task (\S+)$`), func(n string) Target { return Target{Task: n} }},
			{words(`^context (\S+)$`), func(n string) Target { return Target{Context: n} }},
			{words(`^(?:the )?agent (?:on |of |at )?(\S+)$`), func(n string) Target { return Target{Agent: n} }},
			{words(`^(\S+)['’]s agent$`), func(n string) Target { return Target{Agent: n} }},
			{words(`^agent@(\S+)$`), func(n string) Target { return Target{Agent: n} }},
		},
	}
})

// interpret accounts for every word or asks. It uses no model, so it works when
// the model is what has to be stopped.
func interpret(text string, nodes []string) (i Interpretation) {
	g := orderGrammar()
	rest := g.filler.ReplaceAllString(strings.Join(strings.Fields(text), " "), "")
	if g.negation.MatchString(rest) {
		return Interpretation{Question: "That holds a negation, a condition or a question, so nothing was ordered. What should be done, and to what?"}
	}
	if without := g.rollback.ReplaceAllString(rest, ""); without != rest {
		rest, i.Order.Rollback = without, true
	}
	rest += " "
	for _, verb := range g.verbs {
		if at := verb.pattern.FindStringIndex(rest); at != nil {
			i.Command, rest = verb.means, strings.TrimSpace(rest[at[1]:])
			break
		}
	}
	if i.Command == "" {
		return Interpretation{Question: `Pause, resume, kill, isolate, undo or report? Say for example "pause everything touching r4".`}
	}
	for _, target := range g.targets {
		if match := target.pattern.FindStringSubmatch(rest); match != nil {
			i.Order.Target = target.means(match[1])
			break
		}
	}
	for _, name := range []*string{&i.Order.Agent, &i.Order.Touching} {
		if at := slices.IndexFunc(nodes, func(node string) bool { return strings.EqualFold(node, *name) }); at >= 0 && !slices.Contains(nodes, *name) {
			*name = nodes[at]
		}
	}
	if i.Order.Target == (Target{}) {
		return Interpretation{Question: `Which? Say "task ID", "the agent on NODE", "everything touching NODE" or "everything".`}
	}
	if err := i.Order.check(i.Command); err != nil {
		return Interpretation{Question: err.Error() + ". What should be done instead?"}
	}
	i.Order.Reason = text
	return i
}
