package conformance_test

import "testing"

func TestRESTCONFServesTheOverview(t *testing.T) {
	r := startLine(t, 2)
	question := r.submit(words("frobnicate")).text("task-id")
	r.call("tendril-icon:pause", `{"all":true}`).ok()
	for _, accept := range []string{yangJSON, yangXML} {
		got := r.call("tendril-overview:get-overview", "{}", "Accept", accept).ok()
		for _, text := range []string{question, "agent@r2", "paused"} {
			got.contains(text)
		}
	}
}
