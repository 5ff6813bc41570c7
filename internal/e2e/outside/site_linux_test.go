package outside_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/audit"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/asa/icon/policy"
	"github.com/tendril/tendril/asa/nma/model"
	"github.com/tendril/tendril/asa/nma/outside"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/asa/tools/netconf"
	"github.com/tendril/tendril/internal/netconftest"
	"github.com/tendril/tendril/internal/statedir"
	"github.com/tendril/tendril/testnet/topology"
)

// A site is four whole nodes in a diamond: r1 reaches r4 through r2 or r3. The
// link from rA to rB is "to-rB" and has 10.AB.0.A/24, lower number first. Each
// rN has 10.0.0.N, and r3 may manage a real netconfd. Every node has the same
// sandboxed programs, and a scripted model.
type site struct {
	*lab
	device   *netconftest.Server
	model    *endpoint
	runbooks string
	programs string
	logFile  string
	// edits counts the changes that the device was asked to commit.
	edits atomic.Int32
}

const switchModel = `module sw { namespace "urn:example:sw"; prefix s;
  container watch { leaf port { type string; must "/s:ports/s:port[s:name = current()]"; } }
  container ports { list port { key name; leaf name { type string; } leaf note { type string; }
    leaf mtu { type uint16; must ". >= 68"; } leaf key-string { type string { length "1..40"; } } } } }`

const switchConfig = `<ports xmlns="urn:example:sw"><port><name>a</name><mtu>1500</mtu><key-string>madeUpOldKey</key-string></port>` +
	`<port><name>b</name><mtu>1500</mtu></port></ports>`

// helpers come before each program.
const helpers = `
import re, time
def refusal(tool, /, **arguments):
    result = request("tools/call", name=tool, arguments=arguments)
    return result["content"][0]["text"] if result.get("isError") else "accepted"
def report(tool, /, **arguments):
    call("note", action="tried", target=tool, observation=refusal(tool, **arguments))
def sw(op, path, **params):
    return {"node": "r3", "tool": "netconf", "op": op, "params": {"device": "sw", "path": path, **params}}
def leaf(port, name, value):
    return sw("set", f"/sw:ports/port[name='{port}']/{name}", value=value)
def route(node, destination, via, op="add-route"):
    return {"node": node, "op": op, "params": {"destination": destination, "via": via}}
def mtu(node, link, value):
    return {"node": node, "op": "set-link", "params": {"name": link, "mtu": value}}
def plan(*steps, **more):
    return {"summary": "Do it.", "risk": "low", "steps": steps, **more}
task = call("task")
`

func diamond(t *testing.T) *topology.Topology {
	t.Helper()
	setup := map[int][]string{
		1: {"ip route add 10.0.0.2/32 via 10.12.0.2"},
		2: {"ip route add 10.0.0.4/32 via 10.24.0.4"},
		3: {"ip route add 10.0.0.1/32 via 10.13.0.1"},
		4: {"ip route add 10.0.0.1/32 via 10.34.0.3", "ip route add 10.13.0.0/24 via 10.34.0.3", "ip route add 10.12.0.0/24 via 10.24.0.2"},
	}
	text := "name: diamond\ntopology:\n  links:\n"
	for _, wire := range [][2]int{{1, 2}, {1, 3}, {2, 4}, {3, 4}} {
		text += fmt.Sprintf("    - {endpoints: [\"r%d:to-r%d\", \"r%[2]d:to-r%[1]d\"], mtu: 1500}\n", wire[0], wire[1])
		for end, n := range wire {
			setup[n] = slices.Insert(setup[n], 0, fmt.Sprintf("ip address add 10.%d%d.0.%d/24 dev to-r%d", wire[0], wire[1], n, wire[1-end]))
		}
	}
	text += "  nodes:\n"
	for n := 1; n <= 4; n++ {
		text += fmt.Sprintf("    r%d: {kind: linux, exec: [ip address add 10.0.0.%[1]d/32 dev lo, %s]}\n", n, strings.Join(setup[n], ", "))
	}
	plan, err := topology.Parse("diamond", []byte(text))
	check(t, err)
	return plan
}

// newSite takes Python programs by name. Each has a skill of that name, and one
// with "-look" added that may not propose.
func newSite(t *testing.T, withDevice bool, programs map[string]string) *site {
	t.Helper()
	s := &site{programs: agentDir(t, helpers+`exec(open(os.environ["TENDRIL_SKILL"].removesuffix("-look") + ".py").read())`), runbooks: t.TempDir()}
	var agents []outside.Program
	for name, text := range programs {
		write(t, filepath.Join(s.programs, name+".py"), text)
		agents = append(agents, outside.Program{
			Name: name, Dir: s.programs, Command: []string{"/usr/bin/python3", "-S", "agent.py", s.programs},
			Skills: []outside.Skill{{ID: name, Proposes: true}, {ID: name + "-look"}},
		})
	}
	if withDevice {
		s.device = netconftest.Start(t, "sw", "sw", switchModel, switchConfig)
		s.intercept(func(string) {})
	}
	s.model = &endpoint{replies: []http.HandlerFunc{http.NotFound}}
	server := httptest.NewServer(s.model)
	t.Cleanup(server.Close)
	private := t.TempDir()
	write(t, filepath.Join(private, "key"), apiKey)
	s.logFile = filepath.Join(private, "log")
	log, err := os.Create(s.logFile)
	check(t, err)
	t.Cleanup(func() { log.Close() })
	s.lab = upLab(t, diamond(t), func(node string, cfg *asa.Config) {
		cfg.Logger = slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug}))
		cfg.Outside.Agents = agents
		cfg.Outside.Model = model.Config{URL: server.URL + "/v1", Name: "scripted", KeyFile: filepath.Join(private, "key"), Runbooks: s.runbooks}
		if node == "r3" && withDevice {
			cfg.Devices = asa.DevicesConfig{s.device.Device}
		}
	})
	return s
}

