package restconf

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tendril/tendril/internal/yang"
)

// A query is a request's parameters (§4.8).
type query struct {
	configOnly  bool
	depth       int // 0 is unbounded
	fields      string
	filter      string
	start, stop time.Time
}

// parseQuery reads the parameters by hand, because [url.ParseQuery] drops one
// that holds a semicolon, as fields does.
func parseQuery(raw string, allowed []string) (query, error) {
	var q query
	if raw == "" {
		return q, nil
	}
	var seen []string
	for pair := range strings.SplitSeq(raw, "&") {
		name, value, _ := strings.Cut(pair, "=")
		switch {
		case allowed == nil:
			return q, badRequest("this resource takes no query parameter")
		case !slices.Contains(allowed, name):
			return q, badRequest("%.80q is not a query parameter of this resource, which takes %s", name, strings.Join(allowed, ", "))
		case slices.Contains(seen, name):
			return q, badRequest("the query parameter %s is repeated", name)
		}
		seen = append(seen, name)
		if err := q.set(name, value); err != nil {
			return q, err
		}
	}
	return q, nil
}

func (q *query) set(name, escaped string) error {
	unescape := url.PathUnescape // the plus of a time zone is a plus
	if name == "filter" {
		unescape = url.QueryUnescape // but clients write the spaces of an expression so
	}
	value, err := unescape(escaped)
	if err != nil || value == "" {
		return badRequest("the query parameter %s needs a value, percent-encoded", name)
	}
	switch name {
	case "content":
		if q.configOnly = value == "config"; !q.configOnly && value != "nonconfig" && value != "all" {
			return badRequest("content is %.40q; it may be config, nonconfig or all", value)
		}
	case "depth":
		depth, err := strconv.ParseUint(value, 10, 16)
		if value != "unbounded" && (err != nil || depth == 0) {
			return badRequest("depth is %.40q; it may be 1 to 65535, or unbounded", value)
		}
		q.depth = int(depth)
	case "fields":
		q.fields = value
	case "filter":
		q.filter = value
	case "start-time":
		q.start, err = yang.ParseTime(value)
	case "stop-time":
		q.stop, err = yang.ParseTime(value)
	}
	if err != nil {
		return badRequest("%s: %v", name, err)
	}
	return nil
}

// A view is what the query leaves of a resource.
type view struct {
	fields yang.Subtree // nil for all
	depth  int
}

func (q query) view(of *yang.Schema) (v view, err error) {
	v.depth = q.depth
	if q.fields != "" {
		if v.fields, err = of.ParseFields(q.fields); err != nil {
			return v, badRequest("fields: %v", err)
		}
	}
	if q.configOnly { // nothing below any resource is configuration
		return view{depth: 1}, nil
	}
	return v, nil
}

// apply counts depth from the nodes that fields selects, if it is given (§4.8.2).
func (v view) apply(n *yang.Node) *yang.Node {
	if v.fields != nil {
		return v.fields.SelectTo(n, v.depth)
	}
	return n.Cut(v.depth)
}
