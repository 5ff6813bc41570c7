// Package outside_test holds real nodes to what docs/agents.md promises.
package outside_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/internal/e2e"
	"github.com/tendril/tendril/rendezvous/rpc"
	"github.com/tendril/tendril/testnet"
	"github.com/tendril/tendril/testnet/topology"
)

func TestMain(m *testing.M) { e2e.Main(m) }

// A lab is r1 and r2 in memory, on real time, with an operator at r1.
type lab struct {
	*testnet.Memory
	t      *testing.T
	conn   *rpc.Client
	client *a2u.Client
}

func pair() *topology.Topology {
	plan := &topology.Topology{Name: "pair", Links: []topology.Link{
		{A: topology.Endpoint{Node: "r1", Interface: "eth1"}, B: topology.Endpoint{Node: "r2", Interface: "eth1"}, MTU: 1500},
	}}
	for n := 1; n <= 2; n++ {
		setup := topology.Command{Args: strings.Fields(fmt.Sprintf("ip address add 10.1.2.%d/24 dev eth1", n))}
		plan.Nodes = append(plan.Nodes, topology.Node{Name: fmt.Sprint("r", n), Setup: []topology.Command{setup}})
	}
	return plan
}

func newLab(t *testing.T, configure func(*asa.Config)) *lab {
	t.Helper()
	return upLab(t, pair(), func(node string, cfg *asa.Config) {
		if node == "r1" {
			configure(cfg)
		}
	})
}

func upLab(t *testing.T, plan *topology.Topology, configure func(string, *asa.Config)) *lab {
	t.Helper()
	m, err := testnet.UpInMemory(t.Context(), plan, testnet.MemoryOptions{Configure: configure})
	check(t, err)
	t.Cleanup(func() { check(t, m.Close()) })
	conn, err := m.Client("r1")
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	return &lab{m, t, conn, a2u.NewClient(conn)}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !ok(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in %s", part, text)
		}
	}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	check(t, os.WriteFile(path, []byte(text), 0o644))
}

func (l *lab) start(intent a2u.Intent) string {
	l.t.Helper()
	out, err := l.client.Submit(l.t.Context(), a2u.SubmitInput{Intent: intent})
	check(l.t, err)
	return out.TaskID
}

func (l *lab) ask(words string, state a2u.TaskState, says ...string) a2u.Task {
	l.t.Helper()
	return l.await(l.start(a2u.Words(words)), state, says...)
}

// await waits until a task has settled, and checks its state and its text.
func (l *lab) await(id string, state a2u.TaskState, says ...string) a2u.Task {
	l.t.Helper()
	task, err := l.client.Wait(l.t.Context(), id)
	check(l.t, err)
	text := task.Result.Summary
	for _, step := range task.Plan {
		text += fmt.Sprintf("\n%s %s: %s", step.Action, step.Target, step.Observation)
	}
	if task.State != state {
		l.t.Fatalf("the task is %s, want %s: %s", task.State, state, text)
	}
	contains(l.t, text, says...)
	return task
}

func (l *lab) confirmation(task a2u.Task) a2u.Confirmation {
	l.t.Helper()
	c, err := l.client.Confirmation(l.t.Context(), task.ConfirmationID)
	check(l.t, err)
	return c
}

func (l *lab) approve(task a2u.Task) {
	l.t.Helper()
	c := l.confirmation(task)
	_, err := l.client.Resolve(l.t.Context(), a2u.ResolveInput{ConfirmationID: c.ID, Action: a2u.Approve, PlanDigest: c.PlanDigest})
	check(l.t, err)
	l.await(task.ID, a2u.Completed)
}

func (l *lab) order(command icon.Command, target icon.Target) {
	l.t.Helper()
	report, err := command.Send(l.t.Context(), l.conn, icon.Order{Target: target, TimeoutSeconds: 60})
	if err != nil || !report.Applied {
		l.t.Fatalf("%s: %+v, %v", command, report, err)
	}
}

// wantMTU checks the MTU of r2's link.
func (l *lab) wantMTU(want int) {
	l.t.Helper()
	output, err := l.Node("r2").Gate().Read(l.t.Context(), icon.Task{ID: "test"}, linux.ReadInterfaces().Action)
	check(l.t, err)
	var s linux.Snapshot
	check(l.t, json.Unmarshal(output, &s))
	if link := s.Links[len(s.Links)-1]; link.Name != "eth1" || link.MTU != want {
		l.t.Errorf("r2 has %+v, want eth1 with MTU %d", link, want)
	}
}

// stored returns all that r1 has lately written, once that holds the texts.
func (l *lab) stored(texts ...string) (all []byte) {
	l.t.Helper()
	for _, text := range texts {
		eventually(l.t, text+" is on record", func() bool {
			all, _ = os.ReadFile(filepath.Join(l.StateDir("r1"), "tendril.db-wal"))
			return bytes.Contains(all, []byte(text))
		})
	}
	return all
}
