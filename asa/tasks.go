package asa

import (
	"context"

	"github.com/tendril/tendril/asa/nma"
)

type tasksPart struct{ tasks *nma.Engine }

func (n *Node) wireTasks(context.Context) error { return nil }
