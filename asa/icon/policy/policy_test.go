package policy_test

import (
	"fmt"
	"log"
	"net/netip"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/policy"
	"github.com/tendril/tendril/internal/must"
)

func Example() {
	p, err := policy.Parse("policy.yaml", []byte(`
agents:
  r1: {authority: autonomous}
rules:
  - {name: lockdown, when: threat >= high, then: deny, reason: we are under attack}
`))
	if err != nil {
		log.Fatal(err)
	}
	q := icon.Question{
		Point: icon.BeforeWrite, Node: "r1", Task: icon.Task{Agent: pki.AgentOf("r1")},
		Step: &icon.ReviewedStep{}, Review: &icon.Review{},
	}
	for _, threat := range []policy.Threat{"low", "high"} {
		v := p.In(policy.Situation{Threat: threat}).Decide(q)
		fmt.Printf("deny: %t, by %s: %s\n", v.Deny, v.Rule, v.Reason)
	}
	// Output:
	// deny: false, by authority: agent r1 is autonomous
	// deny: true, by lockdown: we are under attack
}

var mistakes = map[string]string{
	"\nrule: []": `p:2: unknown setting "rule"; did you mean "rules"?`,
	"rules:\n- name: a\n  match: {role: [x]}":         `p:3: unknown setting "role"; did you mean "roles"?`,
	"rules:\n- name: a\n  then: refuse":               `p:3: unknown ruling "refuse"; choose from allow, deny`,
	"rules:\n- name: a":                               "p:2: a rule needs exactly one of",
	"rules:\n- then: deny":                            "p:2: each rule needs a name",
	"rules:\n- {name: scope, then: deny}":             `p:2: there is already a rule named "scope"`,
	"rules:\n- {name: a, then: allow}":                "p:2: \"allow\" only outweighs",
	"rules:\n- {name: a, window: w}":                  `p:2: unknown window "w"; the document defines none`,
	"rules:\n- {name: a, need: {chain: c}}":           `p:2: unknown chain "c"`,
	"rules:\n- name: a\n  match:\n    roles: [cor]":   `p:4: unknown device role`,
	"rules:\n- name: a\n  match:\n    nodes:":         `p:4: "nodes" is blank`,
	"rules:\n- name: a\n  match: {prefixes: [1.2]}":   `p:3: "1.2" is no prefix`,
	"rules:\n- {at: task, match: {nodes: [r1]}}":      `p:2: "nodes" is not known at "task"`,
	"rules:\n- name: a\n  when: node.rol == 'x'":      "p:3: in the condition: undeclared reference",
	"rules:\n- when: |\n    op == 'a' &&\n    op > 1": "p:4: in the condition: found no matching overload",
	"rules:\n- name: a\n  when: op":                   "p:3: the condition must be true or false",
	"rules:\n- name: a\n  when: answer == ''":         `p:3: answer is not known at "write"`,
	"rules:\n- name: a\n  when: op.matches('(')":      "p:3: in the condition: error parsing regexp",
	"rules:\n- name: a\n  when: !has(params.up)":      "p:3:",
	"rules:\n- name: a\n  when: ! has(params.up)":     `p:3: a condition that begins with "!" needs quotes`,
	"agents:\n  r1: {authority: Autonomous}":          `p:2: unknown authority "Autonomous"`,
	"agents:\n  r1: {authority: restricted}":          "p:2: a restricted agent needs",
	"agents:\n  r1:\n    may-write:":                  "p:3: this list is blank",
	"agents:\n  r1:\n    may-write:\n    -":           "p:3: this list is blank",
	"agents:\n  r1: {}\n  agent@r1: {}":               "is listed twice",
	"rules:\n- match: {objects: [routes]}":            `p:2: unknown kind of object "routes"; did you mean "route"?`,
	"rules:\n- match: {objects: ['/a[k=1]']}":         "is no YANG path",
	"min-confidence: 70":                              "p:1: min-confidence is 70 and must be from 0 to 1",
	"min-confidence: .nan":                            "p:1: min-confidence is NaN",
	"blast-radius: {links: -1}":                       "p:1: links is -1",
	"settings:\n  lease: 30":                          "p:2: `30` is no duration; write it with a unit, as in 30s",
	"settings:\n  lease: 1ms":                         "p:2: lease is 1ms and must be from 1s to 1h0m0s",
	"windows:\n  w: {from: 2am, to: 4am}":             `p:2: write "from" and "to"`,
	"windows:\n  w: {zone: Mars}":                     `p:2: unknown time zone "Mars"`,
	"chains:\n  c: [{approver: a, webhook: a.b}]":     "p:2: a webhook is a URL",
	"reactions:\n- {name: a, on: flap, then: kill}":   "p:2: a flap needs a count",
	"inventory:\n  services:\n    s:":                 `p:3: service "s" needs prefixes or links`,
}

