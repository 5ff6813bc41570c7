package builtin_test

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/nma/builtin"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/testnet"
	"github.com/tendril/tendril/testnet/topology"
)

// ring returns five routers in a ring, with IPv4 and IPv6. Router N has
// 10.0.0.N and fd00::N, and its eth1 leads to the eth2 of the next. r1 reaches
// r4 through r2 and r3, whose default routes lead back to r1.
func ring() *topology.Topology {
	plan := &topology.Topology{Name: "ring"}
	for n := 1; n <= 5; n++ {
		next, previous := n%5+1, (n+3)%5+1
		ahead, behind := fmt.Sprintf("%d.%d", min(n, next), max(n, next)), fmt.Sprintf("%d.%d", min(n, previous), max(n, previous))
		node := topology.Node{Name: fmt.Sprintf("r%d", n)}
		run := func(format string, args ...any) {
			node.Setup = append(node.Setup, topology.Command{Args: strings.Fields(fmt.Sprintf(format, args...))})
		}
		for _, family := range [][3]string{{"10.0.0.%d/32", "10.%s.%d", "/24"}, {"fd00::%d/128", "fd00:%s::%d", "/64"}} {
			loopback, address, length := family[0], family[1], family[2]
			if length == "/64" {
				ahead, behind = strings.ReplaceAll(ahead, ".", ""), strings.ReplaceAll(behind, ".", "")
			}
			run("ip address add "+loopback+" dev lo", n)
			run("ip address add "+address+length+" dev eth1", ahead, n)
			run("ip address add "+address+length+" dev eth2", behind, n)
			for to := n + 1; to <= 4; to++ {
				run("ip route add "+loopback+" via "+address, to, ahead, next)
			}
			switch n {
			case 1:
				run("ip route add "+loopback+" via "+address, 5, behind, 5)
			case 5:
				run("ip route add default via "+address, ahead, next)
			default:
				run("ip route add default via "+address, behind, previous)
			}
		}
		plan.Nodes = append(plan.Nodes, node)
		plan.Links = append(plan.Links, topology.Link{
			A: topology.Endpoint{Node: node.Name, Interface: "eth1"}, B: topology.Endpoint{Node: fmt.Sprintf("r%d", next), Interface: "eth2"}, MTU: 1500,
		})
	}
	return plan
}

// lab is a lab in memory with an operator at r1.
type lab struct {
	*testnet.Memory
	t      *testing.T
	client *a2u.Client
}

// inLab runs a test on fake time.
func inLab(t *testing.T, plan *topology.Topology, configure func(string, *asa.Config), test func(*testing.T, *lab)) {
	synctest.Test(t, func(t *testing.T) {
		m, err := testnet.UpInMemory(t.Context(), plan, testnet.MemoryOptions{Configure: configure})
		if err != nil {
			t.Fatal(err)
		}
		defer m.Close()
		conn, err := m.Client("r1")
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		time.Sleep(5 * time.Second) // until every link of the ACP is up, the spare ones too
		test(t, &lab{m, t, a2u.NewClient(conn)})
	})
}

func (l *lab) check(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

// run carries out lines such as "r3: ip route del 10.0.0.4/32" behind Tendril's back.
func (l *lab) run(lines ...string) {
	l.t.Helper()
	for _, line := range lines {
		node, command, _ := strings.Cut(line, ": ")
		l.check(l.Configure(l.t.Context(), node, command))
		synctest.Wait()
	}
}

func (l *lab) put(node string, o linux.Object) {
	l.t.Helper()
	if _, ok := o.(linux.Qdisc); ok { // the tool does not make netem
		l.check(l.Kernel(node).Change(l.t.Context(), linux.Change{After: o}))
	} else {
		l.check(l.Do(l.t.Context(), node, linux.Put(o)))
	}
	synctest.Wait()
}

func (l *lab) submit(in a2u.Intent) a2u.Task {
	l.t.Helper()
	out, err := l.client.Submit(l.t.Context(), a2u.SubmitInput{Intent: in, WaitSeconds: 60})
	l.check(err)
	l.t.Logf("%s: %s\n%s", out.Task.Title, out.State, out.Task.Result.Summary)
	return out.Task
}

func (l *lab) ask(text string) a2u.Task { return l.submit(a2u.Words(text)) }

func structured(typ a2u.IntentType, target, constraints string) a2u.Intent {
	in := a2u.Goal(typ, target)
	in.Structured.Constraints = jsontext.Value(constraints)
	return in
}

// want checks a task's state, and that its summary says some things.
func (l *lab) want(task a2u.Task, state a2u.TaskState, says ...string) a2u.Task {
	l.t.Helper()
	if task.State != state {
		l.t.Fatalf("the task is %s, want %s: %s", task.State, state, task.Result.Summary)
	}
	for _, text := range says {
		if !strings.Contains(task.Result.Summary, text) {
			l.t.Errorf("the summary lacks %q:\n%s", text, task.Result.Summary)
		}
	}
	return task
}

// approve carries a plan out, and returns the nodes of its changes in order.
func (l *lab) approve(task a2u.Task) (nodes string) {
	l.t.Helper()
	_, err := l.client.Resolve(l.t.Context(), a2u.ResolveInput{ConfirmationID: task.ConfirmationID, Action: a2u.Approve})
	l.check(err)
	task = l.wait(task)
	var targets []string
	for _, step := range l.want(task, a2u.Completed).Plan {
		if strings.HasPrefix(step.ID, "change-") {
			targets = append(targets, step.Target)
		}
	}
	return strings.Join(targets, " ")
}

func (l *lab) wait(task a2u.Task) a2u.Task {
	l.t.Helper()
	ctx, cancel := context.WithTimeout(l.t.Context(), 2*time.Minute)
	defer cancel()
	settled, err := l.client.Wait(ctx, task.ID)
	if err != nil {
		task, _ = l.client.Task(l.t.Context(), task.ID)
		l.t.Fatalf("%v: %+v", err, task)
	}
	return settled
}

func (l *lab) undo(task a2u.Task) {
	l.t.Helper()
	conn, err := l.Client("r1")
	l.check(err)
	defer conn.Close()
	_, err = icon.Undo.Send(l.t.Context(), conn, icon.Order{Target: icon.Target{Task: task.ID}})
	l.check(err)
}

func (l *lab) finding(task a2u.Task) (f builtin.Finding) {
	l.t.Helper()
	l.check(json.Unmarshal(task.Result.OutputData, &f))
	return f
}

func (l *lab) pings(to string) bool {
	result, err := l.Ping(l.t.Context(), "r1", netip.MustParseAddr(to))
	l.check(err)
	return result.Received > 0
}

// configuration returns every router's configuration as text.
func (l *lab) configuration() string {
	var lines []string
	for n := 1; l.Kernel(fmt.Sprintf("r%d", n)) != nil; n++ {
		snapshot, err := l.Kernel(fmt.Sprintf("r%d", n)).Snapshot(l.t.Context(), linux.Kinds()...)
		l.check(err)
		for _, c := range (linux.Snapshot{}).Compare(snapshot) {
			lines = append(lines, fmt.Sprintf("r%d %s", n, c.After))
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}
