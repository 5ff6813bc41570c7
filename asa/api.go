package asa

import "context"

// APIConfig says where the node serves people and systems.
type APIConfig struct {
	// Listen is the address of RESTCONF. Empty turns it off.
	Listen string `yaml:"listen"`
	// YANGDir holds the IETF's modules, to be served for download.
	YANGDir string `yaml:"yang-dir"`
}

type apiPart struct{}

func (n *Node) wireAPI(context.Context) error { return nil }
