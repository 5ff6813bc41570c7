package policy

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/internal/textfile"
	"github.com/tendril/tendril/internal/words"
)

// The limits of a document.
const (
	MaxDocument = 256 << 10 // bytes
	MaxRules    = 1000

	maxApprovals = 8
	maxCount     = 1000
	maxWait      = 24 * time.Hour
)

// Parse reads a document. Its error lists every mistake as "name:line: cause".
func Parse(name string, text []byte) (*Policy, error) { return parse(name, text, true) }

// load reads a document that a supervisor has accepted. That one may have known
// other tools than this version does, so their names are not checked again.
func load(name string, text []byte) (*Policy, error) { return parse(name, text, false) }

func parse(name string, text []byte, checkTools bool) (*Policy, error) {
	if len(text) > MaxDocument {
		return nil, fmt.Errorf("%s is larger than the limit of %d KiB", name, MaxDocument>>10)
	}
	d := defaults()
	top, err := textfile.DecodeYAML(name, text, d)
	if err != nil {
		return nil, err
	}
	d.checksTools = checkTools
	d.checkInventory(top.At("inventory"))
	d.checkAgents(top.At("agents"))
	d.checkFigures(top)
	d.checkChains(top.At("chains"))
	for name, w := range d.Windows {
		w.compile(top.At("windows", name))
	}
	d.checkRules(top.At("rules"))
	d.checkReactions(top.At("reactions"))
	d.checkGuidance(top.At("guidance"))
	if err := top.Err(); err != nil {
		return nil, err
	}
	return &Policy{doc: d}, nil
}

// oneOf complains of a value that is set and is none of those known.
func oneOf[T ~string](at textfile.Place, what string, value T, known []T) {
	switch {
	case value == "" || slices.Contains(known, value):
	case len(known) == 0:
		at.Errorf("unknown %s %.60q; the document defines none", what, value)
	case words.Nearest(value, known) != "":
		at.Errorf("unknown %s %.60q; did you mean %q? Choose from %s", what, value, words.Nearest(value, known), list(known))
	default:
		at.Errorf("unknown %s %.60q; choose from %s", what, value, list(known))
	}
}

func list[T ~string](items []T) string {
	const shown = 12
	var words []string
	for _, item := range items[:min(shown, len(items))] {
		words = append(words, string(item))
	}
	if len(items) > shown {
		words = append(words, "...")
	}
	return strings.Join(words, ", ")
}

// between complains unless the setting of that name is in a range, which NaN never is.
func between[T int | float64 | time.Duration](at textfile.Place, name string, value, least, most T) {
	if inside := value >= least && value <= most; !inside {
		at.At(name).Errorf("%s is %v and must be from %v to %v", name, value, least, most)
	}
}

func keys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

func classes() []icon.Risk { return []icon.Risk{icon.Low, icon.Medium, icon.High, icon.Critical} }

func (d *document) checkInventory(at textfile.Place) {
	devices := keys(d.Inventory.Devices)
	for name, device := range d.Inventory.Devices {
		for i, neighbour := range device.Neighbours {
			oneOf(at.At("devices", name, "neighbours").Item(i), "device", neighbour, devices)
		}
	}
	for name, s := range d.Inventory.Services {
		at := at.At("services", name)
		if s == nil || len(s.Prefixes)+len(s.Links) == 0 {
			at.Errorf("service %.60q needs prefixes or links", name)
			continue
		}
		for i, link := range s.Links {
			if node, port, _ := strings.Cut(link, ":"); node == "" || port == "" {
				at.At("links").Item(i).Errorf("%.60q is no link; write it as r1:eth2", link)
			}
		}
	}
}

// agentName drops the prefix of a built-in agent's name: a node's name stands for its agent.
func agentName(name string) string { return strings.TrimPrefix(name, "agent@") }

