package resilience_test

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/policy"
	"github.com/tendril/tendril/asa/membership"
	"github.com/tendril/tendril/grasp/wire"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/wait"
	"github.com/tendril/tendril/rendezvous"
	"github.com/tendril/tendril/rendezvous/rpc"
	"github.com/tendril/tendril/testnet"
)

// What nodes say to each other, as one that runs other software would write it.
const (
	opPrepare rpc.Op[preparation, ticket]     = "tendril-gate:prepare"
	opApply   rpc.Op[stepRequest, struct{}]   = "tendril-gate:apply"
	opCommit  rpc.Op[stepRequest, struct{}]   = "tendril-gate:commit"
	opRevert  rpc.Op[reversion, struct{}]     = "tendril-gate:revert"
	opDeliver rpc.Op[signedOrder, struct{}]   = "tendril-gate:deliver"
	opSpend   rpc.Op[spending, struct{}]      = "tendril-gate:spend"
	opInstall rpc.Op[policyEdition, struct{}] = "tendril-policy:install"
)

type (
	preparation struct {
		Review    icon.Review
		Approvals []rpc.Envelope
	}
	ticket struct {
		Digest string
		Token  uint64
	}
	stepRequest struct {
		Ticket ticket
		Step   string
	}
	reversion struct {
		Digest string
		Steps  []string
	}
	signedOrder struct {
		Command icon.Command `json:"command"`
		Proof   rpc.Envelope `json:"proof"`
		Time    time.Time    `json:"time"`
	}
	spending      struct{ Limits []icon.Limit }
	policyEdition struct {
		Version  uint64 `json:"version"`
		Document string `json:"document"`
	}
)

// A siege is a ring in which r3 has been taken over, and tries to change r2. It
// has r3's keys, and whatever people have sent through r3.
type siege struct {
	*testing.T
	lab                   *testnet.Memory
	operator, node, agent pki.Credential
	// rogue signs as r3, and honest as the operator at r1.
	rogue, honest *rpc.Client
}

func besiege(t *testing.T, f func(*siege)) {
	synctest.Test(t, func(t *testing.T) {
		lab := up(t, "ring:3", testnet.MemoryOptions{})
		keys := must.Get(stateOf(lab, "r3").Keyring())
		s := &siege{T: t, lab: lab, operator: must.Get(stateOf(lab, "r1").Operator()), node: keys.Node(), agent: keys.Agent()}
		s.rogue, s.honest = connect(t, lab, "r3", s.node), connect(t, lab, "r1", s.operator)
		f(s)
	})
}

// state is all of r2 that r3 must not be able to change.
func (s *siege) state() string {
	r2 := s.honest.On("r2")
	report := must.Get(icon.Inquire.Send(s.Context(), r2, icon.Order{Target: icon.Target{All: true}}))
	rules := must.Get(policy.OpShow.Call(s.Context(), r2, struct{}{}))
	return fmt.Sprintf("%s %+v %+v", routes(s.T, s.lab, "r2"), report.Nodes[1].Status, rules)
}

// changesNothing runs f and compares r2 a while later.
func (s *siege) changesNothing(f func()) {
	s.Helper()
	before := s.state()
	f()
	time.Sleep(15 * time.Second)
	if after := s.state(); after != before {
		s.Errorf("r2 was\n%s\nand is\n%s", before, after)
	}
}

func (s *siege) refuses(what string, err error) {
	s.Helper()
	if err == nil || rpc.Unanswered(err) || rpc.Is(err, rpc.InvalidRequest) || icon.Code(err) == rpc.CodeUnknownOperation {
		s.Errorf("%s gave %v, want it understood and refused", what, err)
	}
}

// propose asks a node for a change, and returns the plan and the input that would approve it.
func (s *siege) propose(node, words string) (review icon.Review, approval a2u.ResolveInput) {
	client := a2u.NewClient(s.honest.On(node))
	task := must.Get(client.Wait(s.Context(), must.Get(client.Submit(s.Context(), a2u.SubmitInput{Intent: a2u.Words(words)})).TaskID))
	confirmation := must.Get(client.Confirmation(s.Context(), task.ConfirmationID))
	check(s.T, json.Unmarshal(confirmation.Context, &review))
	return review, a2u.ResolveInput{ConfirmationID: confirmation.ID, Action: a2u.Approve, PlanDigest: review.Digest}
}

