package demo

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/internal/show"
	"github.com/tendril/tendril/rendezvous/rpc"
	"github.com/tendril/tendril/testnet"
)

// The agents are told nothing but the intent.
const (
	shape  = "line:5"
	near   = "r1"
	faulty = "r3"
	far    = "10.0.0.5"
	fault  = "ip route del " + far + "/32"
	intent = "fix connectivity from " + near + " to " + far
)

type story struct {
	Options
	colour show.Palette
	lab    *testnet.Lab

	operator  *rpc.Client
	agent     *a2u.Client
	task      a2u.Task
	shown     string // the digest of the plan that the operator has seen
	reachable *bool
}

func (s *story) tell(ctx context.Context) (err error) {
	if s.operator, err = s.lab.Client(near); err != nil {
		return err
	}
	defer s.operator.Close()
	s.agent = a2u.NewClient(s.operator)
	if err := s.play(ctx, scene{"lab", s.introduce}, scene{"break", s.breakRoute}, scene{"ask", s.ask}, scene{"propose", s.propose}); err != nil {
		return err
	}
	switch {
	case s.Console != nil && !s.Yes:
		s.say("The plan waits for you in the console, where you can also undo it, ask for more and stop everything.")
		return s.Console(ctx, s.operator)
	case !s.approved(ctx):
		return s.play(ctx, scene{"reject", s.reject})
	case s.Console == nil:
		return s.play(ctx, scene{"approve", s.approve}, scene{"undo", s.undo})
	}
	if err := s.play(ctx, scene{"approve", s.approve}); err != nil {
		return err
	}
	s.say("In the console you can read what was done, undo it, ask for more and stop everything.")
	return s.Console(ctx, s.operator)
}

type scene struct {
	name string
	run  func(context.Context) error
}

