package asa

import "context"

// ToolsConfig says what the gate may touch.
type ToolsConfig struct{}

type toolsPart struct{}

func (n *Node) wireTools(context.Context) error { return nil }
