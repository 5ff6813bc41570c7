package incident

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// A diagnosis is what the devices say of some services.
type diagnosis struct {
	degraded []service
	causes   []alarm
	affected []string
	lines    []string
}

func diagnose(services []service, unread []error, job nma.Job) *diagnosis {
	d := &diagnosis{}
	for _, s := range services {
		alarms := s.alarmsOn(s.Active)
		if len(alarms) == 0 {
			d.say("%s shows no alarm on the %s path, which carries %s.", s.device, s.Active, s.Name)
			continue
		}
		cause := probableCause(alarms)
		d.degraded, d.causes = append(d.degraded, s), append(d.causes, cause)
		if cause.echo() {
			d.say("%s is degraded by a defect that no port of its %s path owns; %s shows only %s.", s.Name, s.Active, s.device, list(alarms))
		} else {
			d.say("%s is degraded. The probable cause is %s, on its %s path; %s shows %s.", s.Name, cause, s.Active, s.device, list(alarms))
		}
		d.affects(s.Name)
		for _, a := range alarms {
			d.affects(a.Node)
			d.affects(a.Port)
		}
	}
	for _, err := range unread {
		d.say("Not read: %v.", err)
	}
	if len(job.Knowledge) > 0 {
		d.say("I was told %q. I cannot reason from words, so I have read the devices afresh.", strings.Join(job.Knowledge, " "))
	}
	return d
}

func (d *diagnosis) say(format string, args ...any) {
	d.lines = append(d.lines, fmt.Sprintf(format, args...))
}

func (d *diagnosis) affects(resource string) {
	if !slices.Contains(d.affected, resource) {
		d.affected = append(d.affected, resource)
	}
}

func (d *diagnosis) summary() string { return strings.Join(d.lines, "\n") }

// A report is a task's output-data (A2U B.3).
type report struct {
	Number    jsontext.Value `json:"incident-no,omitzero"`
	Status    string         `json:"status,omitzero"`
	AckStatus string         `json:"ack-status,omitzero"`
	Causes    []alarm        `json:"probable-causes,omitempty"`
	Error     *rpc.Error     `json:"error,omitzero"`
}

func (d *diagnosis) outcome(r report) (nma.Outcome, error) {
	r.Causes = d.causes
	data, err := json.Marshal(r)
	return nma.Outcome{Summary: d.summary(), Affected: d.affected, Data: data, Failed: r.Error != nil}, err
}
