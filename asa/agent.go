package asa

import "context"

// AgentConfig says who does the thinking.
type AgentConfig struct{}

type agentPart struct{}

func (n *Node) wireAgent(context.Context) error { return nil }
