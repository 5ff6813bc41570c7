package incident

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/asa/tools/netconf"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// codeUnavailable is the error-code of A2U B.7: no path can take the service.
const codeUnavailable = "A2U-INCIDENT-RESOLVE-001"

// recheckTimeout is how long an approval waits for the devices.
const recheckTimeout = 10 * time.Second

// resolve proposes to switch every degraded service, or none if one cannot be.
func (a *Agent) resolve(job nma.Job, i incident, d *diagnosis) (nma.Outcome, error) {
	r := report{Number: i.Number, Status: "updated", AckStatus: "acknowledged"}
	d.affected = slices.Insert(d.affected, 0, i.name())
	if len(d.degraded) == 0 {
		d.say("Nothing was changed.")
		return d.outcome(r)
	}
	plan := &icon.Plan{Risk: icon.Medium}
	for _, s := range d.degraded {
		if obstacle := s.obstacle(); obstacle != "" {
			r.Error = unavailable(i, s)
			d.say("%s: %s Nothing was changed: %s.", r.Error.Code, r.Error.Message, obstacle)
			return d.outcome(r)
		}
		a.addSwitch(plan, s)
	}
	if len(job.Constraints) > 0 {
		return nma.Outcome{}, fmt.Errorf("%s\nI cannot tell whether a switch keeps to %q, so I propose none", d.summary(), strings.Join(job.Constraints, ", "))
	}
	job.Desk.Note(nma.Finding{Action: "generate-incident-resolution-plan", Target: i.name(), Observation: plan.Summary})
	outcome, err := d.outcome(r)
	outcome.Plan = plan
	return outcome, err
}

func advice(s service) string {
	return fmt.Sprintf("Switch service %s to the %s path to bypass the affected %s path resources.", s.Name, s.standby(), s.Active)
}

func switchOf(s service) netconf.Params {
	return netconf.Params{Device: s.device, Path: s.activePath(), Value: new(s.standby())}
}

func (a *Agent) addSwitch(plan *icon.Plan, s service) {
	add := func(steps *[]icon.Step, kind string, action icon.Action, why string) {
		*steps = append(*steps, icon.Step{ID: kind + "-" + strconv.Itoa(len(*steps)+1), Node: a.Node, Action: action, Why: why})
	}
	plan.Summary = strings.TrimSpace(plan.Summary + " " + advice(s))
	add(&plan.Steps, "switch", switchOf(s).Action(netconf.OpSet), advice(s))
	add(&plan.Checks, "check", switchOf(s).Action(netconf.OpEquals), fmt.Sprintf("The %s path carries %s.", s.standby(), s.Name))
	for _, hop := range s.hops(s.standby()) {
		quiet := netconf.Params{Device: s.device, Path: hop.alarmsPath()}.Action(netconf.OpAbsent)
		add(&plan.Checks, "check", quiet, fmt.Sprintf("%s %s has no alarm.", hop.Node, hop.Port))
	}
}

// Recheck is for [nma.Hooks]. It refuses the approval of a switch whose
// path has been lost since it was proposed (A2U B.7). A device that does not
// answer is left to the gate and to the plan's own checks.
func (a *Agent) Recheck(ctx context.Context, intent a2u.Intent, review icon.Review) error {
	if !carried(intent) || len(a.Devices) == 0 {
		return nil
	}
	i, err := incidentOf(*intent.Structured)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, recheckTimeout)
	defer cancel()
	services, _ := a.survey(ctx, review.Task)
	for _, s := range services {
		switches := func(step icon.ReviewedStep) bool {
			var p netconf.Params
			return step.Tool == netconf.Name && json.Unmarshal(step.Params, &p) == nil &&
				p.Device == s.device && p.Path == s.activePath() && p.Value != nil && *p.Value == s.standby()
		}
		if s.obstacle() != "" && slices.ContainsFunc(review.Steps, switches) {
			return unavailable(i, s).WithTarget("resolve-confirmation.action")
		}
	}
	return nil
}

// unavailable returns the error of A2U B.7, in the draft's own words.
func unavailable(i incident, s service) *rpc.Error {
	type info struct {
		Number      jsontext.Value `json:"incident-no"`
		Reason      string         `json:"reason"`
		Description string         `json:"description"`
	}
	e := rpc.Errorf(rpc.UnprocessableContent, "%s",
		"The requested incident resolution action cannot be completed because the protection resource is unavailable.")
	description := fmt.Sprintf("The %s path required to bypass the affected %s path is unavailable.", s.standby(), s.Active)
	// All of it was read as valid text, so it encodes.
	e.Details, _ = json.Marshal(map[string]info{"incident-resolve-error-info": {i.Number, "resource-unavailable", description}})
	return e.WithCode(codeUnavailable)
}
