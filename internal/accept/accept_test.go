package accept_test

import (
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/tendril/tendril/internal/accept"
)

// A scripted listener gives its errors in turn, and a connection for each nil.
type scripted struct {
	net.Listener
	errs   []error
	closed bool
}

func (l *scripted) Accept() (conn net.Conn, err error) {
	if err, l.errs = l.errs[0], l.errs[1:]; err == nil {
		conn, _ = net.Pipe()
	}
	return conn, err
}

func (l *scripted) Close() error {
	l.closed = true
	return nil
}

func TestALackOfDescriptorsIsWaitedOutAndAnotherFailureEndsEveryConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := &scripted{errs: []error{nil, &net.OpError{Err: syscall.EMFILE}, nil, io.ErrClosedPipe}}
		var served atomic.Int32
		err := accept.Serve(t.Context(), l, nil, func(ctx context.Context, _ net.Conn) {
			<-ctx.Done()
			served.Add(1)
		})
		if !errors.Is(err, io.ErrClosedPipe) || served.Load() != 2 || !l.closed {
			t.Errorf("got %v after %d connections; closed: %v", err, served.Load(), l.closed)
		}
	})
}
