package icon

import (
	"context"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon/internal/budget"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// What a coordinator asks of each gate, in the order of a plan's life. Only
// nodes may call these, and being a node is not enough to change anything:
// prepare wants approvals, and reverse a signed order. Each is safe to repeat.
const (
	opInspect rpc.Op[inspectRequest, inspectReply] = "tendril-gate:inspect"
	opLinks   rpc.Op[nothing, linkList]            = "tendril-gate:links"
	opPrepare rpc.Op[prepareRequest, ticket]       = "tendril-gate:prepare"
	opRenew   rpc.Repeatable[ticket, nothing]      = "tendril-gate:renew"
	opApply   rpc.Op[stepRequest, stepReply]       = "tendril-gate:apply"
	opPing    rpc.Repeatable[nothing, nothing]     = "tendril-gate:ping"
	opCommit  rpc.Repeatable[stepRequest, nothing] = "tendril-gate:commit"
	opCheck   rpc.Op[checkRequest, nothing]        = "tendril-gate:check"
	opRevert  rpc.Op[revertRequest, reversals]     = "tendril-gate:revert"
	opRelease rpc.Op[releaseRequest, nothing]      = "tendril-gate:release"

	opDeliver rpc.Repeatable[signedOrder, delivery]        = "tendril-gate:deliver"
	opRelay   rpc.Repeatable[relayRequest, []rpc.Envelope] = "tendril-gate:relay"
	opReceipt rpc.Op[receipt, nothing]                     = "tendril-gate:receipt" // only signed, never called
	opRemind  rpc.Repeatable[signedOrder, nothing]         = "tendril-gate:remind"
	opHold    rpc.Op[debt, nothing]                        = "tendril-gate:hold"
	opEnded   rpc.Op[ended, nothing]                       = "tendril-gate:ended" // only signed, never called
	opList    rpc.Op[listRequest, []journalled]            = "tendril-gate:list"
	opReverse rpc.Op[reverseRequest, reversals]            = "tendril-gate:reverse"
)

// What every node asks of the supervisor.
const (
	opHeartbeat rpc.Repeatable[heartbeat, heartbeatReply] = "tendril-gate:heartbeat"
	opSeat      rpc.Op[seatRequest, nothing]              = "tendril-gate:seat"
	opSpend     rpc.Op[spendRequest, holdBack]            = "tendril-gate:spend"
)

type nothing struct{}

type inspectRequest struct {
	Review Review // without steps
	Steps  []Step // this node's
}

type inspectReply struct {
	Steps   []ReviewedStep
	Verdict Verdict
}

type prepareRequest struct {
	Review    Review
	Approvals []rpc.Envelope
	SignOffs  []rpc.Envelope
}

// A ticket is a gate's leave to run a plan. Token is its lock's fencing token.
type ticket struct {
	Digest string
	Token  uint64
}

type stepRequest struct {
	Ticket ticket
	Step   string
	After  stamp // of the plan's step before
}

type stepReply struct {
	HoldBack holdBack // if set, nothing was done
	Stamp    stamp
	State    entryState
	Detail   string
}

// A holdBack names a rate limit and says when it will allow a write.
type holdBack struct {
	Limit budget.Limit
	Wait  time.Duration
}

func (h holdBack) refusal() error {
	return refuse(CodeLimited, "the limit %q allows %g writes a second", h.Limit.Name, h.Limit.Rate)
}

type checkRequest struct {
	Task   Task
	Action Action
}

type revertRequest struct {
	Digest string
	Steps  []string
	Rank   rank // of whoever cancelled the plan; zero if it failed
}

type reversals struct{ Steps []Reversal }

type releaseRequest struct {
	Digest string
	Final  bool // the plan has ended, and is not merely waiting
}

type reverseRequest struct {
	Order  signedOrder
	Ended  []rpc.Envelope `cbor:",omitempty"` // as in a listRequest
	Stamps []stamp
	// Late is set if a node that was away finishes the undo, and nobody watches.
	Late bool
}

type seatRequest struct {
	Run    string
	Limits []budget.Limit // none: leave
}

type spendRequest struct{ Limits []budget.Limit }

func (g *Gate) serve(m *rpc.Mux) {
	opInspect.Handle(m, fromNode(g.inspect))
	opLinks.Handle(m, fromNode(g.links))
	opPrepare.Handle(m, fromNode(g.prepare))
	opRenew.Handle(m, fromNode(g.renew))
	opApply.Handle(m, fromNode(g.apply))
	opPing.Handle(m, fromNode(func(context.Context, string, nothing) (nothing, error) { return nothing{}, nil }))
	opCommit.Handle(m, fromNode(g.commit))
	opCheck.Handle(m, fromNode(g.check))
	opRevert.Handle(m, fromNode(g.revert))
	opRelease.Handle(m, fromNode(g.release))
	opDeliver.Handle(m, fromNode(g.deliver))
	opRelay.Handle(m, fromNode(g.relay))
	opRemind.Handle(m, fromNode(g.remind))
	opHold.Handle(m, fromNode(g.hold))
	opUndone.Handle(m, fromNode(g.noteUndone))
	opList.Handle(m, fromNode(g.list))
	opReverse.Handle(m, fromNode(g.reverseByOrder))
	opRecallable.Handle(m, fromNode(g.recallable))
	opRecall.Handle(m, fromNode(g.recall))
	opHeartbeat.Handle(m, fromNode(g.heartbeat))
	opSeat.Handle(m, fromNode(g.seat))
	opSpend.Handle(m, fromNode(g.spend))
	OpInterpret.Handle(m, g.interpret)
	OpLock.Handle(m, g.lockByHand)
	OpUnlock.Handle(m, g.unlockByHand)
}

func fromNode[In, Out any](handle func(context.Context, string, In) (Out, error)) func(context.Context, rpc.Caller, In) (Out, error) {
	return func(ctx context.Context, caller rpc.Caller, in In) (out Out, err error) {
		if caller.Kind != pki.Node || caller.Voucher != "" {
			return out, rpc.Errorf(rpc.Forbidden, "only a node may ask this of a gate: submit an intent instead")
		}
		return handle(ctx, caller.Name, in)
	}
}
