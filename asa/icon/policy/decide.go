package policy

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tendril/tendril/asa/icon"
)

// The rules that every policy has.
const (
	ruleDefault    = "nothing-forbids"
	rulePeople     = "people-decide"
	ruleCritical   = "two-people"
	ruleAuthority  = "authority"
	ruleScope      = "scope"
	ruleBlast      = "blast-radius"
	ruleConfidence = "min-confidence"
	ruleChains     = "chains"
)

func ownRules() []string {
	return []string{ruleDefault, rulePeople, ruleCritical, ruleAuthority, ruleScope, ruleBlast, ruleConfidence, ruleChains}
}

// A Policy is a document in a situation. It implements [icon.Policy], and never changes.
type Policy struct {
	doc     *document
	now     Situation
	version uint64
}

// Default returns the policy of a domain that has no document: reads run, every
// change waits for a person, and a critical one waits for two.
func Default() *Policy { return &Policy{doc: defaults()} }

// A Situation is what rules react to, beside the question itself (ICON CTL-9, CTL-17).
type Situation struct {
	// Threat has the same four levels as risk. Empty is low.
	Threat Threat `json:"threat-level,omitzero"`
	// LinksDown and NodesDown name what the inventory has and the network lacks.
	LinksDown []string   `json:"link-down,omitempty"`
	NodesDown []string   `json:"node-down,omitempty"`
	Lowered   []Lowering `json:"lowered,omitempty"`
	// Trust holds the scores as they were when this version was made.
	Trust []Score `json:"trust,omitempty"`
}

// Threat is a level of threat: low, medium, high or critical.
type Threat string

// Values lists the levels, from least to most.
func (Threat) Values() []Threat { return []Threat{"low", "medium", "high", "critical"} }

func (t Threat) level() int { return max(1, icon.Risk(t).Level()) }

// A Lowering caps an agent's authority, whatever the document gives it.
type Lowering struct {
	Agent     string    `json:"agent" yang:"key"`
	Authority Authority `json:"authority"`
	Reason    string    `json:"reason"`
}

// In returns the same document in another situation.
func (p Policy) In(s Situation) *Policy {
	p.now = s
	return &p
}

// Settings implements [icon.Policy].
func (p *Policy) Settings() icon.Settings {
	s := &p.doc.Settings
	return icon.Settings{
		Version: p.version, Lease: s.Lease, QueueTimeout: s.QueueTimeout, MaxObservationAge: s.MaxObservationAge,
		SupervisorTimeout: s.SupervisorTimeout, Fallback: s.Fallback, LocalGrace: s.LocalGrace,
		ReconcileEvery: s.ReconcileEvery, ReportDriftOnly: s.ReportDriftOnly,
	}
}

// Decide implements [icon.Policy].
func (p *Policy) Decide(q icon.Question) icon.Verdict {
	f := p.factsOf(&q)
	var j judgement
	switch q.Point {
	case icon.BeforePlan:
		return f.judgePlan()
	case icon.BeforeWrite:
		v := f.judgeStep(q.Node, q.Step).verdict()
		// The other limits are counted for the whole plan.
		v.Limits = quota{Rate: p.doc.Limits.Device.Rate}.limit(nil, "device "+q.Node)
		return v
	case icon.BeforeRead:
		f = f.about(q.Node, q.Action, nil)
		j.keepInScope(f, "read", func(a agent) []match { return a.MayRead })
	}
	j.applyRules(f, q.Point)
	return j.verdict()
}

// A judgement gathers all that policy has to say on one question.
type judgement struct {
	findings []icon.Verdict // among equals, the first names the verdict
	risk     icon.Risk
	limits   []icon.Limit
}

func (j *judgement) add(v icon.Verdict, rule, format string, args ...any) {
	v.Rule, v.Reason = rule, fmt.Sprintf(format, args...)
	j.findings = append(j.findings, v)
}

func denial() icon.Verdict { return icon.Verdict{Deny: true} }

func people(n int) icon.Verdict { return icon.Verdict{Need: icon.Need{Approvals: n, People: true}} }

func override(n int) icon.Verdict {
	return icon.Verdict{Need: icon.Need{Approvals: n, People: true, Override: true}}
}

// verdict demands all that any finding does, in the name of the weightiest.
func (j judgement) verdict() icon.Verdict {
	weight := func(v icon.Verdict) int { return 100*count(v.Deny) + 10*count(v.Need.Override) + v.Need.Approvals }
	lead := icon.Verdict{Rule: ruleDefault, Reason: "no rule forbids it"}
	if len(j.findings) > 0 {
		lead = slices.MaxFunc(j.findings, func(a, b icon.Verdict) int { return weight(a) - weight(b) })
	}
	v := lead
	for _, finding := range j.findings {
		v = v.Strictest(finding)
		if chain := finding.Need.Chain; !v.Deny && len(chain) > 0 && !slices.Equal(chain, v.Need.Chain) {
			lead, v.Deny = icon.Verdict{Rule: ruleChains, Reason: "rule " + finding.Rule + " names one approval chain and another rule a second: split the plan"}, true
		}
	}
	if n := len(v.Need.Chain); !v.Deny && n > 0 && n < v.Need.Approvals {
		lead, v.Deny = icon.Verdict{Rule: ruleChains, Reason: fmt.Sprintf("%d people must approve, and the chain names only %d", v.Need.Approvals, n)}, true
	}
	v.Rule, v.Reason, v.Risk, v.Limits = lead.Rule, lead.Reason, j.risk, j.limits
	return v
}

