package asa

import (
	"context"
)

type consolePart struct{}

func (n *Node) wireConsole(context.Context) error { return nil }
