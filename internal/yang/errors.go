package yang

import "fmt"

// The error tags of RFC 6241 appendix A that checking a document can give.
const (
	Malformed      = "malformed-message"
	UnknownElement = "unknown-element"
	MissingElement = "missing-element"
	InvalidValue   = "invalid-value"
	TooBig         = "too-big"
)

// An Error says what is wrong with a document, and where.
type Error struct {
	Tag     string
	Path    string // such as "intent/structured/priority"; empty for the whole
	Message string
}

func (e *Error) Error() string {
	if e.Path == "" {
		return e.Message
	}
	return e.Path + ": " + e.Message
}

func errorf(tag, format string, args ...any) *Error {
	return &Error{Tag: tag, Message: Clean(fmt.Sprintf(format, args...))}
}

// under returns the error as the parent of the node name sees it.
func (e *Error) under(name string) *Error {
	if e.Path != "" {
		name += "/" + e.Path
	}
	e.Path = name
	return e
}

// orNil keeps a nil *Error from becoming a non-nil error.
func (e *Error) orNil() error {
	if e == nil {
		return nil
	}
	return e
}
