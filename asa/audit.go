package asa

import (
	"context"

	"github.com/tendril/tendril/asa/icon/eventlog"
)

// AuditConfig says how long the node keeps its history.
type AuditConfig struct{}

type auditPart struct{}

func (n *Node) wireLog(context.Context) (err error) {
	if n.log, err = eventlog.Open(n.db, n.Name()); err != nil {
		return err
	}
	n.onClose(n.log.Close)
	return nil
}

func (n *Node) wireAudit(context.Context) error { return nil }
