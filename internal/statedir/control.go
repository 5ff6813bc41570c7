package statedir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"syscall"

	"github.com/tendril/tendril/internal/unixsocket"
)

const controlSocket = "control.sock"

// ErrNotRunning means that no daemon listens on the control socket.
var ErrNotRunning = errors.New("not running")

// ListenControl opens the control socket, replacing one that a crash left
// behind. Call [Dir.Lock] first.
func (d *Dir) ListenControl() (net.Listener, error) {
	if err := os.Remove(d.File(controlSocket)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return unixsocket.Listen(d.File(controlSocket), 0o600)
}

// DialControl connects to the daemon.
func (d *Dir) DialControl(ctx context.Context) (net.Conn, error) {
	conn, err := unixsocket.Dial(ctx, d.File(controlSocket))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
		return nil, fmt.Errorf("it is %w in %s: start it with `tendril run`", ErrNotRunning, d.path)
	}
	return conn, err
}
