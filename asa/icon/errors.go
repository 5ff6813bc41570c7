package icon

import (
	"errors"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// ErrCancelled is the cause with which to cancel [Coordinator.Run] so that it
// undoes its plan. Any other end of its context is taken for a shutdown.
var ErrCancelled = errors.New("the task was cancelled")

// CancelledBy is [ErrCancelled] that says who asked. The undo then goes ahead
// under a pause or an isolation, unless that came from a higher rank.
func CancelledBy(id pki.Identity) error { return cancelledBy{rankOf(id)} }

type cancelledBy struct{ rank rank }

func (cancelledBy) Error() string { return ErrCancelled.Error() }
func (cancelledBy) Unwrap() error { return ErrCancelled }

// The codes of the rpc.Errors with which the gate refuses.
const (
	CodeInvalidPlan   = "invalid-plan"
	CodeDenied        = "policy-denied"
	CodeNeedsApproval = "needs-approval"
	CodeUnsigned      = "needs-sign-off"
	CodeStale         = "stale-state"
	CodeKilled        = "killed"
	CodePaused        = "paused"
	CodeIsolated      = "isolated"
	CodeLocked        = "locked"
	CodeLockLost      = "lock-lost"
	CodeOutranked     = "outranked"
	CodeLimited       = "rate-limited"
	CodeFallback      = "supervisor-lost"
	CodeFailed        = "step-failed"

	// codeUnprepared asks for the plan again, as a gate that restarted must.
	codeUnprepared = "not-prepared"
)

// Code returns the code of the rpc.Error that err wraps, or "".
func Code(err error) string {
	if e, ok := errors.AsType[*rpc.Error](err); ok {
		return e.Code
	}
	return ""
}

func refuse(code, format string, args ...any) *rpc.Error {
	kind := rpc.Conflict
	switch code {
	case CodeInvalidPlan, CodeFailed:
		kind = rpc.UnprocessableContent
	case CodeDenied, CodeNeedsApproval, CodeOutranked:
		kind = rpc.Forbidden
	}
	return rpc.Errorf(kind, format, args...).WithCode(code)
}

// refusal returns the error for a verdict that denies, and nil for any other.
func (v Verdict) refusal(at Point) error {
	if !v.Deny {
		return nil
	}
	return refuse(CodeDenied, "policy refuses this %s (rule %s): %s", at, v.Rule, v.Reason).WithTarget(v.Rule)
}
