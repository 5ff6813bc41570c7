package linux_test

import (
	"testing"

	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/internal/store"
)

func TestTheUndoOfAForgottenChangeShowsAsDrift(t *testing.T) {
	r := simulatedLine(t).b.open()
	forgotten := r.apply(linux.AddRoute(via("10.7.0.0/16", "10.2.3.3")))
	oldest := r.apply(linux.AddRoute(via("10.8.0.0/16", "10.2.3.3")))
	check(t, r.Commit(t.Context(), forgotten))
	check(t, r.Commit(t.Context(), oldest))
	check(t, r.db.Write(t.Context(), func(tx *store.Tx) error { // stands for 99,998 further changes
		_, err := tx.Exec(`INSERT INTO linux_moves VALUES (100000, 'another', NULL)`)
		return err
	}))
	check(t, r.Commit(t.Context(), r.apply(linux.AddRoute(via("10.9.0.0/16", "10.2.3.3")))))

	r.undo(oldest)
	check(t, r.Retract(t.Context(), oldest))
	equal(t, "after the undo of the oldest that is remembered", r.drift())
	r.undo(forgotten)
	check(t, r.Retract(t.Context(), forgotten))
	equal(t, "after the undo of the one before", r.drift(), "route removed: 10.7.0.0/16 via 10.2.3.3 dev eth1")
}
