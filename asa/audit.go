package asa

import (
	"context"
	"time"

	"github.com/tendril/tendril/asa/icon/audit"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/asa/icon/eventlog/hlc"
)

// AuditConfig says how long the node keeps its history.
type AuditConfig struct {
	// Now is the clock by which events are timed and stamped. Nil is this machine's.
	Now func() time.Time `yaml:"-"`
}

type auditPart struct {
	// checkpoints may be set by the cluster's wiring, which comes earlier.
	checkpoints audit.Checkpoints
}

func (n *Node) wireLog(context.Context) (err error) {
	if n.log, err = eventlog.OpenWithClock(n.db, n.Name(), hlc.New(n.cfg.Audit.Now)); err != nil {
		return err
	}
	n.onClose(n.log.Close)
	return nil
}

func (n *Node) wireAudit(context.Context) error { return nil }
