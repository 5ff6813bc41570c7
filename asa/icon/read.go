package icon

import (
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
	read, err := g.reader(Question{Point: BeforeRead, Task: t, Action: a})
	if err != nil {
		return nil, err
	}
	began := time.Now()
	output, err := read(ctx, a)
	if err := g.config.Log.Post(timed(event(KindRead, t, ""), began), newCallRecord(a, output, err)); err != nil {
		return nil, err
	}
	return output, err
}

// reader returns the way to read as much as policy allows.
func (g *Gate) reader(q Question) (func(context.Context, Action) (jsontext.Value, error), error) {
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
	tool, err := g.tool(q.Action.Tool)
	switch pruner, prunes := tool.(Pruner); {
	case refusal != nil && prunes && sight("") == Partly:
		return func(ctx context.Context, a Action) (jsontext.Value, error) { return pruner.ReadPruned(ctx, a, sight) }, nil
	case refusal != nil:
		return nil, g.refused(q.Task, "", refusal)
	case err != nil:
		return nil, err
	}
	return tool.Read, nil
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
	err = tool.Check(ctx, r.Action)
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
