// Package icon keeps people in charge of agents, as the control and intervention
// requirements of the ICON draft ask. Agents read and propose; only the [Gate] of
// a node changes anything there, through a [Tool]. What is allowed is for a
// [Policy] to say.
//
// # The life of a plan
//
// The [Coordinator] of the node that runs a task takes its [Plan] through the
// gates of all the nodes that it changes:
//
//  1. [Coordinator.Review] has each gate work out its diffs, and policy rate
//     them. The digest of the [Review] is what an approver signs.
//  2. [Coordinator.Run] has each gate verify those signatures and the
//     requester's, check that its diffs still hold, and lock their objects.
//  3. For each step in turn, its gate journals the inverse, applies the change
//     under a lease and verifies it. The coordinator commits it once the nodes
//     that answered before still do. A gate reverts by itself what is not
//     committed in time.
//  4. The plan's checks run. If anything fails, the plan is undone whole.
//
// After a crash, the journal and the device decide what happened. No step is
// applied twice, and nothing is undone that someone has changed since.
//
// # Intervention
//
// Every [Command] takes one path. A signed [Order] spreads from the node that is
// asked; each gate verifies it, puts it in force in memory, waits out any write
// under way, and only then answers that it is applied. No agent, model or
// database has a part in that. A node that was away fetches the orders that it
// missed before it writes again.
//
// # Order of calls
//
// Make a gate with [NewGate] and a coordinator with [NewCoordinator], give that
// the task engine with [Coordinator.Attach], and call [Gate.Run]. All methods
// are safe for concurrent use. Refusals are rpc.Errors, whose [Code] says why.
package icon
