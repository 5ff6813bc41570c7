package asa

import (
	"context"
)

type tasksPart struct{}

func (n *Node) wireTasks(context.Context) error { return nil }
