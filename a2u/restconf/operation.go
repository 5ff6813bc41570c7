package restconf

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/url"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/a2u/northbound"
	"github.com/tendril/tendril/internal/yang"
)

func (x *exchange) operation(escaped string) (resource, error) {
	name, _ := url.PathUnescape(escaped) // no operation has the empty name
	op := x.api.Operation(yang.SplitName(name, ""))
	if op == nil {
		return resource{}, notFound("there is no operation %.200q; GET %s/operations lists them", escaped, Root)
	}
	return resource{method: http.MethodPost, urgent: op.Urgent, serve: func() error { return x.invoke(op) }}, nil
}

func (x *exchange) invoke(op *northbound.Operation) error {
	if err := op.Permit(x.session.Caller); err != nil {
		return err
	}
	body, err := x.body()
	if err != nil {
		return err
	}
	input, err := x.parseInput(op.Input, body)
	if err != nil {
		return err
	}
	x.session.JSONOnly = x.format == formatJSON
	reply, err := op.Invoke(x.r.Context(), x.session, input)
	if err != nil {
		return err
	}
	if reply.Output == nil { // §4.4.2
		x.w.WriteHeader(http.StatusNoContent)
		return nil
	}
	x.noteTrace(op, reply.Output)
	return x.reply(http.StatusOK, reply.Output)
}

func (x *exchange) noteTrace(op *northbound.Operation, output *yang.Node) {
	traceparent := x.r.Header.Get("Traceparent")
	if traceparent == "" || x.Traced == nil || op.Module+":"+op.Name != string(a2u.OpSubmit) {
		return
	}
	var begun struct {
		Task string `json:"task-id"`
	}
	if json.Unmarshal(output.AppendContent(nil), &begun) == nil {
		x.Traced(traceparent, x.session.Caller.Name, begun.Task)
	}
}

// body reads the request's body, and not a byte of one that is declared too big.
func (x *exchange) body() ([]byte, error) {
	tooBig := func() error {
		return northbound.Refuse(http.StatusRequestEntityTooLarge, yang.TooBig, "the body is over %d bytes", yang.MaxSize)
	}
	if x.r.ContentLength > yang.MaxSize {
		return nil, tooBig()
	}
	body, err := io.ReadAll(http.MaxBytesReader(x.w, x.r.Body, yang.MaxSize))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, tooBig()
	} else if err != nil {
		return nil, northbound.Refuse(http.StatusBadRequest, yang.Malformed, "the body was cut short: %v", err)
	}
	return body, nil
}

func (x *exchange) parseInput(schema *yang.Schema, body []byte) (*yang.Node, error) {
	unsupported := func(format string, args ...any) error {
		return northbound.Refuse(http.StatusUnsupportedMediaType, yang.InvalidValue, format, args...)
	}
	x.session.XML = x.bodyFormat() == formatXML
	switch encoding := x.r.Header.Get("Content-Encoding"); {
	case len(bytes.TrimSpace(body)) == 0:
		return schema.ParseJSON([]byte("{}"))
	case encoding != "" && encoding != "identity":
		return nil, unsupported("send the body without a Content-Encoding")
	case x.bodyFormat() == formatJSON:
		return schema.ParseJSON(body)
	case !x.session.XML:
		return nil, unsupported("Content-Type is %.80q; it must be %s or %s", x.bodyFormat(), formatJSON, formatXML)
	}
	root, err := yang.ReadXML(body)
	if err != nil {
		return nil, err
	}
	if space := yang.Namespace(schema.Module); root.Name != schema.Name || root.Space != space { // §3.6.1
		return nil, northbound.Refuse(http.StatusBadRequest, yang.UnknownElement, "the body must be <input xmlns=%q>", space)
	}
	return schema.ParseXML(root)
}
