package byhand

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

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/grasp/wire"
	"github.com/tendril/tendril/internal/cborjson"
	"github.com/tendril/tendril/rendezvous"
	"github.com/tendril/tendril/rendezvous/local"
)

// Echo takes any number of channels and sends each item back, until ctx ends.
func Echo(ctx context.Context, listener *local.Listener) error {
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

// A Pace says when the next item is sent.
type Pace int

// The paces.
const (
	AtOnce     Pace = iota
	Gently          // after a reply, or a pause without one
	InLockstep      // only after a reply
)

func (p Pace) await(ctx context.Context, heard <-chan struct{}) error {
	if p == Gently {
		select {
		case <-heard:
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// MayBeGraspy goes by the port: graspy never listens on GRASP's own, and a
// Tendril node does unless it is taken.
func MayBeGraspy(channel *rendezvous.Channel) bool {
	at, ok := channel.RemoteAddr().(*net.TCPAddr)
	return ok && channel.Peer() == nil && at.Port != wire.Port
}

// A Conversation joins a channel to standard input and output, with a line of JSON for each item.
type Conversation struct {
	In          io.Reader
	Out         io.Writer
	MaxItemSize int
	Pace        Pace
}

// Run returns, and closes the channel, when both sides have finished sending or ctx ends.
func (c Conversation) Run(ctx context.Context, channel *rendezvous.Channel) error {
	defer channel.Close()
	lockstep := c.Pace == InLockstep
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
		_, err := fmt.Fprintf(c.Out, "%s\n", JSON(item))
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
		afterEach = func() error { return c.Pace.await(ctx, heard) }
		go func() { ended <- printAll() }()
	}
	go func() { // nothing can interrupt a read of standard input, so nobody waits for this
		ended <- c.sendLines(ctx, channel, afterEach)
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
		return err
	case <-ctx.Done():
		return nil
	}
}

func (c Conversation) sendLines(ctx context.Context, channel *rendezvous.Channel, afterEach func() error) error {
	lines := bufio.NewScanner(transform.NewReader(c.In, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, max(2*c.MaxItemSize+1024, c.MaxItemSize)) // bytes take two digits each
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
