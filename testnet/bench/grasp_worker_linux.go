package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/acp"
	"github.com/tendril/tendril/acp/plain"
	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/internal/statedir"
	"github.com/tendril/tendril/rendezvous"
	"github.com/tendril/tendril/rendezvous/local"
)

func init() { role("grasp", runGRASPWorker) }

// A graspJob is one thing for a worker of either implementation to do.
type graspJob struct {
	Do      string  `json:"do"`
	Seconds float64 `json:"seconds"`
	Clients int     `json:"clients"`
	Size    int     `json:"size"`
	Rate    float64 `json:"rate"`
	Fresh   bool    `json:"fresh"` // a new connection for each request, as with any other peer
}

// The objectives that graspy_peer.py serves too.
var (
	graspSync = grasp.Objective{Name: "example.org:sync", LoopCount: 4}
	graspNeg  = grasp.Objective{Name: "example.org:neg", LoopCount: 4}
	graspNews = grasp.Objective{Name: "example.org:news", LoopCount: 4}
	graspEcho = rendezvous.Objective{Name: "example.org:echo", LoopCount: 4}
)

// A graspWorker has an engine of its own, or else uses a daemon's.
type graspWorker struct {
	engine   *grasp.Engine
	daemon   *local.Client
	arrivals atomic.Int64
}

// runGRASPWorker takes "plain INTERFACE...", "acp STATE-DIR" or "socket PATH".
func runGRASPWorker(_ context.Context, args []string) error {
	ctx := context.Background() // the suite kills it
	var w graspWorker
	switch args[0] {
	case "plain":
		network, err := plain.Open(args[1:]...)
		if err != nil {
			return err
		}
		w.engine = grasp.New(network, grasp.Options{})
	case "acp":
		dir, err := statedir.Open(args[1])
		if err != nil {
			return err
		}
		keyring, err := dir.Keyring()
		if err != nil {
			return err
		}
		network, err := acp.New(acp.Config{Keyring: keyring, Interfaces: []string{"eth*"}})
		if err != nil {
			return err
		}
		go network.Run(ctx) //nolint:errcheck // the jobs would fail
		w.engine = grasp.New(network, grasp.Options{})
	default:
		w.daemon = local.NewClient(args[1])
	}
	if w.engine != nil {
		go w.engine.Run(ctx) //nolint:errcheck // the jobs would fail
	}
	fmt.Println("{}")
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var job graspJob
		if err := json.Unmarshal(lines.Bytes(), &job); err != nil {
			return err
		}
		figure, err := w.run(ctx, job)
		if err != nil {
			return err
		}
		fmt.Printf("{\"figure\":%g}\n", figure)
	}
	return nil
}

func (w *graspWorker) run(ctx context.Context, job graspJob) (float64, error) {
	repeat := func(op func() error) (float64, error) {
		// The first call discovers, and may have to wait for the network to form.
		for start := time.Now(); op() != nil && time.Since(start) < 10*time.Second; {
			time.Sleep(50 * time.Millisecond)
		}
		return rate(max(job.Clients, 1), time.Duration(job.Seconds*float64(time.Second)), op)
	}
	switch job.Do {
	case "serve":
		return 0, w.serve(ctx)
	case "sync":
		return repeat(func() error { return w.synchronize(ctx, job.Fresh) })
	case "negotiate":
		return repeat(func() error { return w.negotiate(ctx) })
	case "setup":
		return repeat(func() error {
			channel, err := w.dial(ctx)
			if err != nil {
				return err
			}
			return channel.Close()
		})
	case "echo":
		channel, err := w.dial(ctx)
		if err != nil {
			return 0, err
		}
		defer channel.Close()
		payload := make([]byte, job.Size)
		return repeat(func() error { return echoOnce(ctx, channel, payload) })
	case "first":
		start := time.Now()
		for _, err := range w.engine.Discover(ctx, graspSync) {
			return float64(time.Since(start)) / float64(time.Millisecond), err
		}
		return 0, grasp.ErrNotFound
	case "flood":
		return w.flood(job)
	case "watch":
		go func() {
			for _, err := range w.engine.Watch(ctx, graspNews.Name) {
				if err == nil {
					w.arrivals.Add(1)
				}
			}
		}()
	}
	return float64(w.arrivals.Load()), nil
}

