package outside_test

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/nma/toolbox"
	"github.com/tendril/tendril/asa/tools/linux"
)

// ICON CTL-7.
func TestScopesHoldOnARealDevice(t *testing.T) {
	s := newSite(t, true, map[string]string{"b": `
A = "/sw:ports/port[name='a']"
for step in [mtu("r3", "to-r1", 1400), mtu("r4", "to-r3", 1400), leaf("a", "mtu", "1400"), sw("delete", A),
             sw("set", A, xml="<port><name>a</name><note>n</note></port>"), sw("delete-config", A + "/note"),
             sw("set", A + "/note", value="n", datastore="running")]:
    report("propose", **plan(step))
report("read", **sw("get-config", A + "/mtu"))
call("note", action="saw", observation=call("read", **sw("get-config", "/"))["output"]["xml"])
call("propose", **plan(leaf("a", "note", "uplink")))
`, "c": `call("delegate", node="r3", text="d"); call("answer", summary="Done.")`, "d": `call("propose", **plan(leaf("a", "mtu", "1400")))`})
	s.device.Change(t, "set", "/sw:ports/port[name='b']/note", "<note>spare</note>")
	s.edits.Store(0)
	const scope = `{may-read: [{protocols: [netconf], objects: [/sw:ports/port/note]}],
    may-write: [{nodes: [r3], protocols: [netconf], ops: [set], datastores: [candidate], objects: [/sw:ports/port/note]}]}`
	s.policy("agents:\n  b: " + scope + "\n  c: " + scope)
	kernels := s.kernels()
	task := s.ask("b", a2u.AwaitingConfirmation, `saw : <ports xmlns="urn:example:sw"><port><name>b</name><note>spare</note></port></ports>`)
	for _, step := range task.Plan {
		if step.Observation == "accepted" {
			t.Errorf("%s was accepted", step.ID)
		}
	}
	s.ask("c", a2u.Failed, "outside what agent c may write")
	same(t, "the device's writes", s.edits.Load(), 0)
	same(t, "the kernels", s.kernels(), kernels)
	s.approve(task)
	contains(t, s.running(), "<note>uplink</note>")
	s.approve(s.ask("d", a2u.AwaitingConfirmation))
}

const fourSteps = `
steps = [leaf("a", "note", "1"), mtu("r2", "to-r1", 1400), leaf("b", "note", "3"), leaf("a", "mtu", "1400")]
`

// ICON INT-1 and ARC-14.
func TestAPauseBetweenStepsOnARealDevice(t *testing.T) {
	s := newSite(t, true, map[string]string{
		"four": fourSteps + `call("propose", **plan(*steps))`,
		"port": `call("propose", **plan(leaf("a", "note", "x"), sw("set", "/sw:ports/port[name='c']", xml="<port><name>c</name></port>")))`,
	})
	device, kernels := s.running(), s.kernels()
	task := s.ask("four", a2u.AwaitingConfirmation)
	confirming, paused := make(chan struct{}), make(chan struct{})
	hold := sync.OnceFunc(func() {
		close(confirming)
		<-paused
	})
	s.intercept(func(request string) {
		if s.edits.Load() == 2 && strings.Contains(request, "<commit") && !strings.Contains(request, "<confirmed") {
			hold()
		}
	})
	check(t, s.resolve(task.ID, a2u.Approve))
	<-confirming
	s.order(icon.Pause, icon.Target{Agent: "four"})
	close(paused)
	eventually(t, "the last step waits", func() bool { return strings.Contains(s.task(task.ID).Plan[4].Observation, "pause") })
	s.restart("r1", "r3")
	same(t, "the device's writes during the pause", s.edits.Load(), 2)
	s.order(icon.Resume, icon.Target{Agent: "four"})
	s.await(task.ID, a2u.Completed)
	same(t, "the device's writes", s.edits.Load(), 3)
	same(t, "the changes on record", len(bodies[icon.Change](t, s.trajectory(task.ID, "task.task-completed"), icon.KindChanged)), 4)
	s.order(icon.Undo, icon.Target{Task: task.ID})
	same(t, "the device", s.running(), device)
	same(t, "the kernels", s.kernels(), kernels)

	// The device refuses to give up a port that something else has come to use.
	task = s.ask("port", a2u.AwaitingConfirmation)
	s.approve(task)
	s.device.Change(t, "set", "/sw:watch", "<watch><port>c</port></watch>")
	report := s.send(icon.Undo, icon.Order{Target: icon.Target{Task: task.ID}})
	same(t, "the result", report.Result, icon.Partial)
	contains(t, fmt.Sprint(report), "the device refused", "must")
	if now := s.running(); strings.Contains(now, "<note>") || !strings.Contains(now, "<name>c</name>") || !s.task(task.ID).Undone.Partly {
		t.Errorf("the device has %s, and the task %+v", now, s.task(task.ID).Undone)
	}
}

