package rpc

import (
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// A Type is one of the seven error types of A2U.
type Type string

// The types of [Error].
const (
	InvalidRequest       Type = "invalid-request"
	Unauthorized         Type = "unauthorized"
	Forbidden            Type = "forbidden"
	NotFound             Type = "not-found"
	Conflict             Type = "conflict"
	UnprocessableContent Type = "unprocessable-content"
	InternalError        Type = "internal-error"
)

// The codes that this package puts in an [Error].
const (
	CodeUnreachable      = "unreachable"       // the request was not sent
	CodeInterrupted      = "interrupted"       // the request was sent and its outcome is unknown
	CodeBusy             = "busy"              // the server is at a limit and did nothing
	CodeClock            = "clock-skew"        // the two ends disagree about the time
	CodeUnknownOperation = "unknown-operation" // the node has no such handler
)

// An Error is a refusal or failure in the form that crosses the wire.
type Error struct {
	Type      Type           `json:"error-type"`
	Code      string         `json:"error-code,omitempty"`
	Message   string         `json:"error-message,omitempty"`
	Retryable bool           `json:"retryable,omitzero"`
	Target    string         `json:"target,omitempty"` // the field, object or node concerned
	Details   jsontext.Value `json:"details,omitzero"`

	cause error
}

// Errorf returns an Error. What %w wraps is seen by [errors.Is] on this side
// of the wire only.
func Errorf(t Type, format string, args ...any) *Error {
	err := fmt.Errorf(format, args...)
	return &Error{Type: t, Message: strings.ToValidUTF8(err.Error(), "\uFFFD"), cause: err}
}

func (e *Error) Error() string { return e.Message }
func (e *Error) Unwrap() error { return e.cause }

// WithCode sets e's code and returns e.
func (e *Error) WithCode(code string) *Error { e.Code = code; return e }

// WithTarget sets e's target and returns e.
func (e *Error) WithTarget(target string) *Error { e.Target = target; return e }

// AsError returns err as it would cross the wire: with its whole text, and the
// type of the Error that it wraps, or else [InternalError]. It returns nil for nil.
func AsError(err error) *Error {
	if err == nil {
		return nil
	}
	result := Errorf(InternalError, "%w", err)
	if inner, ok := errors.AsType[*Error](err); ok {
		result.Type, result.Code, result.Retryable = inner.Type, inner.Code, inner.Retryable
		result.Target, result.Details = inner.Target, inner.Details
	}
	return result
}

// Is reports whether err is, or wraps, an Error of type t.
func Is(err error, t Type) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Type == t
}

// Unanswered reports whether err means that a node gave no answer, because it
// could not be reached or the connection broke.
func Unanswered(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && (e.Code == CodeUnreachable || e.Code == CodeInterrupted)
}

func transient(code, node, format string, args ...any) *Error {
	e := Errorf(InternalError, format, args...)
	e.Code, e.Target, e.Retryable = code, node, true
	return e
}
