package outside

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/netutil"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/redact"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/asa/nma/toolbox"
	"github.com/tendril/tendril/internal/accept"
	"github.com/tendril/tendril/internal/sandbox"
)

const (
	maxConnections = 16
	// maxInput is how many bytes a program may send in one turn, since the MCP
	// library queues requests without bound.
	maxInput = 4 << 20
	// pauseCheck is how soon processes stop after a pause. Their calls stop at once.
	pauseCheck = 20 * time.Millisecond
)

// run starts a program for one job. When it returns, all its processes are gone.
func (t *Team) run(ctx context.Context, p *Program, skill Skill, job nma.Job) (nma.Outcome, error) {
	terms := toolbox.Terms{Thinker: p.Name, ReadOnly: !skill.Proposes}
	if words := job.Intent.NaturalLanguage; words != nil {
		_, terms.Words, _ = strings.Cut(words.Text, ":")
	}
	session := t.box.Open(job, terms)
	process, err := sandbox.Start(ctx, sandbox.Spec{
		Dir: p.Dir, Command: p.Command, Env: []string{"TENDRIL_MCP=" + sandbox.Socket, "TENDRIL_SKILL=" + skill.ID},
	})
	if err != nil {
		return nma.Outcome{}, fmt.Errorf("the agent %s was not started: %w", p.Name, err)
	}
	session.Note(nma.Finding{Action: "delegate", Target: p.Name, Observation: "started in a sandbox, for the skill " + skill.ID})

	ctx, cancel := context.WithCancel(ctx)
	var work sync.WaitGroup
	var sent atomic.Int64
	work.Go(func() { t.mirrorPauses(ctx, job.Task, process) })
	work.Go(func() {
		const instructions = "Call task first. End with ask, answer or propose."
		// A broken connection or listener is the program's to notice.
		_ = accept.Serve(ctx, netutil.LimitListener(process.Listener, maxConnections), nil, func(ctx context.Context, conn net.Conn) {
			_ = serveMCP(ctx, metered{conn, &sent, cancel}, conn, instructions, session.Tools(), session.Call)
		})
	})
	select {
	case <-ctx.Done():
	case <-session.Done():
	case <-process.Done():
	}
	ending := process.Kill()
	cancel()
	work.Wait()
	if outcome, ok := session.Outcome(); ok {
		return outcome, nil
	}
	if sent.Load() > maxInput {
		ending = fmt.Sprintf("it sent more than %d MiB", maxInput>>20)
	}
	return nma.Outcome{}, fmt.Errorf("the agent %s ended without an answer: %s", p.Name, redact.Text(ending))
}

// metered adds what is read to a total, and calls stop once that is over maxInput.
type metered struct {
	io.ReadCloser
	total *atomic.Int64
	stop  func()
}

func (m metered) Read(b []byte) (int, error) {
	n, err := m.ReadCloser.Read(b)
	if m.total.Add(int64(n)) > maxInput {
		m.stop()
		return 0, io.EOF
	}
	return n, err
}

// mirrorPauses keeps the processes stopped for as long as the task is paused.
func (t *Team) mirrorPauses(ctx context.Context, task icon.Task, process *sandbox.Process) {
	ended, cancel := context.WithCancel(ctx)
	cancel()
	ticker := time.NewTicker(pauseCheck)
	defer ticker.Stop()
	for frozen := false; ; {
		// With an ended context, Wait fails only if it would have to wait.
		held := t.box.Coordinator.Wait(ended, task) != nil
		if held || frozen {
			process.Freeze(held) // again and again, in case one process wakes another
		}
		frozen = held
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}
