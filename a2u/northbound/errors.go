package northbound

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/internal/yang"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// An Error is a refusal in the terms of RFC 6241 §4.3 and RFC 8040 §7.
type Error struct {
	Status int    // RESTCONF's HTTP status
	Layer  string // error-type: rpc, protocol or application
	Tag    string
	A2U    rpc.Error // rides in error-info; its Code is the error-app-tag
}

func (e *Error) Error() string { return e.A2U.Message }

// Info returns the content of error-info.
func (e *Error) Info() jsontext.Value {
	// Nothing in an rpc.Error can fail but its Details, and those came from JSON.
	info, _ := json.Marshal(map[string]rpc.Error{"ietf-nma-a2u:error": e.A2U}, jsontext.AllowInvalidUTF8(true))
	return info
}

// A meaning ties one of A2U's error types to its status and usual tag.
type meaning struct {
	kind   rpc.Type
	status int
	tag    string
}

var meanings = []meaning{
	{rpc.InvalidRequest, http.StatusBadRequest, yang.InvalidValue},
	{rpc.UnprocessableContent, http.StatusBadRequest, yang.InvalidValue},
	{rpc.Unauthorized, http.StatusUnauthorized, "access-denied"},
	{rpc.Forbidden, http.StatusForbidden, "access-denied"},
	{rpc.NotFound, http.StatusNotFound, yang.InvalidValue},
	{rpc.Conflict, http.StatusConflict, "resource-denied"},
	{rpc.InternalError, http.StatusInternalServerError, "operation-failed"},
}

// Refuse returns an error of the protocol.
func Refuse(status int, tag, format string, args ...any) *Error {
	e := &Error{Status: status, Layer: "protocol", Tag: tag}
	e.A2U = rpc.Error{Type: rpc.InvalidRequest, Message: yang.Clean(fmt.Sprintf(format, args...))}
	if i := slices.IndexFunc(meanings, func(m meaning) bool { return m.status == status }); i >= 0 {
		e.A2U.Type = meanings[i].kind
	}
	return e
}

// Explain returns err as a client is to see it.
func (s *Server) Explain(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	if bad, ok := errors.AsType[*yang.Error](err); ok {
		return explainDocument(bad)
	}
	e := &Error{Layer: "application", A2U: *rpc.AsError(err)}
	e.A2U.Message, e.A2U.Target = yang.Clean(e.A2U.Message), yang.Clean(e.A2U.Target)
	for _, m := range meanings { // ends on internal-error
		if e.Status, e.Tag = m.status, m.tag; m.kind == e.A2U.Type {
			break
		}
	}
	if e.A2U.Code == rpc.CodeBusy && e.A2U.Type == rpc.Conflict {
		e.Status, e.Layer = http.StatusTooManyRequests, "protocol"
	}
	if e.Status == http.StatusInternalServerError && !e.A2U.Retryable && !errors.Is(err, context.Canceled) {
		s.config.Logger.Error("request failed", "error", err)
	}
	return e
}

func explainDocument(bad *yang.Error) *Error {
	e := Refuse(http.StatusBadRequest, bad.Tag, "%v", bad)
	e.A2U.Target = bad.Path
	switch bad.Tag {
	case yang.TooBig:
		e.Status = http.StatusRequestEntityTooLarge
	case yang.Malformed:
		e.Layer = "rpc"
	default:
		e.Layer = "application"
	}
	return e
}

// subscriptionError returns the refusal that RFC 8650 §3.3 gives for an identity.
func subscriptionError(status int, tag, identity, format string, args ...any) *Error {
	e := Refuse(status, tag, format, args...)
	e.Layer, e.A2U.Code = "application", identity
	return e
}
