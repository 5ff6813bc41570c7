package policy

import (
	"slices"
	"strconv"

	"github.com/tendril/tendril/asa/icon"
)

// blast works out how far steps reach, from what their devices say and never
// from the agent (ICON CTL-2). Only a step that may disturb traffic reaches
// beyond its device.
func (inv inventory) blast(steps ...icon.ReviewedStep) (b icon.Blast) {
	var devices, links []string
	for _, s := range steps {
		if len(s.Changes) > 0 {
			devices = append(devices, s.Node)
		}
		if !s.Impact.Disruptive {
			continue
		}
		b.Traffic += s.Impact.Traffic
		first := len(links)
		for _, link := range s.Impact.Links {
			links = append(links, s.Node+":"+link)
		}
		for name, service := range inv.Services {
			crosses := slices.ContainsFunc(links[first:], func(link string) bool { return slices.Contains(service.Links, link) })
			if !crosses && !overlap(service.Prefixes, s.Impact.Prefixes) || slices.Contains(b.Services, name) {
				continue
			}
			if b.Services = append(b.Services, name); service.Customer != "" {
				b.Customers = append(b.Customers, service.Customer)
			}
		}
	}
	b.Devices, b.Links = len(sortedSet(devices)), len(sortedSet(links))
	b.Services, b.Customers = sortedSet(b.Services), sortedSet(b.Customers)
	return b
}

type measure struct {
	name   string
	limit  *float64
	figure float64
}

func (r blastRadius) measures(b icon.Blast) []measure {
	return []measure{
		{"devices", r.Devices, float64(b.Devices)},
		{"links", r.Links, float64(b.Links)},
		{"services", r.Services, float64(len(b.Services))},
		{"customers", r.Customers, float64(len(b.Customers))},
		{"traffic-mbps", r.TrafficMbps, float64(b.Traffic) / 1e6},
	}
}

// keepToBlastRadius makes a plan that is over a limit critical, and halts it.
func (j *judgement) keepToBlastRadius(f *facts) {
	halt := denial()
	if f.doc.BlastRadius.Override {
		halt = override(f.doc.CriticalApprovals)
	}
	plain := func(x float64) string { return strconv.FormatFloat(x, 'f', -1, 64) }
	for _, m := range f.doc.BlastRadius.measures(f.blast) {
		if m.limit != nil && m.figure > *m.limit {
			f.risk = icon.Critical
			j.add(halt, ruleBlast, "the plan reaches %s %s, and the limit is %s", plain(m.figure), m.name, plain(*m.limit))
		}
	}
}
