package incident_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/policy"
	"github.com/tendril/tendril/asa/nma/incident"
	"github.com/tendril/tendril/asa/tools/netconf"
	"github.com/tendril/tendril/internal/need"
	"github.com/tendril/tendril/internal/netconftest"
	"github.com/tendril/tendril/rendezvous/rpc"
	"github.com/tendril/tendril/testnet"
	"github.com/tendril/tendril/testnet/topology"
)

const (
	protected = `<protection><hop><node>node-a</node><port>port-8</port></hop><hop><node>node-b</node><port>port-4</port></hop></protection>`
	fault     = `<alarmed-port><node>node-a</node><port>port-7</port><alarm>ODU_AIS</alarm></alarmed-port>
		<alarmed-port><node>node-b</node><port>port-3</port><alarm>OTU_LOF</alarm></alarmed-port>`
	spareFault     = `<alarmed-port><node>node-b</node><port>port-4</port><alarm>OTU_LOS</alarm></alarmed-port>`
	spareFaultPath = "/tendril-otn:otn/alarms/alarmed-port[node='node-b'][port='port-4']"
)

type rig struct {
	*testing.T
	device *netconftest.Server
	conn   *rpc.Client
	client *a2u.Client
}

// start runs a node and its device. Alarms are configuration there, so that a test can raise them.
func start(t *testing.T, protection, alarms string) rig {
	t.Parallel()
	device := netconftest.Start(t, "otn-1", "tendril-otn", strings.Replace(incident.Module, "config false;", "", 1),
		`<otn xmlns="urn:tendril:yang:tendril-otn"><service><name>svc-1001</name><active-path>working</active-path>
		<working><hop><node>node-a</node><port>port-7</port></hop><hop><node>node-b</node><port>port-3</port></hop></working>`+
			protection+`</service><alarms>`+alarms+`</alarms></otn>`)
	r := startNode(t, device.Device)
	r.device = device
	return r
}

func startNode(t *testing.T, devices ...netconf.Device) rig {
	r := rig{T: t}
	lab, err := testnet.UpInMemory(t.Context(), &topology.Topology{Name: "otn", Nodes: []topology.Node{{Name: "r1"}}},
		testnet.MemoryOptions{Configure: func(_ string, cfg *asa.Config) { cfg.Devices = devices }})
	r.ok(err)
	t.Cleanup(func() { lab.Close() })
	r.conn, err = lab.Client("r1")
	r.ok(err)
	t.Cleanup(func() { r.conn.Close() })
	r.client = a2u.NewClient(r.conn)
	return r
}

