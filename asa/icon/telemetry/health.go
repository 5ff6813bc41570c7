package telemetry

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/acp"
)

// The paths of [Endpoints].
const (
	MetricsPath = "/metrics"
	HealthPath  = "/healthz"
	ReadyPath   = "/readyz"
)

// Endpoints serves metrics, health and readiness.
type Endpoints struct {
	Metrics http.Handler
	// Checks returns the node's checks of itself, and Ready why it can take no work, if so.
	Checks func(context.Context) []acp.Check
	Ready  func(context.Context) error
	// Admit, if set, says who may see metrics and details, and else answers the
	// request's status. Anyone learns whether the node is alive and ready.
	Admit func(*http.Request) (status int, refusal error)
}

// Health is the answer at [HealthPath].
type Health struct {
	// Status is "ok", or "degraded" if any check does not pass. It is "alive" for a caller who is not admitted.
	Status string      `json:"status"`
	Checks []acp.Check `json:"check,omitempty"`
}

func (e Endpoints) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "use GET", http.StatusMethodNotAllowed)
		return
	}
	status, refusal := http.StatusOK, error(nil)
	if e.Admit != nil {
		status, refusal = e.Admit(r)
	}
	w.Header().Set("Cache-Control", "no-store")
	switch r.URL.Path {
	case HealthPath:
		e.serveHealth(w, r, refusal == nil)
	case ReadyPath:
		e.serveReadiness(w, r, refusal == nil)
	case MetricsPath:
		if refusal != nil {
			http.Error(w, refusal.Error(), status)
			return
		}
		e.Metrics.ServeHTTP(w, r)
	default:
		http.Error(w, fmt.Sprintf("there are %s, %s and %s", MetricsPath, HealthPath, ReadyPath), http.StatusNotFound)
	}
}

// serveHealth answers 200 however the checks go: a node whose network or
// collector is broken is needed as it is, and must not be restarted for that.
func (e Endpoints) serveHealth(w http.ResponseWriter, r *http.Request, admitted bool) {
	health := Health{Status: "alive"}
	if admitted {
		health = Health{"ok", e.Checks(r.Context())}
		if slices.ContainsFunc(health.Checks, func(c acp.Check) bool { return c.Verdict != acp.Pass }) {
			health.Status = "degraded"
		}
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.MarshalWrite(w, health, jsontext.AllowInvalidUTF8(true)) // the caller has gone
}

func (e Endpoints) serveReadiness(w http.ResponseWriter, r *http.Request, admitted bool) {
	switch err := e.Ready(r.Context()); {
	case err == nil:
		fmt.Fprintln(w, "ready")
	case admitted:
		http.Error(w, "not ready: "+err.Error(), http.StatusServiceUnavailable)
	default:
		http.Error(w, "not ready", http.StatusServiceUnavailable)
	}
}
