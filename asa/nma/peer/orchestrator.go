package peer

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/nma"
)

// handOff matches the start of one request for another node's agent.
var handOff = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)(?:^\s*(?:please\s+)?|[;\n]\s*(?:and\s+|then\s+)*)ask\s+([a-z0-9][a-z0-9._-]*)(?:\s+to\s+|\s*:\s*)`)
})

// An Orchestrator is an [nma.Agent] that delegates words of the form "ask r4 to
// X; ask r5 to Y", one request after the other. Any other job goes to its Agent.
type Orchestrator struct{ nma.Agent }

// Think implements [nma.Agent].
func (o Orchestrator) Think(ctx context.Context, job nma.Job) (nma.Outcome, error) {
	requests := requestsIn(job.Intent)
	if len(requests) == 0 {
		return o.Agent.Think(ctx, job)
	}
	var outcome nma.Outcome
	var lines []string
	for _, request := range requests {
		reply, err := job.Desk.Delegate(ctx, request)
		if err != nil || reply.State != a2u.Completed {
			return nma.Outcome{}, err // the engine fails the task, and says why
		}
		if lines = append(lines, request.Node+": "+reply.Summary); !slices.Contains(outcome.Affected, request.Node) {
			outcome.Affected = append(outcome.Affected, request.Node)
		}
		if len(requests) == 1 {
			outcome.Data = reply.Data
		}
	}
	outcome.Understood, outcome.Summary = "pass requests on to "+strings.Join(outcome.Affected, ", "), strings.Join(lines, "\n")
	return outcome, nil
}

func requestsIn(intent a2u.Intent) (requests []nma.Request) {
	if intent.NaturalLanguage == nil {
		return nil
	}
	text := intent.NaturalLanguage.Text
	starts := handOff().FindAllStringSubmatchIndex(text, -1)
	if len(starts) == 0 || starts[0][0] > 0 {
		return nil
	}
	for i, m := range starts {
		end := len(text)
		if i+1 < len(starts) {
			end = starts[i+1][0]
		}
		requests = append(requests, nma.Request{Node: strings.ToLower(text[m[2]:m[3]]), Intent: a2u.Words(text[m[1]:end])})
	}
	return requests
}
