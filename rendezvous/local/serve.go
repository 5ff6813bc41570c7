package local

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/grasp/wire"
	"github.com/tendril/tendril/rendezvous"
)

// incoming is a peer's request that waits for the agent to take it.
type incoming struct {
	on          network
	negotiation *grasp.Negotiation
	channel     *rendezvous.Objective // if it is for a channel
	finished    chan struct{}         // closed when the taker is done with negotiation
}

// serve keeps a service registered for as long as the connection lasts.
func (a *agent) serve(nets networks, r *request) error {
	service, err := r.service()
	if err != nil {
		return err
	}
	var value atomic.Pointer[grasp.Value]
	if r.Value != nil {
		value.Store(&r.Value)
		service.Synchronize = func(context.Context, grasp.Request) (any, error) { return *value.Load(), nil }
	}
	announced := make(chan struct{}) // no request is sent before "serving"
	for _, n := range nets {
		if r.Negotiate || r.Channel {
			service.Negotiate = func(ctx context.Context, negotiation *grasp.Negotiation) {
				select {
				case <-announced:
					a.announce(ctx, r, &incoming{on: n, negotiation: negotiation, finished: make(chan struct{})})
				case <-ctx.Done():
				}
			}
		}
		registration, err := n.Register(service)
		if err != nil {
			return err
		}
		defer registration.Close()
	}
	err = a.send(event{Event: "serving"})
	close(announced)
	for err == nil {
		var set request
		if set, err = a.receive(); err == nil {
			err = r.checkSet(&set)
		}
		if err == nil {
			value.Store(&set.Value)
			err = a.done()
		} else if !errors.Is(err, errHangUp) {
			err = a.send(eventFor(err))
		}
	}
	return err
}

func (r *request) service() (grasp.Service, error) {
	s := grasp.Service{Objective: r.objective(), TTL: r.TTL.duration(), LinkLocal: r.LinkLocal, Overlap: r.Overlap}
	if r.Negotiate && r.Channel {
		return s, badRequest(`an objective is for "negotiate" or for "channel", not both`)
	}
	for _, text := range r.Locators {
		l, err := wire.ParseLocator(text)
		if err != nil {
			return s, badRequest("%w", err)
		}
		s.Locators = append(s.Locators, l)
	}
	return s, r.checkValue(r.Value)
}

func (r *request) checkSet(set *request) error {
	if set.Op != "set" || set.Value == nil || r.Value == nil {
		return badRequest(`a serving connection takes only "set" with a "value", and only if "serve" had one`)
	}
	return r.checkValue(set.Value)
}

// checkValue refuses now a value that could never be sent.
func (r *request) checkValue(v grasp.Value) error {
	longest := wire.Message{Type: wire.Synch, Session: 1 << 31, Objective: wire.Objective{Name: r.Name, LoopCount: grasp.MaxLoopCount, Value: v}}
	if size, limit := len(longest.Append(nil)), max(int(r.MaxSize), wire.DefaultMaxSize); size > limit {
		return fmt.Errorf("%w: this value makes one of %d bytes and the objective allows %d; a channel has no such limit", grasp.ErrTooLarge, size, limit)
	}
	return nil
}

// announce tells the agent of a request, and waits until a connection of the
// agent has taken it and is done with it.
func (a *agent) announce(ctx context.Context, r *request, in *incoming) {
	if r.Channel {
		in.channel = new(r.channel())
	}
	id := rand.Text() // no other agent can guess it
	a.server.waiting.Store(id, in)
	ctx, cancel := context.WithTimeout(ctx, wire.DefaultTimeout)
	defer cancel()
	if a.channel.Send(ctx, &event{Event: "request", Network: in.on.name, ID: id}) == nil {
		select {
		case <-in.finished:
		case <-ctx.Done():
		}
	}
	if _, untaken := a.server.waiting.LoadAndDelete(id); !untaken {
		<-in.finished
	}
}

func (a *agent) take(ctx context.Context, id string) error {
	waiting, ok := a.server.waiting.LoadAndDelete(id)
	if !ok {
		return fmt.Errorf("%w: no request is waiting with that id; one waits for %v", grasp.ErrEnded, wire.DefaultTimeout)
	}
	in := waiting.(*incoming)
	if in.channel == nil {
		defer close(in.finished)
		return a.conduct(ctx, in.on, in.negotiation)
	}
	far, err := in.channel.Answer(ctx, in.negotiation)
	close(in.finished)
	if err != nil {
		return fmt.Errorf("%w: %s", grasp.ErrEnded, err.Error())
	}
	return a.join(ctx, in.on, far)
}
