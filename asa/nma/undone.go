package nma

import (
	"context"
	"time"

	"github.com/tendril/tendril/a2u"
)

// Undone implements [icon.Engine]. It does nothing for
// a task that this node does not have.
func (e *Engine) Undone(ctx context.Context, id, by string, partly bool) error {
	release, err := e.claims.take(ctx, "task "+id)
	if err != nil {
		return err
	}
	defer release()
	t := e.unfinished(id)
	if t == nil {
		r, err := e.loadTask(ctx, id)
		if r == nil {
			return err
		}
		t = newTask(e, r)
		t.publish(r, nil)
	}
	return t.set(func(c *change) {
		c.actor, c.Task.Undone = by, &a2u.Undone{By: by, At: time.Now().UTC(), Partly: partly}
	})
}