func TestMistakesNameTheirLine(t *testing.T) {
	for text, want := range mistakes {
		if _, err := policy.Parse("p", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %s", text, err, want)
		}
	}
	if _, err := policy.Parse("p", make([]byte, policy.MaxDocument+1)); err == nil || !strings.Contains(err.Error(), "limit") {
		t.Errorf("a large document gives %v", err)
	}
}

func TestTheManualsExamplesParse(t *testing.T) {
	var whole string
	for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(must.Get(os.ReadFile("../../../docs/policy.md")), -1) {
		if text := string(block[1]); !strings.HasPrefix(text, "step:") {
			whole += text
		}
	}
	if _, err := policy.Parse("policy.md", []byte(whole)); err != nil || whole == "" {
		t.Errorf("%d bytes of examples: %v", len(whole), err)
	}
}

// question is about a plan whose one step changes the objects.
func question(point icon.Point, objects ...string) icon.Question {
	step := icon.ReviewedStep{Step: icon.Step{Node: "r1"}, Impact: icon.Impact{Prefixes: []netip.Prefix{host(1)}}}
	for _, object := range objects {
		step.Changes = append(step.Changes, icon.Change{Object: object, After: &icon.State{}})
	}
	return icon.Question{
		Point: point, Node: "r1", Task: icon.Task{Agent: pki.AgentOf("r1")},
		Intent: new(a2u.Words("hello")), Step: &step, Review: &icon.Review{Steps: []icon.ReviewedStep{step}},
	}
}

func TestWhatForbidsTakesAnyPartAndWhatPermitsTakesAll(t *testing.T) {
	for _, c := range []struct {
		pattern, objects string
		touched, covered bool
	}{
		{"route", "route 10.0.0.0/8", true, true},
		{"route", "route 10.0.0.0/8,link eth1", true, false},
		{"link eth1", "link eth10", false, false},
		{"/m:a/b", "/m:a[k='x/y']/b/c", true, true},
		{"/a/b", "/m:a/b", true, true},
		{"/m:a/b", "/m:a", true, false},
		{"/m:a/b", "/", true, false},
		{"/m:a/b", "/m:a/bb", false, false},
		{"/m:a/b", "/n:a/b", false, false},
		{"/m:a[k='1']/b", `/m:a[k="1"]/b`, true, true},
		{"/m:a[k='1']/b", "/m:a[k='2']/b", false, false},
		{"/m:a[k='1']/b", "/m:a/b", true, false},
		{"/m:a[k='1']/b", "netconf sw1 /m:a[mtu='9'][ k = '1' ]/b", true, true},
		{"/m:a[k='1'][j='2']/b", "netconf sw1 /m:a[j='2']/b", true, false},
		{"netconf sw1", "netconf sw2 /m:a", false, false},
		{"/", "route 10.0.0.0/8", false, false},
	} {
		denies := func(format string) bool {
			return must.Get(policy.Parse("p", fmt.Appendf(nil, format, c.pattern))).Decide(question(icon.BeforePlan, strings.Split(c.objects, ",")...)).Deny
		}
		touched, covered := denies("rules: [{name: a, match: {objects: [%q]}, then: deny}]"), !denies("agents: {r1: {may-write: [{objects: [%q]}]}}")
		if touched != c.touched || covered != c.covered {
			t.Errorf("%s against %s: touched %t, covered %t", c.objects, c.pattern, touched, covered)
		}
	}
}

