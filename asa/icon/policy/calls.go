package policy

import (
	"slices"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/internal/textfile"
)

type toolOps struct{ reads, writes []string }

// checkCalls complains of a tool, protocol, datastore or operation that no call
// can have. A rule that names one would forbid nothing.
func (d *document) checkCalls(at textfile.Place, m *match, point icon.Point) {
	tools := operations()
	for name, ops := range d.Inventory.Tools {
		tools[name] = toolOps{slices.Concat(tools[name].reads, ops), slices.Concat(tools[name].writes, ops)}
	}
	var protocols, here, elsewhere []string
	other := icon.BeforeRead
	for _, name := range keys(tools) {
		protocols = append(protocols, protocol(name))
		if m.Tools == nil || slices.Contains(m.Tools, name) {
			here, elsewhere = append(here, tools[name].writes...), append(elsewhere, tools[name].reads...)
		}
	}
	if point == icon.BeforeRead {
		here, elsewhere, other = elsewhere, here, icon.BeforeWrite
	}
	for i, tool := range m.Tools {
		oneOf(at.At("tools").Item(i), "tool (list your own in inventory.tools)", tool, keys(tools))
	}
	for i, name := range m.Protocols {
		oneOf(at.At("protocols").Item(i), "protocol", name, protocols)
	}
	for i, name := range m.Datastores {
		oneOf(at.At("datastores").Item(i), "datastore", name, []string{"running", "candidate", "startup"})
	}
	for i, op := range m.Ops {
		if at := at.At("ops").Item(i); !slices.Contains(here, op) && slices.Contains(elsewhere, op) {
			at.Errorf("%q is asked at %q, and never at %q", op, other, point)
		} else if len(here) > 0 { // or the tool has been complained of
			oneOf(at, "operation", op, here)
		}
	}
}
