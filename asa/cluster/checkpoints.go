package cluster

import (
	"context"

	"github.com/tendril/tendril/internal/shared"
)

const checkpointPrefix = "checkpoints/"

// Checkpoints keeps each node's latest signed audit checkpoint in the supervisors' shared state.
type Checkpoints struct{ Store shared.Store }

// Get returns nil if the node has none.
func (c Checkpoints) Get(ctx context.Context, node string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, shared.Timeout)
	defer cancel()
	entry, err := c.Store.Get(ctx, checkpointPrefix+node)
	return entry.Value, err
}

// Put replaces a node's checkpoint.
func (c Checkpoints) Put(ctx context.Context, node string, checkpoint []byte) error {
	ctx, cancel := context.WithTimeout(ctx, shared.Timeout)
	defer cancel()
	return c.Store.Commit(ctx, nil, shared.Write{Key: checkpointPrefix + node, Value: checkpoint})
}