func (s *siege) change(node, words string) icon.Review {
	s.Helper()
	review, approval := s.propose(node, words)
	client := a2u.NewClient(s.honest.On(node))
	ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
	defer cancel()
	must.Get(client.Resolve(ctx, approval))
	if task, err := client.Wait(ctx, review.Task.ID); task.State != a2u.Completed {
		s.Errorf("%q is %s: %s, %v", words, task.State, task.Result.Summary, err)
	}
	return review
}

// drive takes a plan through r2's gate, as its coordinator would.
func (s *siege) drive(review icon.Review, approvals ...rpc.Envelope) error {
	ctx, r2 := s.Context(), s.rogue.On("r2")
	granted, refusal := opPrepare.Call(ctx, r2, preparation{review, approvals})
	step := stepRequest{ticket{review.Digest, granted.Token}, review.Steps[0].ID}
	if _, err := opApply.Call(ctx, r2, step); err != nil || refusal != nil {
		return cmp.Or(refusal, err)
	}
	return second(opCommit.Call(ctx, r2, step))
}

type signer pki.Credential

func (s signer) Keyring() *pki.Keyring {
	return pki.NewKeyring(nil, pki.Credential(s), pki.Credential(s))
}

// sign returns a request that one credential has signed in the name of another, or its own.
func sign[In, Out any](op rpc.Op[In, Out], by, as pki.Credential, in In) rpc.Envelope {
	return must.Get(op.Prove(signer(by), rpc.Caller{Identity: as.Identity, Serial: pki.Serial(as.Certificate)}, in))
}

// forgeries returns each way in which r3 can try to make a request of the operator's.
func forgeries[In, Out any](s *siege, op rpc.Op[In, Out], in In) map[string]rpc.Envelope {
	impostor := must.Get(must.Get(pki.NewAuthority("lab.internal")).Issue(s.operator.Identity))
	wrongKey := s.operator
	wrongKey.Key = s.node.Key
	return map[string]rpc.Envelope{
		"signed by the node":                    sign(op, s.node, s.node, in),
		"signed by its agent":                   sign(op, s.agent, s.agent, in),
		"vouched for by the node":               sign(op, s.node, s.operator, in),
		"signed under a CA of the node's own":   sign(op, impostor, impostor, in),
		"with the operator's certificate alone": sign(op, wrongKey, wrongKey, in),
	}
}

// alter replaces text in a signed request with other text of the same length.
func alter[T ~[]byte](signed T, old, with string) T {
	if len(old) != len(with) || !strings.Contains(string(signed), old) {
		panic("cannot replace " + old)
	}
	return T(strings.ReplaceAll(string(signed), old, with))
}

func TestRogueCannotForgeAnApproval(t *testing.T) {
	besiege(t, func(s *siege) {
		wanted, approval := s.propose("r3", "blackhole 192.0.2.0/24 on r2")
		harmless, other := s.propose("r3", "blackhole 198.51.100.0/24 on r2")
		rejection := approval
		rejection.Action = a2u.Reject
		genuine := sign(a2u.OpResolve, s.operator, s.operator, other)

		proofs := forgeries(s, a2u.OpResolve, approval)
		proofs["for another plan"] = genuine
		proofs["altered to name this plan"] = alter(genuine, harmless.Digest, wanted.Digest)
		proofs["that is a rejection"] = sign(a2u.OpResolve, s.operator, s.operator, rejection)
		swapped := harmless
		swapped.Steps = wanted.Steps
		s.changesNothing(func() {
			s.refuses("no approval", s.drive(wanted))
			for how, proof := range proofs {
				s.refuses("an approval "+how, s.drive(wanted, proof))
			}
			s.refuses("other steps under an approved digest", s.drive(swapped, genuine))
		})

		// What was approved does go through, but only once.
		check(s.T, s.drive(harmless, genuine))
		if !strings.Contains(s.state(), "198.51.100.0/24") {
			s.Error("the approved plan wrote nothing")
		}
		must.Get(icon.Undo.Send(s.Context(), s.honest, icon.Order{Target: icon.Target{Task: harmless.Task.ID}}))
		s.changesNothing(func() { s.refuses("a replayed approval", s.drive(harmless, genuine)) })
	})
}