func (d *document) checkAgents(at textfile.Place) {
	agents := map[string]agent{}
	for _, name := range keys(d.Agents) {
		a, at := d.Agents[name], at.At(name)
		oneOf(at.At("authority"), "authority", a.Authority, a.Authority.Values())
		oneOf(at.At("max-risk"), "class of risk", a.MaxRisk, classes()[:3])
		if a.MinTrust != nil {
			between(at, "min-trust", *a.MinTrust, 0, 100)
		}
		if a.Authority == Restricted && len(a.Unattended) == 0 {
			at.Errorf(`a restricted agent needs "unattended": the changes that it may make unasked`)
		}
		d.checkScope(at.At("unattended"), a.Unattended, icon.BeforeWrite)
		d.checkScope(at.At("may-write"), a.MayWrite, icon.BeforeWrite)
		d.checkScope(at.At("may-read"), a.MayRead, icon.BeforeRead)
		if _, twice := agents[agentName(name)]; twice {
			at.Errorf("%.60q is listed twice: a node's name stands for its agent", agentName(name))
		}
		agents[agentName(name)] = a
	}
	d.Agents = agents
}

func (d *document) checkScope(at textfile.Place, scope []match, point icon.Point) {
	if scope == nil && at.Given() || len(scope) < at.Len() {
		at.Errorf("this list is blank, or an item of it; write [] for nothing, or leave it out")
	}
	for i := range scope {
		d.checkMatch(at.Item(i), &scope[i], point)
	}
}

func (d *document) checkFigures(top textfile.Place) {
	between(top, "min-confidence", d.MinConfidence, 0, 1)
	between(top, "critical-approvals", d.CriticalApprovals, 1, maxApprovals)
	for _, m := range d.BlastRadius.measures(icon.Blast{}) {
		if m.limit != nil {
			between(top.At("blast-radius"), m.name, *m.limit, 0, 1e9)
		}
	}
	d.Limits.Device.check(top.At("limits", "device"))
	d.Limits.Operator.check(top.At("limits", "operator"))
	d.Limits.Global.check(top.At("limits", "global"))

	s, at := d.Settings, top.At("settings")
	oneOf(at.At("fallback"), "fallback mode", s.Fallback, s.Fallback.Values())
	d.Settings.Fallback = cmp.Or(s.Fallback, icon.FailSafe)
	between(at, "lease", s.Lease, time.Second, time.Hour)
	between(at, "queue-timeout", s.QueueTimeout, 0, maxWait)
	between(at, "max-observation-age", s.MaxObservationAge, time.Second, maxWait)
	between(at, "supervisor-timeout", s.SupervisorTimeout, time.Second, time.Hour)
	between(at, "local-grace", s.LocalGrace, time.Second, 30*maxWait)
	between(at, "reconcile-every", s.ReconcileEvery, 100*time.Millisecond, maxWait)
	between(at, "health-every", s.HealthEvery, 100*time.Millisecond, time.Hour)
}

func (q quota) check(at textfile.Place) {
	if q.Rate != 0 {
		between(at, "rate", q.Rate, 0.0001, 1e5)
	}
	between(at, "tasks", q.Tasks, 0, 1e5)
}

func (d *document) checkChains(at textfile.Place) {
	for name, chain := range d.Chains {
		if len(chain) == 0 {
			at.At(name).Errorf("chain %.60q names no approver", name)
		}
		for i, s := range chain {
			at := at.At(name).Item(i)
			if s.Approver == "" {
				at.Errorf("each stage of a chain needs an approver")
			}
			if s.Wait != 0 {
				between(at, "wait", s.Wait, time.Second, maxWait)
			}
			if u, err := url.Parse(s.Webhook); s.Webhook != "" && (err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http") {
				at.At("webhook").Errorf("a webhook is a URL that begins https:// or http://")
			}
		}
	}
}

func (d *document) checkRules(at textfile.Place) {
	if len(d.Rules) < at.Len() {
		at.Errorf("one of the rules is blank")
		return
	}
	if len(d.Rules) > MaxRules {
		at.Errorf("there are %d rules, and the limit is %d", len(d.Rules), MaxRules)
		return
	}
	names := ownRules()
	for i := range d.Rules {
		r := &d.Rules[i]
		names = checkName(at.Item(i), "rule", r.Name, names)
		d.checkRule(at.Item(i), r)
	}
	// Verdicts must not depend on the order in which rules are written (ICON CTL-11).
	slices.SortFunc(d.Rules, func(a, b rule) int { return strings.Compare(a.Name, b.Name) })
}

func checkName(at textfile.Place, what, name string, taken []string) []string {
	if name == "" || len(name) > 100 {
		at.Errorf("each %s needs a name of up to 100 bytes", what)
	} else if slices.Contains(taken, name) {
		at.At("name").Errorf("there is already a %s named %q", what, name)
	}
	return append(taken, name)
}