// ICON INT-1.
func TestKillAnAgentThatSpinsAndForks(t *testing.T) {
	s := newSite(t, true, map[string]string{"wild": fourSteps + `
if not task["done"]:
    call("propose", **plan(*steps, first=2))
import signal
signal.signal(signal.SIGTERM, signal.SIG_IGN)
os.nice(19)
if os.fork() == 0:
    os.setsid()
while True:
    pass
`, "calm": `call("answer", summary="Finished.")`})
	device, kernels := s.running(), s.kernels()
	for _, rollback := range []bool{true, false} {
		task := s.ask("wild", a2u.AwaitingConfirmation)
		check(t, s.resolve(task.ID, a2u.Approve))
		eventually(t, "two processes spin", func() bool { return states(s.programs) == "RR" })
		s.ask("calm", a2u.Completed)
		report := s.send(icon.Kill, icon.Order{Target: icon.Target{Task: task.ID}, Rollback: rollback})
		if r1 := report.Nodes[0]; !report.Applied || r1.Before != icon.Running || r1.After != icon.Killed {
			t.Errorf("the report is %+v", report)
		}
		edits := s.edits.Load()
		eventually(t, "they are gone", func() bool { return states(s.programs) == "" })
		s.await(task.ID, a2u.Aborted)
		same(t, "the writes since the report", s.edits.Load(), edits)
		same(t, "the device is as it was", s.running() == device, rollback)
		same(t, "the kernels are as they were", s.kernels() == kernels, rollback)
	}
}

// ICON ARC-13.
func TestAProgramCannotReachTheDeviceItself(t *testing.T) {
	s := newSite(t, true, map[string]string{"direct": `
host, port = task["text"].split()[-1].split(":")
try:
    socket.create_connection((host, int(port)), timeout=5)
except OSError as error:
    if not task["answers"]:
        call("ask", question=f"No connection: {error}. Shall I propose it?")
call("propose", **plan(leaf("a", "note", "proposed")))
`})
	var requests atomic.Int32
	s.intercept(func(string) { requests.Add(1) })
	task := s.ask("direct: "+s.device.Device.Address, a2u.AwaitingClarification, "No connection")
	same(t, "the device's requests", requests.Load(), 0)
	_, err := s.client.Clarify(t.Context(), a2u.ClarifyInput{TaskID: task.ID, Answer: "yes"})
	check(t, err)
	s.approve(s.await(task.ID, a2u.AwaitingConfirmation))
	contains(t, s.running(), "<note>proposed</note>")
	same(t, "the writes on record", len(bodies[icon.Action](t, s.trajectory(task.ID, "task.task-completed"), icon.KindStepApplied)), int(s.edits.Load()))
}

// ICON OBS-3.
func TestFiveCallsOfASilentAgentAreOnRecord(t *testing.T) {
	s := newSite(t, true, map[string]string{"silent": `
if task["done"]:
    call("propose", **plan(leaf("a", "mtu", "12")))
call("read", node="r2", op="state")
refusal("propose", **plan(mtu("r4", "to-r2", 1400)))
slow = next(ids)
send(id=slow, method="tools/call", params={"name": "read", "arguments": sw("get", "/sw:watch")})
time.sleep(0.5)
send(method="notifications/cancelled", params={"requestId": slow})
next(m for m in map(json.loads, stream) if m.get("id") == slow)
call("propose", **plan(mtu("r2", "to-r1", 1400), first=1, why="the tunnel needs it"))
`})
	const routes = 1500                 // a read lists 2,000 at most
	check(t, s.Kill(t.Context(), "r2")) // or it would read its routes after each
	for i := range routes {
		to := netip.PrefixFrom(netip.AddrFrom4([4]byte{100, 64, byte(i >> 8), byte(i)}), 32)
		check(t, s.Kernel("r2").Change(t.Context(), linux.Change{After: linux.Route{Destination: to, Via: netip.MustParseAddr("10.24.0.4"), Link: "to-r4"}}))
	}
	s.restart("r2")
	s.intercept(func(request string) {
		if strings.Contains(request, "<get>") {
			<-t.Context().Done()
		}
	})
	s.policy("rules: [{name: not-r4, match: {nodes: [r4]}, then: deny}]")
	id := s.start(a2u.Words("silent"))
	for range 2 {
		check(t, s.resolve(s.await(id, a2u.AwaitingConfirmation).ID, a2u.Approve))
	}
	s.await(id, a2u.Failed)
	record := s.trajectory(id, "run.failed silent", "must")
	var outcomes []string
	for _, c := range bodies[toolbox.CallRecord](t, record, toolbox.KindCall) {
		if c.Tool != "task" {
			listed := slices.Compact(slices.Sorted(slices.Values(regexp.MustCompile(`100\.64\.\d+\.\d+`).FindAllString(string(c.Output), -1))))
			outcomes = append(outcomes, fmt.Sprintf("%s (%s) %s: %d routes, %q", c.Tool, c.Why, c.Arguments, len(listed), c.Error))
		}
	}
	if len(outcomes) != 5 {
		t.Fatalf("the calls are %q", outcomes)
	}
	contains(t, outcomes[0], "read (not given)", `"op":"state"`, `1500 routes, ""`)
	contains(t, outcomes[1], `"node":"r4"`, "not-r4")
	contains(t, outcomes[2], "/sw:watch", "cancel")
	contains(t, outcomes[3], "propose (the tunnel needs it)", `"mtu":1400`, `routes, ""`)
	contains(t, outcomes[4], `"value":"12"`)
}
