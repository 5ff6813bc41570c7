package conformance_test

import (
	"strings"
	"testing"

	"github.com/tendril/tendril/acp/pki"
)

func TestARoleIsCheckedBeforeTheInput(t *testing.T) {
	r := start(t)
	reader := r.as("reader", "", pki.ReadOnly)
	for _, op := range []string{"submit-intent", "resolve-confirmation", "abort-task", "tendril-a2u:clarify-task", "tendril-icon:pause", "tendril-icon:lock"} {
		for _, input := range []string{`{"no-such-member":1}`, `{`} {
			reader.call(op, input).refused(403, "access-denied")
			r.call(op, input).is(400)
		}
	}
	reader.call("tendril-a2u:list-tasks", `{"no-such-member":1}`).is(400)
	reader.netconf().call(strings.ReplaceAll(submitXML, "mode>", "mood>")).contains("<error-tag>access-denied</error-tag>")
}
