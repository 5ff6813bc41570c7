package asa

import (
	"context"
)

type trustPart struct{}

func (n *Node) wireTrust(context.Context) error { return nil }
