package nma

import (
	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
)

// Repair implements [icon.Engine].
func (e *Engine) Repair(t icon.Task, plan icon.Plan) (id string, err error) {
	r := e.newRecord(t.Requester, a2u.Metadata{CorrelationID: t.Context, TenantID: t.Tenant}, a2u.Words(plan.Summary))
	r.Agent, r.Proposed, r.Doubt = "", &plan, "reject this and run `tendril drift accept` to keep the change"
	r.Task.State, r.Intent.State = a2u.Planning, a2u.Planning
	if _, err := e.start(r, nil); err != nil {
		return "", err
	}
	return r.Task.ID, nil
}