func TestWindows(t *testing.T) {
	for window, times := range map[string]map[string]bool{
		`{days: [Sat], from: "22:00", to: "02:00"}`: {
			"2027-01-02T21:59:59Z": false, "2027-01-02T22:00:00Z": true, "2027-01-03T01:59:59Z": true,
			"2027-01-03T02:00:00Z": false, "2027-01-03T23:00:00Z": false, "2027-01-02T01:00:00Z": false,
		},
		`{from: 2:00, to: 04:00, zone: Europe/Paris}`:    {"2027-01-02T02:30:00Z": true, "2027-07-02T02:30:00Z": false, "2027-07-02T00:30:00Z": true},
		`{from: 2027-03-01 22:00, to: 2027-03-02 06:00}`: {"2027-03-02T05:00:00Z": true, "2027-03-03T05:00:00Z": false},
	} {
		p := must.Get(policy.Parse("p", []byte("windows: {w: "+window+"}\nrules: [{name: a, window: w}]")))
		for at, open := range times {
			q := question(icon.BeforeWrite)
			if q.Time = must.Get(time.Parse(time.RFC3339, at)); p.Decide(q).Deny == open {
				t.Errorf("%s at %s: open is %t", window, at, !open)
			}
		}
	}
}

func TestNeedsAddUp(t *testing.T) {
	const chains = "chains: {one: [{approver: a}], two: [{approver: a}, {approver: b}]}\nrules:\n"
	decide := func(rules string) icon.Verdict {
		return must.Get(policy.Parse("p", []byte(chains+rules))).Decide(question(icon.BeforePlan, "route"))
	}
	v := decide("- {name: a, need: {chain: two, duties: [validate]}}\n- {name: b, at: plan, need: {approvals: 2, not-requester: true}}")
	if n := v.Need; v.Deny || v.Rule != "b" || n.Approvals != 2 || !n.NotRequester || !n.People || len(n.Chain) != 2 || len(n.Duties) != 1 {
		t.Errorf("the verdict is %+v", v)
	}
	for _, impossible := range []string{"- {name: a, need: {chain: one, approvals: 2}}", "- {name: a, need: {chain: one}}\n- {name: b, need: {chain: two}}"} {
		if v := decide(impossible); !v.Deny || v.Rule != "chains" {
			t.Errorf("%s gives %+v", impossible, v)
		}
	}
}

func TestEveryVariableHasAValue(t *testing.T) {
	const always = "now < timestamp('2000-01-01T00:00:00Z') && threat == low && health.links_down + health.nodes_down == 0 && agent == 'r1' && requester.name + requester.kind + tenant == ''"
	const call, change = " && node.name + node.role + node.domain + tool + op == 'r1' && !has(params.up)", " && risk == low && services + customers == [] && confidence < 1"
	for point, condition := range map[icon.Point]string{
		icon.BeforeTask:   " && intent == 'hello'",
		icon.BeforeRead:   call,
		icon.BeforeWrite:  call + change + " && objects + effects + links + prefixes + stranded == ['route', 'adds', '192.0.2.1/32']",
		icon.BeforePlan:   change + " && plan.nodes == [] && plan.steps == 1",
		icon.BeforeAnswer: " && answer == ''",
	} {
		p := must.Get(policy.Parse("p", fmt.Appendf(nil, "rules: [{name: a, at: %s, when: %q, then: deny, reason: it holds}]", point, always+condition)))
		if v := p.Decide(question(point, "route")); v.Reason != "it holds" {
			t.Errorf("at %s: %+v", point, v)
		}
	}
}

func FuzzParse(f *testing.F) {
	for text := range mistakes {
		f.Add(text)
	}
	f.Add(inventory + autonomous + "rules: [{name: a, match: {objects: [/a/b]}, when: \"prefixes[0].within('::/0')\", risk: high}]")
	f.Fuzz(func(t *testing.T, text string) {
		p, err := policy.Parse("p", []byte(text))
		if err != nil {
			return
		}
		for _, point := range []icon.Point{icon.BeforeTask, icon.BeforeRead, icon.BeforeWrite, icon.BeforePlan, icon.BeforeAnswer} {
			if v := p.Decide(question(point, "/a")); v.Rule == "" || v.Reason == "" {
				t.Errorf("at %s the verdict names no rule: %+v", point, v)
			}
		}
	})
}
