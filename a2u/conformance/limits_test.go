package conformance_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/must"
)

func TestHeadersAreBounded(t *testing.T) {
	r := start(t)
	r.get("/restconf", "Padding", strings.Repeat("a", 31<<10)).ok()
	request := must.Get(http.NewRequestWithContext(t.Context(), http.MethodGet, r.origin()+"/restconf", nil))
	request.Header.Set("Padding", strings.Repeat("a", 48<<10))
	response, err := r.transport.RoundTrip(request)
	if err != nil {
		return // the connection closed before the refusal was read
	}
	if response.Body.Close(); response.StatusCode != http.StatusRequestHeaderFieldsTooLarge {
		t.Errorf("got %s", response.Status)
	}
}

func TestNETCONFSessionsAreBoundedForEachClient(t *testing.T) {
	r := start(t)
	r.netconf()
	connection := must.Get(r.ssh("operator"))
	defer connection.Close()
	for range 127 {
		must.Get(connection.NewSession())
	}
	if _, err := connection.NewSession(); err == nil || !strings.Contains(err.Error(), "128 sessions") {
		t.Errorf("one more gave %v", err)
	}
	r.as("other", "", pki.ReadOnly).netconf().call(`<get/>`).contains("agent-id")
}
