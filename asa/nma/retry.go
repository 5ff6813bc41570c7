package nma

import (
	"bytes"
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/rendezvous/rpc"
)

// A request is a call that carried a request-id, which makes it safe to repeat.
type request struct {
	key    string // who asked, for which operation, under which id
	digest []byte // of the input
}

// A call is one call of an operation that changes something. Until it is
// released, a repeat of it waits.
type call struct {
	request *request // nil without a request-id
	earlier *record  // the task, if this call is a repeat
	release func()
}

// recognise tells a new call from a repeat, and refuses a request-id that was
// used for something else.
func recognise[Op ~string, In any](ctx context.Context, e *Engine, op Op, caller rpc.Caller, id string, in In) (call, error) {
	if id == "" {
		return call{release: func() {}}, nil
	}
	canonical, err := json.Marshal(in, jsontext.ReorderRawObjects(true))
	if err != nil {
		return call{}, rpc.Errorf(rpc.InvalidRequest, "%w", err)
	}
	digest := sha256.Sum256(canonical)
	c := call{request: &request{key: fmt.Sprintf("%s/%s %s %s", caller.Tenant, caller.Name, op, id), digest: digest[:]}}
	if c.release, err = e.claims.take(ctx, c.request.key); err != nil {
		return call{}, err
	}
	var task string
	var before []byte
	switch err = e.cfg.DB.QueryRow(ctx, `SELECT task, digest FROM task_requests WHERE key = ?`, c.request.key).Scan(&task, &before); {
	case errors.Is(err, sql.ErrNoRows):
		err = nil
	case err == nil && !bytes.Equal(before, digest[:]):
		err = rpc.Errorf(rpc.Conflict, "request-id %q was already used for a different request", id).WithTarget("request-id")
	case err == nil:
		if c.earlier, err = e.loadTask(ctx, task); c.earlier == nil && err == nil {
			c.earlier, err = e.loadShared(ctx, task)
		}
	}
	if err != nil {
		c.release()
	}
	return c, err
}

// claims lets one goroutine at a time hold a key.
type claims struct{ held sync.Map }

// take waits for the key. Calling release again does nothing.
func (c *claims) take(ctx context.Context, key string) (release func(), err error) {
	released := make(chan struct{})
	for {
		holder, taken := c.held.LoadOrStore(key, released)
		if !taken {
			return sync.OnceFunc(func() {
				c.held.Delete(key)
				close(released)
			}), nil
		}
		select {
		case <-holder.(chan struct{}):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}
