// Package audit answers for a domain's history: what a task did, why an object
// is as it is, and whether the record can be trusted (ICON OBS-1, 4, 5, 7 and 8;
// ARC-8 and 9).
//
// Each node runs a [Service] beside its event log. The service streams the log
// to every supervisor with a signed [Checkpoint], and a supervisor's checkpoints
// to its neighbours, so that no node holds the only evidence of its own past.
// Supervisors fill each other's gaps, of nodes that can no longer send.
// Whichever node is asked passes the question to the supervisor. Without one it
// answers from its own events, and says so.
//
// [VerifyBundle] checks an export with nothing but the domain's CA certificate.
package audit