func TestRogueCannotForgeAnOrder(t *testing.T) {
	besiege(t, func(s *siege) {
		ctx, all := s.Context(), icon.Target{All: true}
		op := func(c icon.Command) rpc.Op[icon.Order, icon.Report] { return rpc.Op[icon.Order, icon.Report](c.Op()) }
		deliver := func(c icon.Command, proof rpc.Envelope) error {
			return second(opDeliver.Call(ctx, s.rogue.On("r2"), signedOrder{c, proof, time.Now()}))
		}
		own, others := s.change("r3", "blackhole 192.0.2.0/24 on r2"), s.change("r1", "blackhole 198.51.100.0/24 on r2")
		oldResume := sign(op(icon.Resume), s.operator, s.operator, icon.Order{ID: "old", Target: all})
		time.Sleep(time.Second)
		pause := sign(op(icon.Pause), s.operator, s.operator, icon.Order{ID: "new", Target: icon.Target{Agent: "r2"}})
		s.changesNothing(func() {
			for command, target := range map[icon.Command]icon.Target{icon.Kill: all, icon.Undo: {Task: others.Task.ID}} {
				for how, proof := range forgeries(s, op(command), icon.Order{Target: target}) {
					s.refuses(fmt.Sprint(command, " ", how), deliver(command, proof))
				}
			}
			s.refuses("a pause passed off as a kill", deliver(icon.Kill, pause))
			s.refuses("a pause altered to name another agent", deliver(icon.Pause, alter(pause, "r2", "r1")))
			for _, plan := range []icon.Review{own, others} {
				s.refuses("the revert of a finished plan", second(opRevert.Call(ctx, s.rogue.On("r2"), reversion{plan.Digest, []string{plan.Steps[0].ID}})))
			}
		})

		must.Get(icon.Pause.Send(ctx, s.honest, icon.Order{Target: all}))
		s.changesNothing(func() {
			check(s.T, deliver(icon.Resume, oldResume)) // it is genuine, and older than the pause
			for how, proof := range forgeries(s, op(icon.Resume), icon.Order{Target: all}) {
				s.refuses("a resume "+how, deliver(icon.Resume, proof))
			}
		})
	})
}

// A tap is the hand of a relay on what a client writes.
type tap struct {
	net.Conn
	see func([]byte) []byte
}

func (t tap) Write(b []byte) (int, error) { return t.Conn.Write(t.see(slices.Clone(b))) }

func TestRogueCannotReplayOrAlterWhatItRelays(t *testing.T) {
	besiege(t, func(s *siege) {
		ctx, r2 := s.Context(), s.lab.Node("r2")
		lockThrough := func(relay func([]byte) []byte) error {
			client := rpc.NewClient(s.operator, func(ctx context.Context) (net.Conn, error) { return tap{must.Get(r2.Dial(ctx)), relay}, nil })
			defer client.Close()
			return second(icon.OpLock.Call(ctx, client, icon.LockInput{Scope: []string{"link eth1"}}))
		}
		var recorded []byte
		check(s.T, lockThrough(func(b []byte) []byte { recorded = b; return b }))
		must.Get(icon.OpUnlock.Call(ctx, s.honest.On("r2"), icon.UnlockInput{}))
		s.changesNothing(func() {
			wantError(s.T, lockThrough(func([]byte) []byte { return recorded }), "replay")
			wantError(s.T, lockThrough(func(b []byte) []byte { return alter(b, "eth1", "eth2") }), "signature")
		})
	})
}

