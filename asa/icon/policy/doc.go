// Package policy decides what agents may do, from one YAML document with CEL
// conditions (ICON CTL-1 to CTL-3, CTL-5, CTL-7 to CTL-9, CTL-11, CTL-17, ARC-1,
// ARC-3, ARC-10 and ARC-11). docs/policy.md describes the document.
//
// [Parse] turns a document into a [Policy], which answers the gate's questions
// and does no I/O. An empty document is the safe default: reads run, and every
// change waits for a person.
//
// A [Service] holds the policy in force on one node. The supervisor's signs
// each version and pushes it to the others, and measures the network's health.
// Every node's calls approvers' webhooks and reacts to what its agents do.
//
// All types are safe for concurrent use.
package policy
