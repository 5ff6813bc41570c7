package policy_test

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// A datastore is a device whose objects are YANG paths.
type datastore struct {
	mu     sync.Mutex
	values map[string]*icon.State
}

type edit struct {
	Datastore string `json:"datastore"`
	Path      string `json:"path"`
}

func netconf(op, store, path string) icon.Action {
	return icon.Action{Tool: "netconf", Op: op, Params: must.Get(json.Marshal(edit{store, path}))}
}

func (*datastore) Name() string                             { return "netconf" }
func (*datastore) Check(context.Context, icon.Action) error { return nil }

func (*datastore) Read(context.Context, icon.Action) (jsontext.Value, error) {
	return jsontext.Value("{}"), nil
}

// ReadPruned returns the paths that it would show.
func (*datastore) ReadPruned(_ context.Context, _ icon.Action, sight func(string) icon.Sight) (jsontext.Value, error) {
	const interfaces = "/ietf-interfaces:interfaces"
	tree := map[string][]string{
		"/":        {interfaces, "/ietf-system:system"},
		interfaces: {interfaces + "/interface[name='eth0']", interfaces + "/interface[name='mgmt']"},
	}
	var shown []string
	for next := []string{"/"}; len(next) > 0; next = next[1:] {
		switch sight(next[0]) {
		case icon.Whole:
			shown = append(shown, next[0])
		case icon.Partly:
			next = append(next, tree[next[0]]...)
		case icon.Hidden:
		}
	}
	return json.Marshal(shown)
}

func (d *datastore) Diff(_ context.Context, a icon.Action) (icon.Diff, error) {
	var e edit
	err := json.Unmarshal(a.Params, &e)
	d.mu.Lock()
	defer d.mu.Unlock()
	return icon.Diff{Changes: []icon.Change{{Object: e.Path, Before: d.values[e.Path], After: &icon.State{Text: a.Op}}}}, err
}

func (d *datastore) Apply(_ context.Context, diff icon.Diff) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.values[diff.Changes[0].Object] = diff.Changes[0].After
	return nil
}

func (d *datastore) Undo(ctx context.Context, diff icon.Diff) error {
	return d.Apply(ctx, diff.Inverse())
}

func (d *datastore) Verify(_ context.Context, diff icon.Diff) (standings []icon.Standing, _ error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, c := range diff.Changes {
		standings = append(standings, c.Standing(d.values[c.Object]))
	}
	return standings, nil
}

// ICON CTL-7.
func TestScopesDownToYANGNodes(t *testing.T) {
	const eth = "/ietf-interfaces:interfaces/interface[name='eth1/1']"
	device := &datastore{values: map[string]*icon.State{}}
	inLab(t, `
agents:
  "*": {authority: autonomous}
  r3:
    authority: autonomous
    may-read:
      - {protocols: [netconf], objects: [/ietf-interfaces:interfaces]}
    may-write:
      - domains: [east]
        nodes: [r1, r3]
        protocols: [netconf]
        tools: [netconf]
        ops: [set]
        datastores: [candidate]
        objects: [/ietf-interfaces:interfaces/interface/description]
rules:
  - {name: no-mgmt, at: read, match: {objects: ["/ietf-interfaces:interfaces/interface[name='mgmt']"]}, then: deny}
`, func(l *lab) {
		describe := netconf("set", "candidate", eth+"/description")
		for _, step := range []icon.Step{
			{Node: "r1", Action: describe},
			{Node: "r4", Action: describe},
			route("r3", 1),
			{Node: "r3", Action: netconf("set", "running", eth+"/description")},
			{Node: "r3", Action: netconf("set", "candidate", eth+"/enabled")},
			{Node: "r3", Action: netconf("set", "candidate", eth+"/other:description")},
			{Node: "r3", Action: netconf("set", "candidate", eth)},
			{Node: "r3", Action: netconf("delete", "candidate", eth+"/description")},
		} {
			l.propose("r3", step).isRefused("scope", "outside what agent r3 may write")
		}
		// r3's agent gains nothing by asking r4's, which is not bound itself.
		l.Alice, l.bob = l.keyring("r3").Agent(), l.Alice
		l.propose("r4", route("r4", 1)).isRefused("scope", "agent r3")
		l.Alice = l.bob
		l.WantWrites()
		l.propose("r4", route("r4", 1)).runs()
		l.WantWrites("r4+1")

		l.propose("r3", icon.Step{Node: "r3", Action: describe}).runs()
		device.mu.Lock()
		if changed := slices.Collect(maps.Keys(device.values)); !slices.Equal(changed, []string{eth + "/description"}) {
			l.Errorf("the device has %q", changed)
		}
		device.mu.Unlock()

		must.Get(l.submit("r3", "", func(ctx context.Context, job nma.Job) (nma.Outcome, error) {
			for _, a := range []icon.Action{netconf("get", "running", "/ietf-system:system"), linux.ReadInterfaces().Action} {
				if _, err := l.Node("r3").Gate().Read(ctx, job.Task, a); !rpc.Is(err, rpc.Forbidden) || !strings.Contains(err.Error(), "rule scope") {
					l.Errorf("reading %s gave %v", a.Params, err)
				}
			}
			root, err := l.Node("r3").Gate().Read(ctx, job.Task, netconf("get", "running", "/"))
			if want := `["/ietf-interfaces:interfaces/interface[name='eth0']"]`; string(root) != want {
				l.Errorf("reading the root gave %s (%v), want %s", root, err, want)
			}
			return nma.Outcome{}, second(l.Node("r3").Gate().Read(ctx, job.Task, netconf("get", "running", eth)))
		})).runs()
	}, device)
}