func (s *story) play(ctx context.Context, scenes ...scene) error {
	for _, scene := range scenes {
		err := scene.run(ctx)
		if err == nil && s.Record != nil {
			err = s.Record(Scene{scene.name, s.reachable, s.task})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *story) introduce(ctx context.Context) error {
	state, err := s.lab.State(ctx)
	if err != nil {
		return err
	}
	var names []string
	for _, n := range state.Nodes {
		names = append(names, n.Name)
	}
	kind := "Linux"
	if s.InMemory {
		kind = "simulated"
	}
	fmt.Fprintf(s.Out, "Five %s routers have found each other and formed a secure control plane.\n", kind)
	fmt.Fprintf(s.Out, "  %s %s\n", strings.Join(names, " ─── "), s.colour.Dim("("+far+")"))
	return nil
}

func (s *story) breakRoute(ctx context.Context) error {
	s.say("A route is lost.")
	s.typed(faulty, fault)
	if err := s.lab.Configure(ctx, faulty, fault); err != nil {
		return err
	}
	return s.ping(ctx, false)
}

func (s *story) ask(ctx context.Context) error {
	s.say("You ask %s's agent, which finds the others and asks them.", near)
	s.typed(near, fmt.Sprintf("tendril ask %q", intent))
	out, err := s.agent.Submit(ctx, a2u.SubmitInput{Intent: a2u.Words(intent)})
	if err != nil {
		return err
	}
	s.task = out.Task
	if err := s.settle(ctx, a2u.AwaitingConfirmation); err != nil {
		return err
	}
	for line := range strings.Lines(s.task.Result.Summary) {
		if evidence, ok := strings.CutPrefix(strings.TrimSpace(line), "- "); ok {
			s.wrapped("  · ", evidence, s.colour.Dim)
		} else {
			s.wrapped("  ", line, s.colour.Yellow)
		}
	}
	return nil
}

func (s *story) propose(ctx context.Context) error {
	confirmation, err := s.agent.Confirmation(ctx, s.task.ConfirmationID)
	if err != nil {
		return err
	}
	review, err := icon.ReviewIn(confirmation)
	if err != nil {
		return err
	}
	s.shown = confirmation.PlanDigest
	s.say("It proposes a change, of %s risk. Nothing happens until you approve.", review.Risk())
	for _, step := range review.Steps {
		s.diff(step.Node, step.Changes)
	}
	return nil
}

// settle waits until the task ends or needs a person, which must be in state want.
func (s *story) settle(ctx context.Context, want a2u.TaskState) (err error) {
	if s.task, err = s.agent.Wait(ctx, s.task.ID); err != nil {
		return err
	}
	if s.task.State != want {
		return fmt.Errorf("the task is %s, not %s: %s", s.task.State, want, s.task.Result.Summary)
	}
	return nil
}

// approved asks the operator. Anything but a yes is a no.
func (s *story) approved(ctx context.Context) bool {
	fmt.Fprintf(s.Out, "  %s ", s.colour.Bold("Approve? [y/N]"))
	if s.Yes {
		fmt.Fprintln(s.Out, "y")
		return true
	}
	typed := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(s.In).ReadString('\n') // none is a no
		typed <- line
	}()
	var giveUp <-chan time.Time
	if !show.IsTerminal(s.In) {
		giveUp = time.After(2 * time.Second) // a pipe may stay open with nobody behind it
	}
	var line string
	select {
	case line = <-typed:
	case <-giveUp:
	case <-ctx.Done():
		return false
	}
	if echoed := show.IsTerminal(s.In) && strings.HasSuffix(line, "\n"); !echoed {
		fmt.Fprintln(s.Out, cmp.Or(show.Line(line), "(no answer)"))
	}
	answer := strings.ToLower(strings.TrimSpace(line))
	return answer == "y" || answer == "yes"
}

func (s *story) resolve(ctx context.Context, action a2u.Action, narration string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s.say("%s", narration)
	s.typed(near, fmt.Sprintf("tendril %s %s", action, s.task.ID))
	_, err := s.agent.Resolve(ctx, a2u.ResolveInput{ConfirmationID: s.task.ConfirmationID, Action: action, PlanDigest: s.shown})
	return err
}

func (s *story) reject(ctx context.Context) error {
	if err := s.resolve(ctx, a2u.Reject, "Without a yes, the network stays as it is."); err != nil {
		return err
	}
	if err := s.settle(ctx, a2u.Aborted); err != nil {
		return err
	}
	if err := s.ping(ctx, false); err != nil {
		return err
	}
	s.say("To see the repair and its undo: %s", s.colour.Bold("tendril demo --yes"))
	return nil
}

func (s *story) approve(ctx context.Context) error {
	if err := s.resolve(ctx, a2u.Approve, "The gate on the faulty router notes how to undo it, applies it and checks it."); err != nil {
		return err
	}
	if err := s.settle(ctx, a2u.Completed); err != nil {
		return err
	}
	return s.ping(ctx, true)
}

func (s *story) undo(ctx context.Context) error {
	s.say("What an agent has done, you can undo.")
	s.typed(near, "tendril undo --task "+s.task.ID)
	report, err := icon.Undo.Send(ctx, s.operator, icon.Order{Target: icon.Target{Task: s.task.ID}})
	if err != nil {
		return err
	}
	for _, node := range report.Nodes {
		for _, reversal := range node.Reversals {
			s.diff(node.Node, reversal.Undone)
		}
	}
	return s.ping(ctx, false)
}

// ping shows a real probe, and fails if it does not bear the story out.
func (s *story) ping(ctx context.Context, works bool) error {
	result, err := s.lab.Ping(ctx, near, netip.MustParseAddr(far))
	if err != nil {
		return err
	}
	s.reachable = new(result.Received > 0)
	mark := s.colour.Red("✗ no answer")
	if result.Received > 0 {
		mark = s.colour.Green("✓ answered in " + time.Duration(result.RTTs[0]).Round(time.Microsecond).String())
	}
	s.typed(near, "ping "+far+"  "+mark)
	if (result.Received > 0) != works {
		return fmt.Errorf("the ping does not bear the story out: %s", result)
	}
	return nil
}