func (s *site) intercept(see func(request string)) {
	s.device.Intercept(func(request string) netconftest.Fate {
		if strings.Contains(request, "<confirmed") {
			s.edits.Add(1)
		}
		see(request)
		return netconftest.Deliver
	})
}

// at returns the site as the operator sees it from another node, or after a restart.
func (s *site) at(node string) *lab {
	s.t.Helper()
	conn, err := s.Client(node)
	check(s.t, err)
	s.t.Cleanup(func() { conn.Close() })
	return &lab{s.Memory, s.t, conn, a2u.NewClient(conn)}
}

// as returns the site as someone else sees it from r1.
func (s *site) as(name string, kind pki.Kind) *lab {
	s.t.Helper()
	dir, err := statedir.Open(s.StateDir("r1"))
	check(s.t, err)
	authority, err := dir.Authority()
	check(s.t, err)
	credential, err := authority.Issue(pki.Identity{Name: name, Kind: kind, Roles: []pki.Role{pki.Approve, pki.Intervene, pki.Propose, pki.ReadOnly}})
	check(s.t, err)
	conn := s.Node("r1").Client(credential)
	s.t.Cleanup(func() { conn.Close() })
	return &lab{s.Memory, s.t, conn, a2u.NewClient(conn)}
}

func (s *site) restart(nodes ...string) {
	s.t.Helper()
	for _, node := range nodes {
		check(s.t, s.Restart(s.t.Context(), node))
	}
	check(s.t, s.Converge(s.t.Context()))
	s.lab = s.at("r1")
}

func (s *site) policy(document string) {
	s.t.Helper()
	_, err := policy.OpApply.Call(s.t.Context(), s.conn, policy.ApplyInput{Document: document})
	check(s.t, err)
}

// running returns the device's ports as they really are.
func (s *site) running() string {
	s.t.Helper()
	tool, err := netconf.New([]netconf.Device{s.device.Device})
	check(s.t, err)
	defer tool.Close()
	output, err := tool.Read(s.t.Context(), netconf.Params{Device: "sw", Path: "/sw:ports"}.Action(netconf.OpGetConfig))
	check(s.t, err)
	var data netconf.Data
	check(s.t, json.Unmarshal(output, &data))
	return data.XML
}

// kernels returns the configuration of every router.
func (s *site) kernels() (all string) {
	s.t.Helper()
	for _, node := range []string{"r1", "r2", "r3", "r4"} {
		snapshot, err := s.Kernel(node).Snapshot(s.t.Context(), linux.KindLink, linux.KindRoute)
		check(s.t, err)
		for _, link := range snapshot.Links {
			all += fmt.Sprintf("%s %s mtu %d\n", node, link.Name, link.MTU)
		}
		for _, route := range snapshot.Routes {
			all += fmt.Sprintf("%s %s\n", node, route)
		}
	}
	return all
}

func (s *site) pings(from, to string) bool {
	result, err := s.Ping(s.t.Context(), from, netip.MustParseAddr(to))
	return err == nil && result.Received > 0
}

// trajectory returns a task's record once it holds each of the texts.
func (s *site) trajectory(task string, texts ...string) (whole audit.Trajectory) {
	s.t.Helper()
	for _, text := range append(texts, "intent.received") {
		eventually(s.t, text+" is on record", func() bool {
			var err error
			whole, err = audit.ReadTrajectory(s.t.Context(), s.conn, audit.TrajectoryInput{Task: task})
			check(s.t, err)
			return slices.ContainsFunc(whole.Entries, func(e audit.Entry) bool {
				return strings.Contains(fmt.Sprintf("%s %s %s", e.Kind, e.Actor, e.Body), text)
			})
		})
	}
	return whole
}

// bodies returns the bodies of the events of one kind.
func bodies[T any](t *testing.T, of audit.Trajectory, kind eventlog.Kind) (all []T) {
	t.Helper()
	for _, e := range of.Entries {
		if e.Kind == kind {
			var body T
			check(t, json.Unmarshal(e.Body, &body))
			all = append(all, body)
		}
	}
	return all
}

// delegate returns the task that a parent has given to a node.
func (l *lab) delegate(parent string) (id string) {
	l.t.Helper()
	eventually(l.t, parent+" has a delegate", func() bool {
		page, err := l.client.Tasks(l.t.Context(), a2u.Page{})
		check(l.t, err)
		for _, task := range page.Entries {
			if task.ParentID == parent {
				id = task.ID
			}
		}
		return id != ""
	})
	return id
}

func (l *lab) task(id string) a2u.Task {
	l.t.Helper()
	task, err := l.client.Task(l.t.Context(), id)
	check(l.t, err)
	return task
}

func (l *lab) resolve(task string, action a2u.Action) error {
	l.t.Helper()
	_, err := l.client.Resolve(l.t.Context(), a2u.ResolveInput{ConfirmationID: l.task(task).ConfirmationID, Action: action})
	return err
}

func (l *lab) send(command icon.Command, order icon.Order) icon.Report {
	l.t.Helper()
	order.TimeoutSeconds = 60
	report, err := command.Send(l.t.Context(), l.conn, order)
	check(l.t, err)
	return report
}

func same[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// files returns all that the nodes have stored and logged.
func (s *site) files() []byte {
	s.t.Helper()
	paths, err := filepath.Glob(filepath.Join(filepath.Dir(s.StateDir("r1")), "*", "*"))
	check(s.t, err)
	var all bytes.Buffer
	for _, path := range append(paths, s.logFile) {
		content, _ := os.ReadFile(path) // not all are files
		all.Write(content)
	}
	return all.Bytes()
}
