// Package incident is the agent of Appendix B of draft-zhao-nmop-nma-a2u-yang-00.
//
// Given an ietf-incident for an OTN service, it reads the service's paths and
// alarms from NETCONF devices that implement [Module], names the probable cause,
// and proposes a switch to the other path. What the incident says of alarms is
// never taken on trust. Every other intent goes to the agent that it wraps.
package incident

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/nma"
)

// Schema is the constraints-schema of an intent that carries an incident.
const Schema = "urn:ietf:params:xml:ns:yang:ietf-incident"

// A Gate reads devices for a task. [icon.Gate] is one.
type Gate interface {
	Read(context.Context, icon.Task, icon.Action) (jsontext.Value, error)
}

// Agent is an [nma.Agent]. It is safe for concurrent use.
type Agent struct {
	// Node is the name of Gate's node, and Devices those of its NETCONF devices.
	Node    string
	Devices []string
	Gate    Gate
	// Next gets the intents that are not about OTN services.
	Next nma.Agent
}

// Skills implements [nma.Agent].
func (a *Agent) Skills() []a2u.Skill {
	if len(a.Devices) == 0 {
		return a.Next.Skills()
	}
	return append(slices.Clone(a.Next.Skills()), a2u.Skill{
		ID: "otn-incident-handling", Name: "OTN incident handling", InputSchema: Schema, ConfirmationRequired: true,
		Description: "Finds the probable cause of a degraded OTN service from its alarms, and proposes a switch to its protection path.",
		Tags:        []string{"transport", "otn", "incident", "remediation"},
	})
}

// incident is the part of an ietf-incident that the agent uses.
type incident struct {
	// Number is a uint64, which RFC 7951 quotes and the draft does not. It goes back as it came.
	Number   jsontext.Value `json:"incident-no"`
	Services []string       `json:"service-instance"`
}

func (i incident) name() string { return "incident-" + strings.Trim(string(i.Number), `"`) }

func carried(intent a2u.Intent) bool {
	return intent.Structured != nil && intent.Structured.ConstraintsSchema == Schema
}

func incidentOf(s a2u.Structured) (i incident, err error) {
	if s.Type != a2u.Diagnose {
		return i, fmt.Errorf("an incident comes in a DIAGNOSE intent, not in a %s one", s.Type)
	}
	if err := json.Unmarshal(s.Constraints, &i); err != nil {
		return i, fmt.Errorf("the constraints are not an ietf-incident: %w", err)
	}
	if digits := strings.Trim(string(i.Number), `"`); digits == "" || strings.Trim(digits, "0123456789") != "" || len(i.Services) == 0 {
		return i, errors.New("the incident needs an incident-no that is a number, and a service-instance")
	}
	return i, nil
}

// Think implements [nma.Agent].
func (a *Agent) Think(ctx context.Context, job nma.Job) (nma.Outcome, error) {
	words := job.Intent.NaturalLanguage
	inWords := words != nil && strings.Contains(strings.ToLower(strings.Join(strings.Fields(words.Text), " ")), "otn service")
	switch {
	case !inWords && !carried(job.Intent):
		return a.Next.Think(ctx, job)
	case len(a.Devices) == 0:
		return nma.Outcome{}, fmt.Errorf("%s cannot look into an OTN service, because it has no NETCONF device configured: "+
			"add the device under devices in its config file, or ask a node that has it", a.Node)
	case inWords:
		return a.advise(ctx, job)
	}
	i, err := incidentOf(*job.Intent.Structured)
	if err != nil {
		return nma.Outcome{}, err
	}
	job.Desk.Note(nma.Finding{Action: "perceive-network-incident", Target: i.name(), Observation: "It concerns " + strings.Join(i.Services, ", ") + "."})
	services, unread := a.survey(ctx, job.Task)
	for _, name := range i.Services {
		if !slices.ContainsFunc(services, func(s service) bool { return s.Name == name }) {
			return nma.Outcome{}, errors.Join(append([]error{fmt.Errorf("the OTN service %.60q was not found on %s", name, strings.Join(a.Devices, ", "))}, unread...)...)
		}
	}
	d := diagnose(slices.DeleteFunc(services, func(s service) bool { return !slices.Contains(i.Services, s.Name) }), unread, job)
	job.Desk.Note(nma.Finding{Action: "analyze-network-incident", Target: i.name(), Observation: d.summary()})
	return a.resolve(job, i, d)
}

// advise answers a request in words. It only recommends: a switch needs an incident.
func (a *Agent) advise(ctx context.Context, job nma.Job) (nma.Outcome, error) {
	services, unread := a.survey(ctx, job.Task)
	if len(services) == 0 {
		return nma.Outcome{}, errors.Join(append([]error{fmt.Errorf("no OTN service was found on %s", strings.Join(a.Devices, ", "))}, unread...)...)
	}
	words := strings.Fields(job.Intent.NaturalLanguage.Text + " " + strings.Join(job.Answers, " "))
	named := slices.DeleteFunc(slices.Clone(services), func(s service) bool {
		return !slices.ContainsFunc(words, func(word string) bool { return strings.EqualFold(strings.TrimFunc(word, unicode.IsPunct), s.Name) })
	})
	if len(named) == 0 {
		return nma.Outcome{Question: fmt.Sprintf("Which OTN service? The devices have none by a name that you gave; one that they have is %s.", services[0].Name)}, nil
	}
	d := diagnose(named, unread, job)
	for _, s := range d.degraded {
		if obstacle := s.obstacle(); obstacle != "" {
			d.say("It cannot be switched: %s.", obstacle)
		} else {
			d.say("%s Nothing was changed: submit an ietf-incident to have that done.", advice(s))
		}
	}
	return d.outcome(report{})
}
