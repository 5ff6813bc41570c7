package grasp

import (
	"errors"
	"fmt"
)

// Errors to test for with errors.Is.
var (
	ErrNotFound      = errors.New("no responder found")
	ErrUnreachable   = errors.New("cannot reach the responder")
	ErrRefused       = errors.New("the peer closed the session without an answer")
	ErrTimeout       = errors.New("the peer did not answer in time")
	ErrDeclined      = errors.New("the peer declined")
	ErrInvalid       = errors.New("invalid message")
	ErrLoopExhausted = errors.New("the negotiation has used up its loop count")
	ErrEnded         = errors.New("the negotiation has ended")
	ErrTooLarge      = errors.New("message too large")
	ErrRegistered    = errors.New("already served on this node")
	ErrOverrun       = errors.New("the reader fell behind and missed some")
	ErrStopped       = errors.New("the GRASP engine has stopped")
)

// A DeclinedError is a peer's O_DECLINE. It matches [ErrDeclined].
type DeclinedError struct {
	Reason string // may be empty
}

func (e *DeclinedError) Error() string {
	if e.Reason == "" {
		return ErrDeclined.Error()
	}
	return fmt.Sprintf("%v: %q", ErrDeclined, e.Reason)
}

// Unwrap returns [ErrDeclined].
func (e *DeclinedError) Unwrap() error { return ErrDeclined }

// An InvalidError is a peer's M_INVALID. It matches [ErrInvalid], as does the
// error for an invalid message from a peer.
type InvalidError struct {
	Info Value // the peer's diagnosis, if any
}

func (e *InvalidError) Error() string {
	return fmt.Sprintf("the peer found the message invalid: %v", e.Info)
}

// Unwrap returns [ErrInvalid].
func (e *InvalidError) Unwrap() error { return ErrInvalid }
