package audit

import (
	"context"
	"fmt"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/internal/fan"
	"github.com/tendril/tendril/internal/hlc"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// carrier is the log's clock as an [rpc.Clock].
type carrier struct{ *Service }

func (c carrier) Stamp() uint64 { return uint64(c.cfg.Log.Clock().Tick()) }

func (c carrier) Observe(node string, stamp uint64) {
	if node == c.self {
		return
	}
	switch lead, reset := c.cfg.Log.Clock().Observe(hlc.Stamp(stamp)); {
	case reset:
		c.raise(KindClockReset, node, remark{Reason: fmt.Sprintf("the stamps of %s were more than a day ahead of its clock and of %s, and have been set back", c.self, node)})
	case lead.Abs() > hlc.MaxLead:
		c.raise(KindSkewed, node, remark{Reason: fmt.Sprintf("the clock of %s is %s that of %s, so their events may be out of order: check NTP on both", node, Lead(lead.Round(time.Second)), c.self)})
	}
}

// Lead says how far one clock is from another, as in "30s ahead of".
func Lead(d time.Duration) string {
	if d < 0 {
		return d.Abs().String() + " behind"
	}
	return d.String() + " ahead of"
}

// opStatus is the cheapest thing that one can ask of a node.
const opStatus = rpc.Op[struct{}, status]("tendril-audit:status")

type status struct {
	Node  string  `json:"node"`
	Clock Reading `json:"clock"`
	Size  uint64  `json:"size"` // of its log, with all that was posted
	Busy  bool    `json:"busy"` // with an unfinished task
	// Supervisors has the leader first, if that is known.
	Supervisors []string `json:"supervisors"`
}

func (s *Service) status(ctx context.Context, caller rpc.Caller, _ struct{}) (status, error) {
	if err := requireRecord(caller); err != nil && caller.Kind != pki.Node {
		return status{}, err
	}
	st := status{Node: s.self, Clock: Reading{Time: s.cfg.Log.Clock().Wall().UTC(), Source: s.cfg.TimeSource}, Supervisors: s.cfg.Peers.Supervisors()}
	if st.Clock.Source == "" {
		st.Clock.Source = systemTimeSource()
	}
	if leader := s.cfg.Peers.Term().Supervisor; leader != "" {
		st.Supervisors = append([]string{leader}, st.Supervisors...)
	}
	_ = s.cfg.Log.Flush(ctx) // what is stored can be read from a node whose disk is full
	st.Size, st.Busy = s.own().Size(), s.cfg.Busy()
	return st, nil
}

// ask returns a node's status, and measures its offset as NTP does (RFC 5905 §8).
func (s *Service) ask(ctx context.Context, node string) (status, error) {
	if node == s.self {
		return s.status(ctx, rpc.Caller{Identity: s.cfg.Peers.Keyring().Node().Identity}, struct{}{})
	}
	sent, began := s.cfg.Log.Clock().Wall(), time.Now()
	st, err := call(ctx, s, opStatus, node, patience, struct{}{})
	half := time.Since(began) / 2
	st.Clock.Offset, st.Clock.Error = eventlog.Duration(st.Clock.Time.Sub(sent.Add(half))), eventlog.Duration(half)
	return st, err
}

func (s *Service) clocks(ctx context.Context, q question, _ struct{}) (Clocks, error) {
	return Clocks{q.Scope, fan.Limited(s.nodes(ctx, q), atOnce, func(node string) Source {
		st, err := s.ask(ctx, node)
		if err == nil { // again, now that there is a connection
			st, err = s.ask(ctx, node)
		}
		if err != nil {
			return Source{Node: node, Problem: err.Error()}
		}
		return Source{Node: node, Clock: &st.Clock}
	})}, nil
}