func (w *graspWorker) synchronize(ctx context.Context, fresh bool) (err error) {
	var value grasp.Value
	if w.daemon != nil {
		value, err = w.daemon.Synchronize(ctx, graspSync, grasp.Locator{})
	} else {
		o := graspSync
		o.OwnStream = fresh
		value, err = w.engine.Synchronize(ctx, o, grasp.Locator{})
	}
	var text string
	if err == nil && (value.Decode(&text) != nil || text != "hello") {
		err = fmt.Errorf("synchronization gave %v", value)
	}
	return err
}

func (w *graspWorker) negotiate(ctx context.Context) (err error) {
	var n interface{ Agreed() bool }
	if w.daemon != nil {
		n, err = w.daemon.Negotiate(ctx, graspNeg, grasp.Locator{}, 50)
	} else {
		n, err = w.engine.Negotiate(ctx, graspNeg, grasp.Locator{}, 50)
	}
	if err == nil && !n.Agreed() {
		err = errors.New("a request for 50 was not accepted at once")
	}
	return err
}

func (w *graspWorker) dial(ctx context.Context) (*rendezvous.Channel, error) {
	if w.daemon != nil {
		return w.daemon.Dial(ctx, graspEcho)
	}
	return rendezvous.Dial(ctx, w.engine, graspEcho)
}

func echoOnce(ctx context.Context, channel *rendezvous.Channel, payload []byte) error {
	if err := channel.Send(ctx, payload); err != nil {
		return err
	}
	var reply []byte
	if err := channel.Receive(ctx, &reply); err != nil {
		return err
	}
	if !bytes.Equal(reply, payload) {
		return errors.New("the echo differs")
	}
	return nil
}

// flood returns how many seconds it took to send them all.
func (w *graspWorker) flood(job graspJob) (float64, error) {
	start := time.Now()
	for n := range int(job.Rate * job.Seconds) {
		time.Sleep(time.Until(start.Add(time.Duration(float64(n) / job.Rate * float64(time.Second)))))
		if err := w.engine.Flood(time.Minute, grasp.Announcement{Objective: graspNews, Value: 0}); err != nil {
			return 0, err
		}
	}
	return time.Since(start).Seconds(), nil
}

// serve answers as `graspy_peer.py serve` does.
func (w *graspWorker) serve(ctx context.Context) error {
	if w.daemon != nil {
		return w.serveThroughDaemon(ctx)
	}
	_, syncErr := w.engine.Register(grasp.Service{Objective: graspSync, Synchronize: grasp.Constant("hello")})
	_, negErr := w.engine.Register(grasp.Service{Objective: graspNeg, Negotiate: func(_ context.Context, n *grasp.Negotiation) {
		if affordable(n.Value()) {
			_ = n.Accept() // the client sees a failure
		}
	}})
	listener, err := rendezvous.Listen(w.engine, graspEcho)
	if err == nil {
		go echoAll(ctx, listener.Accept)
	}
	return errors.Join(syncErr, negErr, err)
}

func (w *graspWorker) serveThroughDaemon(ctx context.Context) error {
	_, syncErr := w.daemon.Serve(ctx, local.Service{Objective: graspSync, Value: "hello"})
	requests, negErr := w.daemon.Serve(ctx, local.Service{Objective: graspNeg, Negotiate: true})
	listener, err := w.daemon.Listen(ctx, graspEcho)
	if err = errors.Join(syncErr, negErr, err); err != nil {
		return err
	}
	go echoAll(ctx, listener.Accept)
	go func() {
		for n, err := requests.Accept(ctx); err == nil; n, err = requests.Accept(ctx) {
			if affordable(n.Value()) {
				_ = n.Accept(ctx) // the client sees a failure
			}
			n.Close()
		}
	}()
	return nil
}

func affordable(v grasp.Value) bool {
	var asked int
	return v.Decode(&asked) == nil && asked <= 100
}

// echoAll decodes each item and encodes it again, as graspy does.
func echoAll(ctx context.Context, accept func(context.Context) (*rendezvous.Channel, error)) {
	for channel, err := accept(ctx); err == nil; channel, err = accept(ctx) {
		go func() {
			defer channel.Close()
			for {
				var item any
				if channel.Receive(ctx, &item) != nil || channel.Send(ctx, item) != nil {
					return
				}
			}
		}()
	}
}
