// Package restconf serves A2U over RESTCONF (RFC 8040), in JSON (RFC 7951) and
// XML, with subscriptions as server-sent events (RFC 8650).
//
// Make a [northbound.Server], wrap it with [NewHandler], and pass that to
// [Serve]. Every request needs a client certificate of the node's domain.
// All data is state, so the methods that edit it are refused.
package restconf

import (
	"net/http"
	"slices"
	"strings"

	"github.com/tendril/tendril/a2u/northbound"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/yang"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// Root is the path of the API resource.
const Root = "/restconf"

// A Handler answers RESTCONF requests. It reads each path as it was sent, so
// it must not sit behind an [http.ServeMux], which rewrites some.
type Handler struct {
	// Traced, if set before the handler serves, is told of each task that a
	// request with the header traceparent has begun.
	Traced func(traceparent, caller, task string)

	api     *northbound.Server
	trust   *pki.Trust
	origins http.CrossOriginProtection
}

// NewHandler returns a handler for the clients that trust vouches for.
func NewHandler(api *northbound.Server, trust *pki.Trust) *Handler {
	return &Handler{api: api, trust: trust}
}

// An exchange is one request and its response.
type exchange struct {
	*Handler
	w       http.ResponseWriter
	r       *http.Request
	session northbound.Session
	query   query
	format  format // of the response
}

// A resource is what a path names.
type resource struct {
	method     string   // GET, which brings HEAD with it, or POST
	parameters []string // the query parameters that it takes
	serve      func() error

	ownFormat bool // it is not YANG data
	urgent    bool // it is exempt from the rate limit
	lasting   bool // it is a stream, which subscriptions' own limits bound
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-cache") // §5.5
	w.Header().Set("X-Content-Type-Options", "nosniff")
	x := &exchange{Handler: h, w: w, r: r, format: formatJSON}
	if err := x.serve(); err != nil {
		x.refuse(h.api.Explain(err))
	}
}

func (x *exchange) serve() (err error) {
	unacceptable := x.negotiate()
	if err := x.authenticate(); err != nil {
		return err
	}
	path, rawQuery := target(x.r)
	res, missing := x.route(path)
	done, err := x.api.Admit(x.r.Context(), x.session.Caller, res.urgent)
	if err != nil {
		return err
	}
	if res.lasting {
		done(nil)
	} else {
		defer func() { done(err) }()
	}
	if missing != nil {
		return missing
	}
	if proceed, err := x.checkMethod(res); !proceed {
		return err
	}
	if unacceptable != nil && !res.ownFormat {
		return unacceptable
	}
	if x.query, err = parseQuery(rawQuery, res.parameters); err != nil {
		return err
	}
	return res.serve()
}

// authenticate checks the certificate on every request, so that a revocation
// reaches connections that are already open (§2.5).
func (x *exchange) authenticate() error {
	if x.r.TLS == nil || len(x.r.TLS.PeerCertificates) == 0 {
		return rpc.Errorf(rpc.Unauthorized, "present a client certificate; `tendril credential issue` makes one")
	}
	caller, err := rpc.Authenticate(x.trust, x.r.TLS.PeerCertificates, "restconf")
	if err != nil {
		return err
	}
	// A browser would lend its certificate to any site's form.
	if err := x.origins.Check(x.r); err != nil {
		return rpc.Errorf(rpc.Forbidden, "%w", err)
	}
	x.session.Caller, x.session.Origin = caller, "https://"+x.r.Host
	return nil
}

// target returns the path and query as the client wrote them. The parsed URL
// will not do: it has decoded the separators inside keys (§3.5.3).
func target(r *http.Request) (path, query string) {
	path, query, _ = strings.Cut(r.RequestURI, "?")
	if _, absolute, ok := strings.Cut(path, "://"); ok && !strings.HasPrefix(path, "/") {
		_, path, _ = strings.Cut(absolute, "/")
		path = "/" + path
	}
	return strings.TrimSuffix(path, "/"), query
}

func (x *exchange) route(path string) (resource, error) {
	switch path {
	case "/.well-known/host-meta":
		return resource{method: http.MethodGet, ownFormat: true, serve: x.hostMeta}, nil
	case Root, Root + "/yang-library-version", Root + "/operations":
		return x.apiResource(strings.TrimPrefix(path, Root)), nil
	}
	for _, r := range []struct {
		prefix string
		find   func(rest string) (resource, error)
	}{
		{Root + "/data/", x.data},
		{Root + "/ds/", x.datastore},
		{Root + "/operations/", x.operation},
		{northbound.StreamPath, x.stream},
		{northbound.SubscriptionsPath, x.subscription},
		{northbound.ModulesPath, x.module},
	} {
		if strings.HasPrefix(path+"/", r.prefix) {
			return r.find(path[min(len(path), len(r.prefix)):])
		}
	}
	return resource{}, notFound("there is nothing at %.200q; the API starts at %s", path, Root)
}

// checkMethod answers OPTIONS (§4.1), and refuses what the resource does not take.
func (x *exchange) checkMethod(res resource) (proceed bool, err error) {
	allowed := []string{res.method}
	if res.method == http.MethodGet {
		allowed = append(allowed, http.MethodHead)
	}
	if slices.Contains(allowed, x.r.Method) {
		return true, nil
	}
	allow := strings.Join(append(allowed, http.MethodOptions), ", ")
	x.w.Header().Set("Allow", allow)
	if x.r.Method == http.MethodOptions {
		return false, nil
	}
	return false, northbound.Refuse(http.StatusMethodNotAllowed, "operation-not-supported", "this resource takes only %s", allow)
}

func notFound(format string, args ...any) error {
	return northbound.Refuse(http.StatusNotFound, yang.InvalidValue, format, args...)
}

func badRequest(format string, args ...any) error {
	return northbound.Refuse(http.StatusBadRequest, yang.InvalidValue, format, args...)
}