func (d *document) checkRule(at textfile.Place, r *rule) {
	r.At = cmp.Or(r.At, icon.BeforeWrite)
	oneOf(at.At("at"), "point", r.At, everywhere())
	oneOf(at.At("domain"), "policy domain (see priorities)", r.Domain, keys(d.Priorities))
	oneOf(at.At("then"), "ruling", r.Then, []ruling{allow, deny})
	oneOf(at.At("risk"), "class of risk", r.Risk, classes())
	oneOf(at.At("lower-risk"), "class of risk", r.LowerRisk, classes()[:3])
	oneOf(at.At("window"), "window", r.Window, keys(d.Windows))
	r.Limit.check(at.At("limit"))
	d.checkMatch(at.At("match"), &r.Match, r.At)

	switch {
	case count(r.Then != "", r.Risk != "", r.LowerRisk != "", r.Need != nil, r.Window != "", r.Limit != quota{}) != 1:
		at.Errorf("a rule needs exactly one of then, risk, lower-risk, need, window and limit")
	case r.Then == allow && r.Domain == "":
		at.At("then").Errorf(`"allow" only outweighs a deny of another policy domain, so it needs a domain; to let changes run unasked, see "agents"`)
	case r.Then == "" && r.Domain != "":
		at.At("domain").Errorf("only a rule that allows or denies has a policy domain")
	case r.Then == "" && r.Window == "" && r.At != icon.BeforeWrite && r.At != icon.BeforePlan:
		at.At("at").Errorf("at %q, a rule can only allow, deny or keep to a window", r.At)
	case r.LowerRisk != "" && r.At != icon.BeforeWrite:
		at.At("at").Errorf("lower-risk rates one step, so it needs the point %q", icon.BeforeWrite)
	}
	if n := r.Need; n != nil {
		at := at.At("need")
		n.Approvals = cmp.Or(n.Approvals, 1)
		between(at, "approvals", n.Approvals, 1, maxApprovals)
		oneOf(at.At("chain"), "chain", n.Chain, keys(d.Chains))
		for i, duty := range n.Duties {
			oneOf(at.At("duties").Item(i), "duty", duty, duty.Values())
		}
	}
	switch {
	case at.At("when").Tagged():
		at.At("when").Errorf(`a condition that begins with "!" needs quotes`)
	case at.At("when").Blank():
		at.At("when").Errorf("the condition is blank")
	case r.When != "" && slices.Contains(everywhere(), r.At):
		r.condition = compile(at.At("when"), r.When, r.At)
		d.readsHealth = d.readsHealth || r.condition != nil && r.condition.readsHealth
	}
}

func count(conditions ...bool) int {
	return len(slices.DeleteFunc(conditions, func(holds bool) bool { return !holds }))
}

func (d *document) ruleNames() (names []string) {
	for _, r := range d.Rules {
		names = append(names, r.Name)
	}
	return names
}

func (d *document) checkReactions(at textfile.Place) {
	var names []string
	for i := range d.Reactions {
		r, at := &d.Reactions[i], at.Item(i)
		names = checkName(at, "reaction", r.Name, names)
		r.Count, r.Within = cmp.Or(r.Count, 1), cmp.Or(r.Within, time.Minute)
		between(at, "count", r.Count, 1, maxCount)
		between(at, "within", r.Within, time.Second, maxWait)
		oneOf(at.At("on"), "trigger", r.On, []trigger{onRefusal, onFailure, onFlap})
		oneOf(at.At("then"), "command", r.Then, []icon.Command{icon.Pause, icon.Isolate, icon.Kill})
		oneOf(at.At("lower-to"), "authority", r.LowerTo, []Authority{ReadOnly, Supervised, Restricted})
		for j, name := range r.Rules {
			oneOf(at.At("rules").Item(j), "rule", name, append(d.ruleNames(), ownRules()...))
		}
		switch {
		case r.On == "" || count(r.Then != "", r.LowerTo != "") != 1:
			at.Errorf(`a reaction needs "on", and one of "then" and "lower-to"`)
		case r.On != onRefusal && len(r.Rules) > 0:
			at.At("rules").Errorf("only a reaction on refusal names rules")
		case r.On == onFlap && r.Count < 2:
			at.Errorf("a flap needs a count of 2 or more")
		}
	}
}
