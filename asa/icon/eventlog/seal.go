package eventlog

import (
	"context"
	"database/sql"
	"errors"
	"math/bits"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/tendril/tendril/internal/hlc"
	"github.com/tendril/tendril/internal/store"
)

// sealEarlierEvents redacts and hashes the events of a release that had no
// tree. After a crash it goes on where it was.
func (l *Log) sealEarlierEvents(ctx context.Context) error {
	var sealed bool
	var last uint64
	err := l.db.QueryRow(ctx, `SELECT seq, hashes NOTNULL FROM events WHERE seq < ? ORDER BY seq DESC LIMIT 1`, maxEvents).Scan(&last, &sealed)
	if errors.Is(err, sql.ErrNoRows) || sealed {
		return nil
	}
	if err == nil {
		l.end, err = l.own.readEnd(reading{ctx, l.db})
	}
	for err == nil && l.end.Size < last {
		err = l.db.Write(ctx, func(tx *store.Tx) error {
			for pages := 0; pages < 16 && l.end.Size < last; pages++ {
				if err := l.sealPage(tx); err != nil {
					return err
				}
			}
			if l.end.Size < last {
				return nil
			}
			dropped, err := l.own.edgeFrom(tx, 1)
			if err != nil || dropped.Size == 0 {
				return err
			}
			return l.noteExpiry(tx, dropped.Size)
		})
	}
	return err
}

func (l *Log) sealPage(tx *store.Tx) error {
	p, err := readPage(tx.Query(selectRows+`WHERE seq > ? AND seq < ? ORDER BY seq`, l.end.Size, maxEvents))
	if err != nil {
		return err
	}
	for _, r := range p.rows {
		if before := r.Seq - 1; before != l.end.Size {
			// That release dropped its oldest events, and nothing is known of them.
			l.end.Tree = Tree{before, make([]tlog.Hash, bits.OnesCount64(before))}
			if err := l.own.storeEdge(tx, l.end.Tree, l.end.bytes); err != nil {
				return err
			}
		}
		r.Stamp = hlc.At(r.Time)
		l.clock.Resume(r.Stamp)
		_, err := tx.Exec(`DELETE FROM events WHERE seq = ?`, r.Seq)
		if err := errors.Join(err, r.prepare(nil), l.own.insert(tx, &l.end, &r.Event)); err != nil {
			return err
		}
	}
	return nil
}
