package icon

import (
	"time"

	"github.com/tendril/tendril/acp/pki"
)

// A Hold is an order in force: a pause, an isolation, or a kill that can be lifted.
type Hold struct {
	ID string `json:"order-id"`
	Target
	Mode   Mode      `json:"mode"`
	By     string    `json:"by"`
	Reason string    `json:"reason,omitzero"`
	Since  time.Time `json:"since"`
	// Tenant is set if the order holds only the work of one tenant.
	Tenant string `json:"tenant,omitzero"`
}

// Holds returns the orders in force on this node that the viewer may know of, oldest first.
func (g *Gate) Holds(viewer pki.Identity) (holds []Hold) {
	for _, o := range g.orders.list(func(o *order) bool {
		visible := viewer.Tenant == "" || viewer.Tenant == o.By.Tenant || o.By.Tenant == "" && o.target().wide()
		return visible && o.mode() != Running && !o.final()
	}) {
		holds = append(holds, Hold{o.Order.ID, o.Order.Target, o.mode(), o.By.Name, o.Order.Reason, o.Signed.Time, o.By.Tenant})
	}
	return holds
}

// ModeOf returns what the orders in force on this node make of a task's writes.
func (g *Gate) ModeOf(t Task) Mode { return g.orders.mode(t) }

// FallbackInForce returns the node's fallback mode while its supervisor is lost, and otherwise "".
func (g *Gate) FallbackInForce() Fallback {
	if settings := g.settings(); !g.contact.lostAt(settings).IsZero() {
		return settings.Fallback
	}
	return ""
}