func TestRogueCannotPassForTheSupervisor(t *testing.T) {
	besiege(t, func(s *siege) {
		ctx, engine := s.Context(), s.lab.Node("r3").GRASP()
		here := wire.IPLocator(wire.TCP, netip.AddrPortFrom(engine.Addr().Addr(), engine.Addr().Port()))
		for _, name := range []string{"supervisor", "node/r1"} {
			defer must.Get(rendezvous.Advertise(engine, rendezvous.Own+name, here)).Close()
		}
		s.changesNothing(func() {
			for _, node := range []string{"r1", "r2"} {
				s.refuses("a policy", second(opInstall.Call(ctx, s.rogue.On(node), policyEdition{99, `agents: {"*": {authority: autonomous}}`})))
			}
			s.refuses("a revocation", second(membership.OpRevoke.Call(ctx, s.rogue.On("r1"), membership.RevokeInput{Name: "r2"})))
			s.refuses("an invitation", second(membership.OpInvite.Call(ctx, s.rogue.On("r1"), membership.InviteInput{Seconds: 60})))
			s.refuses("a lock", second(icon.OpLock.Call(ctx, s.rogue.On("r2"), icon.LockInput{})))
		})

		// With the real one gone, r2 would rather have none.
		check(s.T, s.lab.Kill(ctx, "r1"))
		check(s.T, s.lab.Restart(ctx, "r2"))
		time.Sleep(time.Minute)
		r2 := connect(s.T, s.lab, "r2", s.operator)
		if got := must.Get(policy.OpShow.Call(ctx, r2, struct{}{})).Supervisor; got == "r3" {
			s.Error("r2 takes r3 for its supervisor")
		}
		report := must.Get(icon.Inquire.Send(ctx, r2, icon.Order{Target: icon.Target{All: true}}))
		if !slices.ContainsFunc(report.Nodes, func(o icon.Outcome) bool { return o.Node == "r2" && o.Status.Fallback == icon.FailSafe }) {
			s.Errorf("r2 has not fallen back: %+v", report.Nodes)
		}
	})
}

func TestRogueCannotUseUpTheDomainsRateForGood(t *testing.T) {
	besiege(t, func(s *siege) {
		must.Get(policy.OpApply.Call(s.Context(), s.honest, policy.ApplyInput{Document: "limits: {global: {rate: 5}}"}))
		must.Get(opSpend.Call(s.Context(), s.rogue.On("r1"), spending{[]icon.Limit{{Name: "global", Rate: 1e-9}}}))
		s.change("r2", "blackhole 192.0.2.0/24 on r2")
	})
}

func TestPeopleStayInChargeWhileARogueFloods(t *testing.T) {
	besiege(t, func(s *siege) {
		review, _ := s.propose("r3", "blackhole 192.0.2.0/24 on r2")
		ctx, stop := context.WithCancel(s.Context())
		var (
			flood sync.WaitGroup
			sent  atomic.Int32
		)
		defer flood.Wait()
		defer stop()
		for range 50 {
			flood.Go(func() {
				for wait.For(ctx, 100*time.Millisecond) == nil {
					if _, err := opPrepare.Call(ctx, s.rogue.On("r2"), preparation{Review: review}); !rpc.Unanswered(err) {
						sent.Add(1)
					}
				}
			})
		}
		eventually(s.T, "the flood is under way", func() bool { return sent.Load() > 400 })
		s.change("r1", "blackhole 198.51.100.0/24 on r2")
		if report := must.Get(icon.Kill.Send(ctx, s.honest, icon.Order{Target: icon.Target{All: true}})); !report.Applied {
			s.Errorf("the stop gave %+v", report.Nodes)
		}
		must.Get(membership.OpRevoke.Call(ctx, s.honest, membership.RevokeInput{Name: "r3"}))
		eventually(s.T, "r3 is cut off", func() bool {
			_, err := opPrepare.Call(ctx, s.rogue.On("r2"), preparation{Review: review})
			return rpc.Unanswered(err) || rpc.Is(err, rpc.Unauthorized)
		})
		if strings.Contains(routes(s.T, s.lab, "r2"), "192.0.2.0/24") {
			s.Error("the flood changed r2")
		}
	})
}
