package restconf

import (
	"mime"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/a2u/northbound"
	"github.com/tendril/tendril/internal/yang"
)

// A format is a media type of YANG data (§3.2).
type format string

const (
	formatJSON format = "application/yang-data+json"
	formatXML  format = "application/yang-data+xml"
)

const (
	restconfModule = "ietf-restconf"
	writeTimeout   = time.Minute
)

// bodyFormat returns the media type of the request's body, without parameters.
func (x *exchange) bodyFormat() format {
	kind, _, _ := strings.Cut(x.r.Header.Get("Content-Type"), ";")
	return format(strings.ToLower(strings.TrimSpace(kind)))
}

// negotiate picks the response's format: the one that Accept likes better, or
// else the request's own (§5.2).
func (x *exchange) negotiate() error {
	other := formatXML
	if x.bodyFormat() == formatXML {
		x.format, other = formatXML, formatJSON
	}
	switch own, others := x.quality(string(x.format)), x.quality(string(other)); {
	case others > own:
		x.format = other
	case own == 0:
		return notAcceptable(string(formatJSON + " or " + formatXML))
	}
	return nil
}

func notAcceptable(offered string) error {
	return northbound.Refuse(http.StatusNotAcceptable, yang.InvalidValue, "this resource is served as %s; allow that in Accept", offered)
}

// quality returns the weight that Accept gives a media type: that of the most
// specific range to match it (RFC 9110 §12.5.1).
func (x *exchange) quality(mediaType string) float64 {
	accept := strings.Join(x.r.Header.Values("Accept"), ",")
	if accept == mediaType || strings.TrimSpace(accept) == "" {
		return 1
	}
	family, _, _ := strings.Cut(mediaType, "/")
	quality, specificity := 0.0, 0
	for item := range strings.SplitSeq(accept, ",") {
		name, parameters, _ := mime.ParseMediaType(item) // a range that cannot be read matches nothing
		if name != mediaType && name != family+"/*" && name != "*/*" {
			continue
		}
		if s := 3 - strings.Count(name, "*"); s > specificity {
			quality, specificity = 1, s
			if q, err := strconv.ParseFloat(parameters["q"], 64); err == nil {
				quality = q
			}
		}
	}
	return quality
}

// reply sends instances of one schema node.
func (x *exchange) reply(status int, nodes ...*yang.Node) error {
	var body []byte
	switch {
	case x.format == formatJSON:
		body = yang.AppendJSON(make([]byte, 0, 1024), nodes...)
	case len(nodes) > 1: // §4.3
		return badRequest("XML cannot hold the %d entries of %s at the top; name one, ask for their parent, or accept JSON", len(nodes), nodes[0].Name)
	default:
		body = nodes[0].Element().Append(nil, "")
	}
	x.write(status, string(x.format), append(body, '\n'))
	return nil
}

func (x *exchange) write(status int, mediaType string, body []byte) {
	x.w.Header().Set("Content-Type", mediaType)
	x.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	// If either fails the client is gone, and there is nobody to tell.
	_ = http.NewResponseController(x.w).SetWriteDeadline(time.Now().Add(writeTimeout))
	x.w.WriteHeader(status)
	if x.r.Method != http.MethodHead {
		_, _ = x.w.Write(body)
	}
}

// errorsBody is the template yang-errors (§7.1).
type errorsBody struct {
	Errors []errorEntry `json:"error"`
}

type errorEntry struct {
	Type    string         `json:"error-type"`
	Tag     string         `json:"error-tag"`
	AppTag  string         `json:"error-app-tag,omitempty"`
	Message string         `json:"error-message"`
	Info    jsontext.Value `json:"error-info,omitzero"`
}

var errorsSchema = sync.OnceValue(func() *yang.Schema { return yang.For[errorsBody](restconfModule, "errors") })

func (x *exchange) refuse(e *northbound.Error) {
	if e.A2U.Retryable {
		x.w.Header().Set("Retry-After", "1")
	}
	body, err := errorsSchema().Build(errorsBody{[]errorEntry{{e.Layer, e.Tag, e.A2U.Code, e.A2U.Message, e.Info()}}})
	if err == nil {
		err = x.reply(e.Status, body)
	}
	if err != nil {
		http.Error(x.w, e.Error(), e.Status)
	}
}
