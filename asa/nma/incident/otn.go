package incident

import (
	"context"
	_ "embed" // for Module
	"encoding/xml"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/tools/netconf"
)

// Module is the text of tendril-otn, the YANG module that a device must implement.
//
//go:embed tendril-otn.yang
var Module string

const (
	root       = "/tendril-otn:otn"
	working    = "working"
	protection = "protection"
)

// otn is a device's instance of the module.
type otn struct {
	Services []service `xml:"service"`
	Alarms   []struct {
		port
		Alarms []string `xml:"alarm"`
	} `xml:"alarms>alarmed-port"`
}

type port struct {
	Node string `xml:"node" json:"node"`
	Port string `xml:"port" json:"port"`
}

func (p port) alarmsPath() string {
	return root + "/alarms/alarmed-port" + netconf.Key("node", p.Node) + netconf.Key("port", p.Port)
}

type alarm struct {
	port
	Name string `json:"alarm"`
}

func (a alarm) String() string { return a.Name + " at " + a.Node + " " + a.Port }

// echo reports whether the alarm only tells of a defect somewhere else on the path.
func (a alarm) echo() bool {
	return strings.HasSuffix(a.Name, "AIS") || strings.HasSuffix(a.Name, "BDI") || strings.HasSuffix(a.Name, "SSF")
}

type service struct {
	Name       string `xml:"name"`
	Active     string `xml:"active-path"`
	Working    []port `xml:"working>hop"`
	Protection []port `xml:"protection>hop"`

	device string
	alarms map[port][]string
}

func (s service) activePath() string {
	return root + "/service" + netconf.Key("name", s.Name) + "/active-path"
}

// standby returns the path that does not carry the service.
func (s service) standby() string {
	if s.Active == protection {
		return working
	}
	return protection
}

func (s service) hops(path string) []port {
	if path == protection {
		return s.Protection
	}
	return s.Working
}

// alarmsOn returns a path's alarms, from its source on.
func (s service) alarmsOn(path string) (found []alarm) {
	for _, hop := range s.hops(path) {
		for _, name := range s.alarms[hop] {
			found = append(found, alarm{hop, name})
		}
	}
	return found
}

// obstacle says why the standby path cannot take the service, or returns "".
func (s service) obstacle() string {
	if len(s.hops(s.standby())) == 0 {
		return fmt.Sprintf("%s has no %s path", s.Name, s.standby())
	}
	if alarms := s.alarmsOn(s.standby()); len(alarms) > 0 {
		return fmt.Sprintf("the %s path of %s has %s", s.standby(), s.Name, list(alarms))
	}
	return ""
}

// probableCause picks the first defect of a path, since those further on may follow from it.
func probableCause(alarms []alarm) alarm {
	return alarms[max(0, slices.IndexFunc(alarms, func(a alarm) bool { return !a.echo() }))]
}

func list(alarms []alarm) string {
	texts := make([]string, len(alarms))
	for i, a := range alarms {
		texts[i] = a.String()
	}
	return strings.Join(texts, ", ")
}

// survey returns the services of all devices, and the errors of those that could not be read.
func (a *Agent) survey(ctx context.Context, task icon.Task) (services []service, unread []error) {
	found, errs := make([][]service, len(a.Devices)), make([]error, len(a.Devices))
	var reads sync.WaitGroup
	for i, device := range a.Devices {
		reads.Go(func() { found[i], errs[i] = a.services(ctx, task, device) })
	}
	reads.Wait()
	return slices.Concat(found...), slices.DeleteFunc(errs, func(err error) bool { return err == nil })
}

func (a *Agent) services(ctx context.Context, task icon.Task, device string) ([]service, error) {
	output, err := a.Gate.Read(ctx, task, netconf.Params{Device: device, Path: root}.Action(netconf.OpGet))
	if err != nil {
		return nil, err
	}
	var data netconf.Data
	if err := json.Unmarshal(output, &data); err != nil {
		return nil, err
	}
	if data.Pruned { // a hidden alarm would pass for none
		return nil, fmt.Errorf("device %s: by policy this agent may read only part of %s, and an incident needs all of it", device, root)
	}
	if data.XML == "" {
		return nil, nil
	}
	var state otn
	if err := xml.Unmarshal([]byte(data.XML), &state); err != nil {
		return nil, fmt.Errorf("device %s: %w", device, err)
	}
	alarms := map[port][]string{}
	for _, entry := range state.Alarms {
		alarms[entry.port] = entry.Alarms
	}
	for i := range state.Services {
		state.Services[i].device, state.Services[i].alarms = device, alarms
	}
	return state.Services, nil
}