func (r rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// example reads one of the draft's messages, without the member that wraps it.
func example[T any](r rig, name string) (message T) {
	r.Helper()
	text, err := os.ReadFile(need.Shared(r, "a2u/examples/"+name+".json"))
	var wrapped map[string]T
	r.ok(errors.Join(err, json.Unmarshal(text, &wrapped)))
	for _, message = range wrapped {
		break
	}
	return message
}

func (r rig) submit(in a2u.SubmitInput, state a2u.TaskState, says string) a2u.Task {
	r.Helper()
	out, err := r.client.Submit(r.Context(), in)
	r.ok(err)
	return r.await(out.TaskID, state, says)
}

func (r rig) report(state a2u.TaskState, says string) a2u.Task {
	r.Helper()
	return r.submit(example[a2u.SubmitInput](r, "b2-submit-intent-input-structured"), state, says)
}

func (r rig) await(id string, state a2u.TaskState, says string) a2u.Task {
	r.Helper()
	task, err := r.client.Wait(r.Context(), id)
	if r.ok(err); task.State != state || !strings.Contains(task.Result.Summary, says) {
		r.Fatalf("the task is %s: %s\nwant %s: %s", task.State, task.Result.Summary, state, says)
	}
	return task
}

func (r rig) approve(task a2u.Task) (a2u.ResolveOutput, error) {
	in := example[a2u.ResolveInput](r, "b6-resolve-confirmation-input")
	in.ConfirmationID = task.ConfirmationID
	return r.client.Resolve(r.Context(), in)
}

func (r rig) carriedBy(path string) {
	r.Helper()
	tool, err := netconf.New([]netconf.Device{r.device.Device})
	r.ok(err)
	active := netconf.Params{Device: "otn-1", Path: "/tendril-otn:otn/service[name='svc-1001']/active-path", Value: &path}
	r.ok(tool.Check(r.Context(), active.Action(netconf.OpEquals)))
}

func (r rig) hasSkill() bool {
	capabilities, err := r.client.Capabilities(r.Context())
	r.ok(err)
	want := example[a2u.Capabilities](r, "b1-agent-capabilities").Skills[0]
	return slices.ContainsFunc(capabilities.Skills, func(s a2u.Skill) bool { return s.ID == want.ID && s.InputSchema == want.InputSchema })
}

// isB7 compares an error with the draft's, but for its target.
func (r rig) isB7(got *rpc.Error, target string) {
	r.Helper()
	want := example[struct {
		Error rpc.Error `json:"error"`
	}](r, "b7-error-in-output").Error
	want.Target = target
	a, errA := json.Marshal(got, jsontext.ReorderRawObjects(true))
	b, errB := json.Marshal(want, jsontext.ReorderRawObjects(true))
	if r.ok(errors.Join(errA, errB)); string(a) != string(b) {
		r.Errorf("got  %s\nwant %s", a, b)
	}
}

func TestAppendixB(t *testing.T) {
	r := start(t, protected, fault)
	if !r.hasSkill() {
		t.Error("the skill is not advertised")
	}
	task := r.report(a2u.AwaitingConfirmation, "The probable cause is OTU_LOF at node-b port-3")
	want := example[[]a2u.Task](r, "b3-task")[0]
	if got := task.Result.AffectedResources; !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want.Result.AffectedResources))) {
		t.Errorf("affected: %q", got)
	}
	for i, step := range want.Plan[:3] {
		if got := task.Plan[i]; got.Action != step.Action || got.Target != step.Target || got.Status != step.Status {
			t.Errorf("step %d is %+v", i+1, got)
		}
	}
	confirmation, err := r.client.Confirmation(t.Context(), task.ConfirmationID)
	if r.ok(err); confirmation.Type != a2u.Execution || confirmation.Priority != 9 ||
		confirmation.Summary != "Switch service svc-1001 to the protection path to bypass the affected working path resources." {
		t.Errorf("the confirmation is %+v", confirmation)
	}
	r.carriedBy("working")

	out, err := r.approve(task)
	if r.ok(err); out.Status != a2u.ConfirmationApproved || out.TaskState != a2u.Executing {
		t.Errorf("the approval gave %+v", out)
	}
	r.await(task.ID, a2u.Completed, "the checks passed")
	r.carriedBy("protection")

	report, err := icon.Undo.Op().Call(t.Context(), r.conn, icon.Order{Target: icon.Target{Task: task.ID}})
	if r.ok(err); !report.Applied {
		t.Errorf("the undo gave %+v", report)
	}
	r.carriedBy("working")
}

func TestAnApprovalIsRefusedWhileProtectionIsLost(t *testing.T) {
	r := start(t, protected, fault)
	task := r.report(a2u.AwaitingConfirmation, "")
	r.device.Change(t, netconf.OpSet, spareFaultPath, spareFault)
	_, err := r.approve(task)
	r.isB7(rpc.AsError(err), "resolve-confirmation.action")
	r.carriedBy("working")

	r.device.Change(t, netconf.OpDelete, spareFaultPath, "")
	_, err = r.approve(task)
	r.ok(err)
	r.await(task.ID, a2u.Completed, "")
}

func TestWithNoProtectionNobodyIsAsked(t *testing.T) {
	for why, device := range map[string][2]string{"has no protection path": {"", fault}, "has OTU_LOS at node-b port-4": {protected, fault + spareFault}} {
		t.Run(why, func(t *testing.T) {
			r := start(t, device[0], device[1])
			var data struct {
				Error *rpc.Error `json:"error"`
			}
			r.ok(json.Unmarshal(r.report(a2u.Failed, why).Result.OutputData, &data))
			r.isB7(data.Error, "")
			r.carriedBy("working")
		})
	}
}

