// Package plain runs GRASP with no security, as RFC 8990 §2.5.3 describes it
// for bare links: multicasts by UDP to ff02::13 port 7017, and the rest by TCP.
// It is for labs, and for talking to other implementations. Anyone on a link
// can read and forge everything.
//
// A [Network] uses only the interfaces that it is given, in both directions.
// Give it an engine of its own: nothing then passes between it and the ACP.
//
// It works on Linux 5.7 and later, and needs no privilege.
package plain
