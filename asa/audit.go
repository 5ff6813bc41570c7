package asa

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"time"

	"github.com/tendril/tendril/asa/icon/audit"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/asa/icon/redact"
)

const (
	defaultAuditMegabytes = 4096
	maxAuditDays          = 36500
)

// AuditConfig says how long the node keeps its history.
type AuditConfig struct {
	// KeepDays is the age at which events expire. Zero keeps them while there is room.
	KeepDays uint `yaml:"keep-days"`
	// KeepMegabytes bounds the events, with a supervisor's copies. Zero means 4096.
	KeepMegabytes uint32 `yaml:"keep-megabytes"`
	// Now is the clock by which events are timed and stamped. Nil is this machine's.
	Now func() time.Time `yaml:"-"`
}

type auditPart struct {
	audit *audit.Service
	// checkpoints may be set by the cluster's wiring, which comes earlier.
	checkpoints audit.Checkpoints
}

func (n *Node) wireLog(context.Context) (err error) {
	cfg := n.cfg.Audit
	if cfg.KeepDays > maxAuditDays {
		return fmt.Errorf("audit.keep-days is %d; it may be %d at most, or 0 for no limit", cfg.KeepDays, maxAuditDays)
	}
	n.logger = slog.New(redact.Handler(n.logger.Handler()))
	if n.log, err = eventlog.OpenWithClock(n.db, n.Name(), cfg.Now); err != nil {
		return err
	}
	n.onClose(n.log.Close)
	retention := eventlog.Retention{
		Age:   time.Duration(cfg.KeepDays) * 24 * time.Hour,
		Bytes: int64(cmp.Or(cfg.KeepMegabytes, defaultAuditMegabytes)) << 20,
	}
	n.run("retention", func(ctx context.Context) error {
		if n.exporter != nil {
			retention.Leaving = n.exporter.Spare
		}
		n.log.Keep(ctx, retention, func(err error) { n.logger.Error("cannot remove old events", "error", err) })
		return nil
	})
	return nil
}

func (n *Node) wireAudit(context.Context) (err error) {
	cfg := audit.Config{
		DB: n.db, Log: n.log, Peers: n.peers, Mux: n.mux, Checkpoints: n.checkpoints, Logger: n.logger,
		Neighbours: func() (names []string) {
			for _, link := range n.controlLinks() {
				names = append(names, link.Neighbour)
			}
			return names
		},
		Routes: func() (prefixes []netip.Prefix) {
			for _, route := range n.acp.Status().Routes {
				prefixes = append(prefixes, route.Prefix)
			}
			return prefixes
		},
		Busy: func() bool { return len(n.tasks.Active()) > 0 },
	}
	if n.cfg.Audit.Now != nil {
		cfg.TimeSource = "a clock of the embedding program"
	}
	if n.audit, err = audit.Open(cfg); err != nil {
		return err
	}
	n.declare(audit.Module())
	n.run("audit", n.audit.Run)
	if n.election.Contested() {
		n.run("bequest", n.audit.Bequeath(n.election))
	}
	return nil
}

// Log returns the node's event log, which on a supervisor holds the whole domain's events.
func (n *Node) Log() *eventlog.Log { return n.log }
