// Package linux reads and changes a Linux router for ICON's gate.
//
// An agent needs only the model. It gets a [State] with [ReadState], follows a
// packet with [Snapshot.Lookup], tries a repair with [Snapshot.After] or a [Draft], and
// proposes actions made by [Put], [Delete] and their like. All of that is
// plain data and pure functions, on any operating system.
//
// A node opens a [Kernel], makes a [Tool] of it and gives that to the gate. The
// tool records a baseline, follows every later change, and predicts each
// action's side effects so that an undo can bring them back.
package linux
