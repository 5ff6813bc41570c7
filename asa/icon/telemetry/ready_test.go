package telemetry_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tendril/tendril/asa/icon/telemetry"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/store"
)

func TestANodeIsReadyOnlyWhileItCanWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, db := openLog(t)
		probe := must.Get(telemetry.NewProbe(db))
		want := func(says string) {
			t.Helper()
			time.Sleep(time.Second)
			if err := probe.Ready(t.Context()); (err == nil) != (says == "") || err != nil && !strings.Contains(err.Error(), says) {
				t.Errorf("got %v, want %q", err, says)
			}
		}
		want("")
		go db.Write(t.Context(), func(*store.Tx) error { time.Sleep(5 * time.Second); return nil }) //nolint:errcheck // it only hangs
		want("no write within 2s")
		time.Sleep(2 * time.Second)
		want("")
		db.Close()
		want(store.ErrClosed.Error())
	})
}
