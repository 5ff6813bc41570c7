package telemetry

import (
	"context"

	tracepb "go.opentelemetry.io/proto/slim/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/internal/store"
)

// maxSparedBytes bounds the spans that outlive their events.
const maxSparedBytes = 64 << 20

// The column bytes is the size of all spans up to and with this one.
const sparedSchema = `CREATE TABLE telemetry_spared (seq INTEGER PRIMARY KEY, bytes INTEGER NOT NULL, span BLOB NOT NULL)`

// Spare is for [eventlog.Retention.Leaving]. It keeps the span of an event that
// is never sampled and not yet exported, so that a storm of thoughts during a
// collector's outage pushes no action out of the traces.
func (x *Exporter) Spare(tx *store.Tx, e eventlog.Event) error {
	x.mu.Lock()
	done := x.done
	x.mu.Unlock()
	if e.Seq <= done || sampled(e.Kind) {
		return nil
	}
	encoded, err := proto.Marshal(newSpan(e, x.config.Content).Span)
	if err != nil {
		return err
	}
	const insert = `INSERT OR IGNORE INTO telemetry_spared SELECT ?1, newest + length(?2), ?2 FROM (SELECT
		coalesce((SELECT bytes FROM telemetry_spared ORDER BY seq DESC LIMIT 1), 0) AS newest,
		coalesce((SELECT bytes FROM telemetry_spared ORDER BY seq LIMIT 1), 0) AS oldest) WHERE newest - oldest < ?3`
	_, err = tx.Exec(insert, e.Seq, encoded, maxSparedBytes)
	return err
}

// bridge takes b over the expired events up to a Seq, or as far as it has room.
func (x *Exporter) bridge(ctx context.Context, b *batch, upTo uint64) error {
	if b.end >= upTo {
		return nil
	}
	rows, err := x.config.DB.Query(ctx, `SELECT seq, span FROM telemetry_spared WHERE seq > ? AND seq <= ? ORDER BY seq`, b.end, upTo)
	if err != nil {
		return err
	}
	defer rows.Close()
	for !b.full() && rows.Next() {
		var seq uint64
		var encoded []byte
		if err := rows.Scan(&seq, &encoded); err != nil {
			return err
		}
		if s := new(tracepb.Span); proto.Unmarshal(encoded, s) == nil { // a damaged one counts as expired
			b.expired += seq - b.end - 1
			b.add(seq, s)
		}
	}
	if !b.full() {
		b.expired, b.end = b.expired+upTo-b.end, upTo
	}
	return rows.Err()
}
