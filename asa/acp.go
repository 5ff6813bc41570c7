package asa

import "context"

// ACPConfig says where the node forms its control plane.
type ACPConfig struct {
	// Interfaces are names or globs. No other is used.
	Interfaces []string `yaml:"interfaces"`
}

type acpPart struct{}

func (n *Node) wireACP(context.Context) error { return nil }
