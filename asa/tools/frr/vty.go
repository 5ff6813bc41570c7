package frr

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/tendril/tendril/internal/unixsocket"
)

// A Daemon is one of FRR's programs.
type Daemon string

// The daemons that the tool talks to.
const (
	Zebra   Daemon = "zebra"
	Staticd Daemon = "staticd"
	Bgpd    Daemon = "bgpd"
	Ospfd   Daemon = "ospfd"
	Ospf6d  Daemon = "ospf6d"
)

var daemons = []Daemon{Bgpd, Ospfd, Ospf6d, Staticd, Zebra}

const (
	// maxOutput bounds all that one conversation with a daemon may bring.
	maxOutput  = 32 << 20
	vtyTimeout = 4 * time.Second
)

// errAbsent is the error for a daemon that is not running.
var errAbsent = errors.New("is not running")

// talk gives a daemon commands in turn, as vtysh does, and returns what the
// last one printed. It stops at the first that the daemon refuses.
func (t *Tool) talk(ctx context.Context, d Daemon, commands ...string) (output []byte, err error) {
	conn, err := unixsocket.Dial(ctx, filepath.Join(t.dir, string(d)+".vty"))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
		return nil, fmt.Errorf("%s %w", d, errAbsent)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w; the node's user must be in FRR's group frrvty", d, err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	limited := &io.LimitedReader{R: conn, N: maxOutput}
	replies := bufio.NewReader(limited)
	for _, command := range append([]string{"enable"}, commands...) {
		var status byte
		if output, status, err = exchange(conn, replies, command); err != nil && limited.N == 0 {
			return nil, fmt.Errorf("%s prints more than the limit of %d MiB", d, maxOutput>>20)
		} else if err != nil {
			return nil, fmt.Errorf("%s does not answer: %w", d, err)
		}
		if status != 0 {
			reason, _, _ := strings.Cut(strings.Trim(string(output), "% \n"), "\n")
			if hide(command) != command {
				reason = "it gave a reason that may repeat the secret"
			}
			return nil, fmt.Errorf("%s refuses %q: %s", d, hide(command), reason)
		}
	}
	return output, nil
}

// exchange sends a command, which ends with a NUL. The reply ends with three, and a status.
func exchange(conn net.Conn, replies *bufio.Reader, command string) (output []byte, status byte, err error) {
	if err := conn.SetDeadline(time.Now().Add(vtyTimeout)); err != nil {
		return nil, 0, err
	}
	if _, err := io.WriteString(conn, command+"\x00"); err != nil {
		return nil, 0, err
	}
	if output, err = replies.ReadBytes(0); err != nil {
		return nil, 0, err
	}
	var end [3]byte
	_, err = io.ReadFull(replies, end[:])
	return bytes.TrimSuffix(output, []byte{0}), end[2], err
}