func (f *facts) judgeStep(node string, s *icon.ReviewedStep) (j judgement) {
	f = f.about(node, s.Action, s)
	f.risk, f.blast = s.InherentRisk(), f.doc.Inventory.blast(*s)
	j.keepInScope(f, "write", func(a agent) []match { return a.MayWrite })
	j.rate(f, icon.BeforeWrite)
	j.applyRules(f, icon.BeforeWrite)
	j.keepToAuthority(f)
	return j
}

// judgePlan judges each step afresh, since only now are they known together.
func (f *facts) judgePlan() icon.Verdict {
	var j judgement
	d := f.doc
	for i := range f.Review.Steps {
		s := &f.Review.Steps[i]
		step := f.judgeStep(s.Node, s)
		j.findings, f.risk = append(j.findings, step.verdict()), f.risk.Max(step.risk)
		for _, l := range (quota{Tasks: d.Limits.Device.Tasks}).limit(step.limits, "device "+s.Node) {
			if !slices.Contains(j.limits, l) {
				j.limits = append(j.limits, l)
			}
		}
	}
	j.limits = d.Limits.Global.limit(d.Limits.Operator.limit(j.limits, "operator "+f.Task.Requester.Name), "global")

	steps := j.findings
	j.findings, f.blast = nil, d.Inventory.blast(f.Review.Steps...)
	j.keepToBlastRadius(f)
	j.rate(f, icon.BeforePlan)
	j.applyRules(f, icon.BeforePlan)
	if confidence := f.Review.Plan.Confidence; confidence == 0 && d.MinConfidence > 0 {
		j.add(people(1), ruleConfidence, "the agent gave no confidence, and %g is needed", d.MinConfidence)
	} else if confidence < d.MinConfidence {
		j.add(people(1), ruleConfidence, "the agent's confidence is %g, and %g is needed", confidence, d.MinConfidence)
	}
	j.findings = append(j.findings, steps...)
	j.keepToAuthority(f)

	v := j.verdict()
	v.Risk, v.Blast = f.risk, f.blast
	return v
}

func (q quota) limit(others []icon.Limit, name string) []icon.Limit {
	if q == (quota{}) {
		return others
	}
	return append(others, icon.Limit{Name: name, Rate: q.Rate, Tasks: q.Tasks})
}

// applying returns the rules of a point that apply, either those that rate risk
// or the others. A rule that fails denies, whatever its priority.
func (j *judgement) applying(f *facts, at icon.Point, rating bool) (rules []*rule) {
	a := &activation{facts: f}
	for _, r := range f.doc.rulesOn(topic{at, rating, f.action.Op}) {
		if ok, err := r.applies(a); err != nil && at == icon.BeforeAnswer { // the error may quote the answer
			j.add(denial(), r.Name, "its condition failed")
		} else if err != nil {
			j.add(denial(), r.Name, "its condition failed: %.200v", err)
		} else if ok {
			rules = append(rules, r)
		}
	}
	return rules
}

// rate settles the class of risk (ICON CTL-1). The judgement keeps policy's own
// rating; later rules see the agent's where that is higher.
func (j *judgement) rate(f *facts, at icon.Point) {
	var floor icon.Risk
	for _, r := range j.applying(f, at, true) {
		if r.LowerRisk != "" && r.LowerRisk.Level() < f.risk.Level() && f.risk != icon.Critical {
			f.risk = r.LowerRisk
		}
		floor = floor.Max(r.Risk)
	}
	j.risk = f.risk.Max(floor)
	f.risk = j.risk.Max(f.Review.Plan.Risk)
}

func (j *judgement) applyRules(f *facts, at icon.Point) {
	var rulings []*rule
	for _, r := range j.applying(f, at, false) {
		switch {
		case r.Then == deny && r.Domain == "":
			j.add(denial(), r.Name, "%s", r.reason("it is forbidden"))
		case r.Then != "":
			rulings = append(rulings, r)
		case r.Need != nil:
			j.add(f.doc.demand(r.Need), r.Name, "%s", r.reason("it needs approval"))
		case r.Window == "":
			j.limits = r.Limit.limit(j.limits, "rule "+r.Name)
		case !f.doc.Windows[r.Window].open(f.Time):
			j.add(denial(), r.Name, "the window %s is closed; it is open %s", r.Window, f.doc.Windows[r.Window])
		}
	}
	j.resolve(f.doc.Priorities, rulings, at)
}

