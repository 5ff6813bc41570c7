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

	operator *rpc.Client
	agent    *a2u.Client
	task     a2u.Task
	steps    *show.Story
}

func (s *story) tell(ctx context.Context) (err error) {
	if s.operator, err = s.lab.Client(near); err != nil {
		return err
	}
	defer s.operator.Close()
	s.agent, s.steps = a2u.NewClient(s.operator), show.NewStory(s.Out)
	if err := play(ctx, s.introduce, s.breakRoute, s.ask); err != nil {
		return err
	}
	if !s.approved(ctx) {
		return play(ctx, s.reject)
	}
	return play(ctx, s.approve, s.undo)
}

func play(ctx context.Context, scenes ...func(context.Context) error) error {
	for _, scene := range scenes {
		if err := scene(ctx); err != nil {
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
	if err := s.follow(ctx, a2u.AwaitingConfirmation); err != nil {
		return err
	}
	confirmation, err := s.agent.Confirmation(ctx, s.task.ConfirmationID)
	if err != nil {
		return err
	}
	return s.steps.Confirmation(confirmation)
}

// follow tells the task's steps until it settles, which must be in state want.
func (s *story) follow(ctx context.Context, want a2u.TaskState) (err error) {
	if s.task, err = s.agent.Wait(ctx, s.task.ID); err != nil {
		return err
	}
	s.steps.Steps(s.task)
	if s.task.State != want {
		return fmt.Errorf("the task is %s, not %s: %s", s.task.State, want, s.task.Result.Summary)
	}
	return nil
}

// approved asks the operator. Anything but a yes is a no.
func (s *story) approved(ctx context.Context) bool {
	fmt.Fprintf(s.Out, "\nNothing changes until you approve. %s ", s.colour.Bold("Approve? [y/N]"))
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

func (s *story) resolve(ctx context.Context, action a2u.Action) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s.typed(near, fmt.Sprintf("tendril %s %s", action, s.task.ID))
	_, err := s.agent.Resolve(ctx, a2u.ResolveInput{ConfirmationID: s.task.ConfirmationID, Action: action})
	return err
}

func (s *story) reject(ctx context.Context) error {
	if err := s.resolve(ctx, a2u.Reject); err != nil {
		return err
	}
	if err := s.ping(ctx, false); err != nil {
		return err
	}
	s.say("Nothing was changed. To see the repair and its undo: %s", s.colour.Bold("tendril demo --yes"))
	return nil
}

func (s *story) approve(ctx context.Context) error {
	if err := s.resolve(ctx, a2u.Approve); err != nil {
		return err
	}
	if err := s.follow(ctx, a2u.Completed); err != nil {
		return err
	}
	return s.ping(ctx, true)
}

func (s *story) undo(ctx context.Context) error {
	s.say("What an agent has done, you can undo.")
	s.typed(near, "tendril undo --task "+s.task.ID)
	order := icon.Order{Target: icon.Target{Task: s.task.ID}}
	report, err := icon.Undo.Send(ctx, s.operator, order)
	if err != nil {
		return err
	}
	show.Report(s.Out, order, report)
	return s.ping(ctx, false)
}

// ping shows a real probe, and fails if it does not bear the story out.
func (s *story) ping(ctx context.Context, works bool) error {
	result, err := s.lab.Ping(ctx, near, netip.MustParseAddr(far))
	if err != nil {
		return err
	}
	mark := s.colour.Red("✗")
	if result.Received > 0 {
		mark = s.colour.Green("✓")
	}
	s.typed(near, "ping "+far+"  "+mark+" "+show.Line(result.String()))
	if (result.Received > 0) != works {
		return fmt.Errorf("the ping does not bear the story out: %s", result)
	}
	return nil
}

func (s *story) say(format string, args ...any) { fmt.Fprintf(s.Out, "\n"+format+"\n", args...) }

// typed shows the command that a person would type for what happens next.
func (s *story) typed(node, command string) {
	fmt.Fprintf(s.Out, "  %s %s\n", s.colour.Dim(node+"$"), command)
}
