// Package icon keeps people in charge of agents, as the ICON draft asks. Agents
// propose a [Plan]; only the gate of each node changes anything, through a [Tool].
package icon
