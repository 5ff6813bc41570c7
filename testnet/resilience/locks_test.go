package resilience_test

import (
	"context"
	"math"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/internal/wait"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// A lockCall is a person's lock or unlock of a whole node, or a plan's write to it.
type lockCall struct {
	verb, person string
}

type lockResult int

const (
	done    lockResult = iota
	refused            // because another person holds the lock, or, for an unlock, this one does not
	unknown
)

// lockModel is one node's lock. Its state is the holder.
var lockModel = (&porcupine.NondeterministicModel{
	Init: func() []any { return []any{""} },
	Step: func(state, input, output any) (next []any) {
		holder, call, result := state.(string), input.(lockCall), output.(lockResult)
		allowed, after := holder == "" || holder == call.person, call.person
		if call.verb == "unlock" {
			allowed, after = holder == call.person, ""
		}
		if allowed && result != refused {
			next = append(next, after)
		}
		if !allowed && result == refused || result == unknown {
			next = append(next, holder)
		}
		return next
	},
}).ToModel()

// lockAndUnlock is a person who keeps taking nodes for themselves.
func (w *world) lockAndUnlock(ctx context.Context, dice *rand.Rand, person string) {
	unlock := func(node string) {
		for ctx.Err() == nil && w.callLock(ctx, node, lockCall{"unlock", person}) == unknown {
			_ = wait.For(ctx, 2*time.Second)
		}
	}
	for _, node := range w.plan.Routers() { // what was held when the power failed
		unlock(node)
	}
	for wait.For(ctx, upTo(dice, 6*time.Second)) == nil {
		node := pick(dice, w.plan.Routers()...)
		w.callLock(ctx, node, lockCall{"lock", person})
		_ = wait.For(ctx, upTo(dice, 2*time.Second))
		unlock(node)
	}
}

func (w *world) callLock(ctx context.Context, node string, call lockCall) lockResult {
	op, serving := porcupine.Operation{Input: call}, w.machines[node].current()
	w.locked(func() { op.Call = w.tick() })
	var err error
	if client := w.client(call.person, node); call.verb == "lock" {
		_, err = icon.OpLock.Call(ctx, client, icon.LockInput{Seconds: uint32(icon.MaxLockTime.Seconds())})
	} else {
		_, err = icon.OpUnlock.Call(ctx, client, icon.UnlockInput{})
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.note("%s: %s %s: %v", call.person, call.verb, node, err)
	result := unknown
	switch op.Return = w.tick(); {
	case err == nil:
		result = done
	case icon.Code(err) == rpc.CodeUnreachable, icon.Code(err) == icon.CodeLocked && strings.Contains(err.Error(), "task"):
		return unknown // it says nothing of people's locks
	case icon.Code(err) == icon.CodeLocked, rpc.Is(err, rpc.NotFound):
		result = refused
	case rpc.Unanswered(err) && !serving.dead:
		op.Return = math.MaxInt64 // it may yet take effect
	}
	op.Output = result
	w.locks[node] = append(w.locks[node], op)
	return result
}
