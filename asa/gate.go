package asa

import "context"

// GateConfig holds the gate's settings.
type GateConfig struct{}

type gatePart struct{}

func (n *Node) wireGate(context.Context) error { return nil }
