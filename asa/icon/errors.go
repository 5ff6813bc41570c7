package icon

import "errors"

// ErrCancelled is the cause with which to cancel [Coordinator.Run] so that it
// undoes its plan. Any other end of its context is taken for a shutdown.
var ErrCancelled = errors.New("the task was cancelled")

// The codes of the rpc.Errors with which the gate refuses.
const (
	CodeInvalidPlan   = "invalid-plan"
	CodeDenied        = "policy-denied"
	CodeNeedsApproval = "needs-approval"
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
	CodeUnreachable   = "node-unreachable"
)
