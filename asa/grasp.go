package asa

import "context"

// GRASPConfig says where GRASP runs besides the ACP.
type GRASPConfig struct {
	// Plain names the interfaces on which to speak GRASP with no security.
	Plain []string `yaml:"plain"`
}

type graspPart struct{}

func (n *Node) wireGRASP(context.Context) error { return nil }
