// Package accept is the loop in which a server takes its connections.
package accept

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"syscall"
	"time"
)

// pause is how long a server waits for descriptors to come free.
const pause = 100 * time.Millisecond

// Each hands take every connection of l until ctx ends, and then returns nil.
// It closes l. A failure of the system, such as a lack of descriptors, is
// logged and waited out; any other is returned. A nil logger discards.
func Each(ctx context.Context, l net.Listener, logger *slog.Logger, take func(net.Conn)) error {
	defer l.Close()
	defer context.AfterFunc(ctx, func() { l.Close() })()
	for {
		conn, err := l.Accept()
		_, passing := errors.AsType[syscall.Errno](err)
		switch {
		case err == nil:
			take(conn)
		case ctx.Err() != nil:
			return nil
		case !passing:
			return err
		default:
			if logger != nil {
				logger.Warn("cannot accept a connection", "error", err)
			}
			time.Sleep(pause)
		}
	}
}

// Serve is [Each] with a goroutine for each connection, whose context ends with
// the loop. It returns once they all have.
func Serve(ctx context.Context, l net.Listener, logger *slog.Logger, serve func(context.Context, net.Conn)) error {
	var serving sync.WaitGroup
	defer serving.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return Each(ctx, l, logger, func(conn net.Conn) {
		serving.Go(func() { serve(ctx, conn) })
	})
}
