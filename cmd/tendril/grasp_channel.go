package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/grasp/wire"
	"github.com/tendril/tendril/internal/cborjson"
	"github.com/tendril/tendril/internal/show"
	"github.com/tendril/tendril/rendezvous"
	"github.com/tendril/tendril/rendezvous/local"
)

func addChannelFlags(cmd *cobra.Command, o *rendezvous.Objective) {
	cmd.Flags().BoolVar(&o.NoHandshake, "no-handshake", false, "leave out M_NEGOTIATE, as graspy's gsend and grecv do; both sides must agree")
	cmd.Flags().IntVar(&o.MaxItemSize, "max-item-size", rendezvous.DefaultMaxItemSize, "refuse an item of more than this many `bytes`")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if o.MaxItemSize < 1 {
			return usagef("--max-item-size must be at least 1")
		}
		return nil
	}
}

func (c *cli) listenCommand() *cobra.Command {
	var o rendezvous.Objective
	cmd := &cobra.Command{
		Use:   "listen NAME",
		Short: "Wait for a rendezvous channel",
		Long: `Wait for one rendezvous channel. Each line of standard input is sent as an item,
and each item that comes is printed as a line; both are JSON. With --echo, take any
number of channels and send each item back, until interrupted.`,
		Example: "  tendril listen example.org:chat\n  tendril listen example.org:echo --echo",
		Args:    cobra.ExactArgs(1),
	}
	addChannelFlags(cmd, &o)
	echo := cmd.Flags().Bool("echo", false, "send each item back")
	return c.withGRASP(cmd, func(ctx context.Context, agent *local.Client, name string) error {
		o.Name = name
		listener, err := agent.Listen(ctx, o)
		if err != nil {
			return err
		}
		defer listener.Close()
		fmt.Fprintf(c.err, "listening for %s\n", name)
		if *echo {
			return untilInterrupted(ctx, echoChannels(ctx, listener))
		}
		channel, err := listener.Accept(ctx)
		if err != nil {
			return untilInterrupted(ctx, err)
		}
		listener.Close()
		return c.converse(ctx, channel, o, atOnce)
	})
}

func echoChannels(ctx context.Context, listener *local.Listener) error {
	var channels sync.WaitGroup
	defer channels.Wait()
	for {
		channel, err := listener.Accept(ctx)
		if err != nil {
			return err
		}
		channels.Go(func() {
			defer channel.Close()
			var item grasp.Value
			for channel.Receive(ctx, &item) == nil && channel.Send(ctx, item) == nil {
				item = nil // an idle channel holds no memory
			}
		})
	}
}

func (c *cli) connectCommand() *cobra.Command {
	var o rendezvous.Objective
	var r requestFlags
	cmd := &cobra.Command{
		Use:   "connect NAME",
		Short: "Open a rendezvous channel",
		Long: `Open a rendezvous channel to an agent that listens for NAME. Each line of standard
input is sent as an item, and each item that comes is printed as a line; both are
JSON. The command ends when both sides have finished sending.`,
		Example: `  echo '{"say": "hi"}' | tendril connect example.org:echo`,
		Args:    cobra.ExactArgs(1),
	}
	r.add(cmd)
	addChannelFlags(cmd, &o)
	lockstep := cmd.Flags().Bool("lockstep", false, "wait for an item after each one sent; =false never waits, even for a peer that may be graspy")
	return c.withGRASP(cmd, func(ctx context.Context, agent *local.Client, name string) error {
		o.Name, o.LoopCount, o.DiscoveryTimeout = name, r.LoopCount, r.DiscoveryTimeout
		channel, err := agent.DialLocator(ctx, o, r.to)
		if err != nil {
			return err
		}
		pace := atOnce
		if *lockstep {
			pace = inLockstep
		} else if !cmd.Flags().Changed("lockstep") && mayBeGraspy(channel) {
			pace = gently
		}
		return c.converse(ctx, channel, o, pace)
	})
}

// A pace says when the next item is sent.
type pace int

const (
	atOnce     pace = iota
	gently          // after a reply, or a pause without one
	inLockstep      // only after a reply
)

func (p pace) await(ctx context.Context, heard <-chan struct{}) error {
	if p == gently {
		select {
		case <-heard:
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// mayBeGraspy goes by the port: graspy never listens on GRASP's own, and a
// Tendril node does unless it is taken.
func mayBeGraspy(channel *rendezvous.Channel) bool {
	at, ok := channel.RemoteAddr().(*net.TCPAddr)
	return ok && channel.Peer() == nil && at.Port != wire.Port
}

// converse joins a channel to standard input and output.
func (c *cli) converse(ctx context.Context, channel *rendezvous.Channel, o rendezvous.Objective, pace pace) error {
	lockstep := pace == inLockstep
	defer channel.Close()
	if peer := channel.Peer(); peer != nil && show.IsTerminal(c.err) {
		fmt.Fprintf(c.err, "connected to %s\n", show.Line(peer.Subject.CommonName))
	}
	heard := make(chan struct{}, 1)
	printNext := func() error {
		var item grasp.Value
		if err := channel.Receive(ctx, &item); err != nil {
			return err
		}
		select {
		case heard <- struct{}{}:
		default:
		}
		_, err := fmt.Fprintf(c.out, "%s\n", toJSON(item))
		return err
	}
	printAll := func() (err error) {
		for err == nil {
			err = printNext()
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	}
	afterEach, ended := printNext, make(chan error, 2)
	if !lockstep {
		afterEach = func() error { return pace.await(ctx, heard) }
		go func() { ended <- printAll() }()
	}
	go func() { // nothing can interrupt a read of standard input, so nobody waits for this
		ended <- c.sendLines(ctx, channel, o.MaxItemSize, afterEach)
		_ = channel.CloseWrite() // fails if the peer has gone, which is no loss now
		if lockstep {
			ended <- printAll()
		}
	}()
	select {
	case err := <-ended:
		var giveUp <-chan time.Time
		if err != nil { // replies to the lines before may be on their way
			giveUp = time.After(time.Second)
		}
		select {
		case other := <-ended:
			err = cmp.Or(err, other)
		case <-giveUp:
		case <-ctx.Done():
		}
		return untilInterrupted(ctx, err)
	case <-ctx.Done():
		return nil
	}
}

func (c *cli) sendLines(ctx context.Context, channel *rendezvous.Channel, maxItemSize int, afterEach func() error) error {
	lines := bufio.NewScanner(transform.NewReader(c.in, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, max(2*maxItemSize+1024, maxItemSize)) // bytes take two digits each
	number := 1
	for ; lines.Scan(); number++ {
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		item, err := cborjson.FromJSON(lines.Bytes())
		if err != nil {
			return fmt.Errorf("line %d of standard input is not JSON (text needs quotes): %w", number, err)
		}
		if err = channel.Send(ctx, grasp.Value(item)); err == nil {
			err = afterEach()
		}
		if err != nil {
			return fmt.Errorf("line %d of standard input: %w", number, err)
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("line %d of standard input: %w", number, err)
	}
	return nil
}