func TestALostConfirmationFailsTheTask(t *testing.T) {
	r := start(t, protected, fault)
	task := r.report(a2u.AwaitingConfirmation, "")
	r.device.Intercept(func(request string) netconftest.Fate {
		if strings.Contains(request, "<commit></commit>") {
			return netconftest.LoseRequest
		}
		return netconftest.Deliver
	})
	_, err := r.approve(task)
	r.ok(err)
	r.await(task.ID, a2u.Failed, "result is unknown")
	r.carriedBy("working")
}

func TestTheDeviceIsBelievedOverTheIncident(t *testing.T) {
	start(t, protected, "").report(a2u.Completed, "shows no alarm on the working path")
}

func TestWordsOnlyAdvise(t *testing.T) {
	r := start(t, protected, fault)
	r.submit(example[a2u.SubmitInput](r, "b2-submit-intent-input-text"), a2u.Completed, "Switch service svc-1001 to the protection path")
	r.submit(a2u.SubmitInput{Intent: a2u.Words("Check OTN service svc-100")}, a2u.AwaitingClarification, "")
	r.submit(a2u.SubmitInput{Intent: a2u.Goal(a2u.Query, "interfaces")}, a2u.Completed, "")
	r.carriedBy("working")
}

func TestIncidentsThatCannotBeHandled(t *testing.T) {
	r := start(t, protected, fault)
	ask := func(constraints, want string) {
		t.Helper()
		intent := a2u.Goal(a2u.Diagnose, "")
		intent.Structured.ConstraintsSchema, intent.Structured.Constraints = incident.Schema, jsontext.Value(constraints)
		r.submit(a2u.SubmitInput{Intent: intent}, a2u.Failed, want)
	}
	ask(`{"incident-no":"7","service-instance":["svc-9"]}`, `"svc-9" was not found on otn-1`)
	ask(`{"incident-no":7}`, "needs an incident-no")
	ask(`{"incident-no":7,"service-instance":7}`, "not an ietf-incident")
	r.device.Intercept(func(string) netconftest.Fate { return netconftest.LoseRequest })
	ask(`{"incident-no":7,"service-instance":["svc-1001"]}`, "device otn-1: ")
}

// ICON CTL-7.
func TestPolicyReachesTheDevicesNodes(t *testing.T) {
	r := start(t, protected, fault)
	for _, c := range []struct {
		scope string
		state a2u.TaskState
		says  string
	}{
		{`may-write: [{objects: ["/tendril-otn:otn/service[name='svc-2']"]}]`, a2u.Failed, "may write"},
		{`may-write: [{objects: ["netconf otn-2"]}]`, a2u.Failed, "may write"},
		{`may-read: [{objects: [/tendril-otn:otn/service]}]`, a2u.Failed, "may read"},
		{`may-write: [{datastores: [candidate], objects: [/tendril-otn:otn/service/active-path]}]`, a2u.AwaitingConfirmation, ""},
	} {
		_, err := policy.OpApply.Call(t.Context(), r.conn, policy.ApplyInput{Document: "agents: {r1: {authority: autonomous, " + c.scope + "}}"})
		r.ok(err)
		intent := example[a2u.SubmitInput](r, "b2-submit-intent-input-structured").Intent
		intent.ID = ""
		r.submit(a2u.SubmitInput{Intent: intent}, c.state, c.says)
	}
	r.carriedBy("working")
}

func TestADeviceFromTheConfigFile(t *testing.T) {
	d := start(t, protected, fault).device.Device
	file := filepath.Join(t.TempDir(), "tendril.yaml")
	text := fmt.Sprintf("devices:\n  - {name: otn-1, address: %q, user: %s, key-file: %q, host-key: %q, confirm-timeout: 2m}\n", d.Address, d.User, d.KeyFile, d.HostKey)
	var cfg asa.Config
	rig{T: t}.ok(errors.Join(os.WriteFile(file, []byte(text), 0o600), cfg.ReadFile(file)))
	startNode(t, cfg.Devices...).report(a2u.AwaitingConfirmation, "OTU_LOF")
}

func TestWithNoDevice(t *testing.T) {
	r := startNode(t)
	if r.hasSkill() {
		t.Error("the skill is advertised")
	}
	r.report(a2u.Failed, "no NETCONF device configured")
	r.submit(example[a2u.SubmitInput](r, "b2-submit-intent-input-text"), a2u.Failed, "no NETCONF device configured")
}
