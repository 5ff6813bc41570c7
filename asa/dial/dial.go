// Package dial carries a byte stream across the ACP to a port that a node
// exposes, so that SSH still reaches a router whose data plane is broken.
package dial

import (
	"context"
	"fmt"
	"io"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// Open opens a stream to an exposed port. It needs the role [pki.Dial].
const Open = rpc.Pipe[Input]("tendril-dial:open")

// Input names the port.
type Input struct {
	Port uint16 `json:"port"`
}

// eventOpened is logged for each stream.
const eventOpened eventlog.Kind = "port-dialled"

const maxStreams = 128

// Register exposes ports, each in one of these forms. The last two need no IP
// stack, so they work when even loopback is gone.
//
//	22                         that TCP port on this node's loopback
//	22=192.0.2.1:830           a TCP address
//	22=unix:/run/app.sock      a Unix socket
//	22=exec:/usr/sbin/sshd -i  a command, run for each stream as inetd would, with no shell
//
// Each stream is passed to audit, which cannot refuse it: a full disk is a reason to log in.
func Register(mux *rpc.Mux, node string, ports []string, audit func(eventlog.Event)) error {
	exposed := map[uint16]port{}
	for _, text := range ports {
		port, err := parsePort(text)
		if err != nil {
			return err
		}
		if _, twice := exposed[port.number]; twice {
			return fmt.Errorf("expose: port %d is listed twice", port.number)
		}
		exposed[port.number] = port
	}
	slots := make(chan struct{}, maxStreams)
	Open.Handle(mux, func(ctx context.Context, caller rpc.Caller, in Input) (io.ReadWriteCloser, error) {
		if err := caller.Require(pki.Dial); err != nil {
			return nil, err
		}
		port, ok := exposed[in.Port]
		if !ok {
			return nil, rpc.Errorf(rpc.Forbidden, "%s does not expose port %d: run that node with --expose %[2]d, or list the port under `expose` in its config", node, in.Port)
		}
		select {
		case slots <- struct{}{}:
		default:
			return nil, rpc.Errorf(rpc.Conflict, "%s already carries %d streams: close one first", node, maxStreams).WithCode(rpc.CodeBusy)
		}
		audit(eventlog.Event{Kind: eventOpened, Actor: caller.Name, Object: port.String()})
		far, err := port.open(ctx)
		if err != nil {
			<-slots
			return nil, rpc.Errorf(rpc.Conflict, "nothing answers behind port %d of %s: %w", in.Port, node, err)
		}
		// The context of a pipe ends with it.
		context.AfterFunc(ctx, func() { <-slots })
		return far, nil
	})
	return nil
}

// Copy joins a stream to in and out, and returns when the far end has finished.
// It does not wait for a read of in that is under way, which cannot be interrupted.
func Copy(ctx context.Context, stream *rpc.Stream, in io.Reader, out io.Writer) error {
	defer stream.Close()
	defer context.AfterFunc(ctx, func() { stream.Close() })()
	go func() {
		// A failure to write shows, with its reason, as a failure to read.
		_, _ = io.Copy(stream, in)
		_ = stream.CloseWrite()
	}()
	_, err := io.Copy(out, stream)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}
