package icon

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// Read is an agent's only way to look at a device. It waits while the task is
// paused.
func (g *Gate) Read(ctx context.Context, t Task, a Action) (jsontext.Value, error) {
	if err := g.Consult(ctx, t); err != nil {
		return nil, err
	}
	tool, unknown := g.tool(a.Tool)
	sight, err := g.sight(Question{Point: BeforeRead, Task: t, Action: a}, tool)
	if err := cmp.Or(err, unknown); err != nil {
		return nil, err
	}
	began := time.Now()
	output, err := tool.read(ctx, a, sight)
	if err := g.config.Log.Post(timed(event(KindRead, t, ""), began), newCallRecord(a, output, err)); err != nil {
		return nil, err
	}
	return output, err
}

// sight returns what policy lets an agent see of a read, which is nil for all of it.
func (g *Gate) sight(q Question, tool guarded) (func(path string) Sight, error) {
	sight := func(path string) Sight {
		q.Path, q.AnyPart = path, false
		if !g.decide(q).Deny {
			return Whole
		}
		if q.AnyPart = true; !g.decide(q).Deny {
			return Partly
		}
		return Hidden
	}
	refusal := g.decide(q).refusal(BeforeRead)
	if _, prunes := tool.tool.(Pruner); refusal != nil && prunes && sight("") == Partly {
		return sight, nil
	}
	return nil, g.refused(q.Task, "", refusal)
}

// check runs one of a plan's final checks, which policy takes for a read.
func (g *Gate) check(ctx context.Context, _ string, r checkRequest) (nothing, error) {
	if err := g.orders.hold(r.Task, true); err != nil {
		return nothing{}, err
	}
	if err := g.decide(Question{Point: BeforeRead, Task: r.Task, Action: r.Action}).refusal(BeforeRead); err != nil {
		return nothing{}, g.refused(r.Task, "", err)
	}
	tool, err := g.tool(r.Action.Tool)
	if err != nil {
		return nothing{}, err
	}
	began := time.Now()
	err = tool.check(ctx, r.Action)
	g.post(timed(event(KindRead, r.Task, ""), began), newCallRecord(r.Action, nil, err))
	if err != nil {
		return nothing{}, refuse(CodeFailed, "%v", err)
	}
	return nothing{}, nil
}

// maxLoggedOutput bounds what the log keeps of one read. Of more it keeps the hash.
const maxLoggedOutput = 1 << 20

type callRecord struct {
	Action
	Output jsontext.Value `json:"output,omitzero"`
	SHA256 string         `json:"output-sha256,omitzero"`
	Error  string         `json:"error,omitzero"`
}

func newCallRecord(a Action, output jsontext.Value, err error) callRecord {
	switch {
	case err != nil:
		return callRecord{Action: a, Error: err.Error()}
	case len(output) > maxLoggedOutput:
		return callRecord{Action: a, SHA256: fmt.Sprintf("%x", sha256.Sum256(output))}
	}
	return callRecord{Action: a, Output: output}
}