func (r *rule) reason(otherwise string) string { return cmp.Or(r.Reason, otherwise) }

func (d *document) demand(n *need) icon.Verdict {
	v := people(n.Approvals)
	v.Need.NotRequester, v.Need.Duties = n.NotRequester, n.Duties
	for _, s := range d.Chains[n.Chain] {
		v.Need.Chain = append(v.Need.Chain, icon.Stage{Approver: s.Approver, Seconds: uint32(s.Wait / time.Second)})
	}
	return v
}

// resolve settles the rulings of policy domains (ICON CTL-11). Within a domain a
// deny wins, and between domains the higher priority. A tie waits for a person.
func (j *judgement) resolve(priorities map[string]int, rulings []*rule, at icon.Point) {
	var allows, denies *rule
	for _, r := range rulings {
		best := &denies
		if r.Then == allow {
			if slices.ContainsFunc(rulings, func(other *rule) bool { return other.Then == deny && other.Domain == r.Domain }) {
				continue
			}
			best = &allows
		}
		if *best == nil || priorities[r.Domain] > priorities[(*best).Domain] {
			*best = r
		}
	}
	describe := func(r *rule) string {
		return fmt.Sprintf("%s (%s, priority %d)", r.Name, r.Domain, priorities[r.Domain])
	}
	switch {
	case denies == nil:
	case allows == nil:
		j.add(denial(), denies.Name, "%s", denies.reason("it is forbidden"))
	case priorities[denies.Domain] > priorities[allows.Domain]:
		j.add(denial(), denies.Name, "%s; %s outweighs %s", denies.reason("it is forbidden"), describe(denies), describe(allows))
	case priorities[denies.Domain] < priorities[allows.Domain]:
		j.add(icon.Verdict{}, allows.Name, "%s outweighs %s", describe(allows), describe(denies))
	case at == icon.BeforeWrite || at == icon.BeforePlan:
		j.add(override(1), denies.Name, "%s forbids what %s allows, so a person must decide", describe(denies), describe(allows))
	default: // only a plan can wait
		j.add(denial(), denies.Name, "%s forbids what %s allows", describe(denies), describe(allows))
	}
}

// agent returns an agent's entry, with its defaults.
func (d *document) agent(name string) agent {
	a, listed := d.Agents[name]
	if !listed {
		a = d.Agents[anyAgent]
	}
	a.Authority, a.MaxRisk = cmp.Or(a.Authority, Supervised), cmp.Or(a.MaxRisk, icon.Medium)
	a.MinTrust = cmp.Or(a.MinTrust, new(defaultMinTrust))
	return a
}

// agent returns what an agent may do, and any score or cap that has lowered that.
func (p *Policy) agent(name string) (a agent, lowered string) {
	a = p.doc.agent(name)
	if score := p.now.score(name); score < *a.MinTrust && Supervised.below(a.Authority) {
		a.Authority, lowered = Supervised, fmt.Sprintf(" (the trust score of %s is %d, and %d is needed)", name, score, *a.MinTrust)
	}
	for _, l := range p.now.Lowered {
		if l.Agent == name && l.Authority.below(a.Authority) {
			a.Authority, lowered = l.Authority, " (lowered by "+l.Reason+")"
		}
	}
	return a, lowered
}

// keepInScope holds a delegate to the scopes of its delegators too (ICON CTL-7).
func (j *judgement) keepInScope(f *facts, verb string, scopeOf func(agent) []match) {
	for _, name := range f.agents {
		if a, _ := f.agent(name); scopeOf(a) != nil && !covered(scopeOf(a), f) {
			j.add(denial(), ruleScope, "%.60s on %s is outside what agent %s may %s", f.action.Tool+" "+f.action.Op, f.node, name, verb)
		}
	}
}

// keepToAuthority demands a person unless every agent at work may go ahead unasked (ICON CTL-9).
func (j *judgement) keepToAuthority(f *facts) {
	for _, name := range f.agents {
		switch a, lowered := f.agent(name); {
		case a.Authority == ReadOnly:
			j.add(denial(), ruleAuthority, "agent %s is read-only%s", name, lowered)
		case a.Authority == Supervised:
			j.add(people(1), rulePeople, "every change waits for a person%s", lowered)
		case f.risk.Level() > a.MaxRisk.Level():
			j.add(people(1), ruleAuthority, "the risk is %s, and agent %s acts unasked only up to %s", f.risk, name, a.MaxRisk)
		case a.Authority == Restricted && f.step != nil && !covered(a.Unattended, f):
			j.add(people(1), ruleAuthority, "agent %s is restricted%s, and may not %.60s on %s unasked", name, lowered, f.action.Op, f.node)
		default:
			j.add(icon.Verdict{}, ruleAuthority, "agent %s is %s", name, a.Authority)
		}
	}
	if n := f.doc.CriticalApprovals; f.risk == icon.Critical && n > 1 {
		j.add(people(n), ruleCritical, "a critical plan waits for %d people", n)
	}
}
