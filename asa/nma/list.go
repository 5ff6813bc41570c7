package nma

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"math"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// pageBytes ends a page of large tasks early, so that it fits one message.
const pageBytes = rpc.MaxMessage / 4

// Tasks implements [a2u.Service].
func (e *Engine) Tasks(ctx context.Context, caller rpc.Caller, p a2u.Page) (a2u.List[a2u.Task], error) {
	return list(ctx, e, caller, p, "", func(r *record) []a2u.Task { return []a2u.Task{r.Task} })
}

// Intents implements [a2u.Service].
func (e *Engine) Intents(ctx context.Context, caller rpc.Caller, p a2u.Page) (a2u.List[a2u.Intent], error) {
	return list(ctx, e, caller, p, "", func(r *record) []a2u.Intent { return []a2u.Intent{r.Intent} })
}

// Confirmations implements [a2u.Service].
func (e *Engine) Confirmations(ctx context.Context, caller rpc.Caller, p a2u.Page) (a2u.List[a2u.Confirmation], error) {
	return list(ctx, e, caller, p, " AND confirmations > 0", func(r *record) []a2u.Confirmation { return r.Confirmations })
}

// A cursor is where a page begins: a task's row, and one of that task's entries.
type cursor struct {
	row   int64
	entry int
}

const cursorFormat = "%d.%d"

// list returns one page, newest first, of what entries takes from each task.
func list[T any](ctx context.Context, e *Engine, caller rpc.Caller, p a2u.Page, condition string, entries func(*record) []T) (page a2u.List[T], err error) {
	if err := cmp.Or(caller.RequireRead(), mayName(caller, p.TenantID)); err != nil {
		return page, err
	}
	from := cursor{math.MaxInt64, 0}
	if p.Cursor != "" {
		if _, err := fmt.Sscanf(p.Cursor, cursorFormat, &from.row, &from.entry); err != nil {
			return page, rpc.Errorf(rpc.InvalidRequest, "%.50q is not the next-cursor of a page", p.Cursor).WithTarget("cursor")
		}
	}
	p.TenantID = cmp.Or(p.TenantID, caller.Tenant)
	rows, err := e.search(ctx, p, condition, from.row)
	if err != nil {
		return page, err
	}
	defer rows.Close()
	for size := 0; rows.Next(); {
		var row int64
		var encoded []byte
		if err := rows.Scan(&row, &encoded); err != nil {
			return page, err
		}
		r, err := decodeRecord(encoded)
		if err != nil {
			return page, err
		}
		size += len(encoded)
		for i, entry := range slices.Backward(entries(r)) {
			if row == from.row && i > from.entry {
				continue
			}
			if len(page.Entries) == p.Size() || len(page.Entries) > 0 && size > pageBytes {
				page.Next = fmt.Sprintf(cursorFormat, row, i)
				return page, nil
			}
			page.Entries = append(page.Entries, entry)
		}
	}
	return page, rows.Err()
}

func (e *Engine) search(ctx context.Context, p a2u.Page, condition string, from int64) (*sql.Rows, error) {
	args := []any{from}
	for _, match := range [...]struct{ column, value string }{{"id", p.TaskID}, {"tenant", p.TenantID}, {"correlation", p.CorrelationID}} {
		if match.value != "" {
			condition, args = condition+" AND "+match.column+" = ?", append(args, match.value)
		}
	}
	if len(p.States) > 0 {
		states, err := json.Marshal(p.States)
		if err != nil {
			return nil, err
		}
		condition, args = condition+" AND state IN (SELECT value FROM json_each(?))", append(args, string(states))
		if !slices.ContainsFunc(p.States, a2u.TaskState.Final) {
			condition += " AND ended IS NULL" // which has an index
		}
	}
	return e.cfg.DB.Query(ctx, "SELECT n, record FROM tasks WHERE n <= ?"+condition+" ORDER BY n DESC", args...)
}
