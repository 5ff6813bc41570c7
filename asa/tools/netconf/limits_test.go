package netconf

import (
	"bufio"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tendril/tendril/internal/framing"
)

// answering returns a session with a device that gives every request one reply, or none if that is empty.
func answering(t *testing.T, content string) *session {
	near, far := net.Pipe()
	t.Cleanup(func() { near.Close() })
	go func() {
		for requests := bufio.NewReader(far); content != ""; {
			if _, err := framing.Chunked.Read(requests, 1<<10); err != nil {
				return
			}
			_, _ = far.Write(framing.Chunked.Frame([]byte("<rpc-reply>" + content + "</rpc-reply>"))) // the next read fails too
		}
		_, _ = io.Copy(io.Discard, far) // until the session ends
	}()
	return &session{conn: near, in: bufio.NewReader(near), out: near, framing: framing.Chunked, capabilities: map[string]bool{
		capability + "candidate:1.0": true, capability + "confirmed-commit:1.1": true,
	}}
}

func TestADeviceHasOnlySoMuchRoomAndTime(t *testing.T) {
	for _, c := range []struct {
		reply, says string
		after       time.Duration
	}{
		{"<data>" + strings.Repeat("a", 16<<20) + "</data>", "over the limit of 16 MiB", 0},
		{"<data>" + strings.Repeat("<a/>", 1_000_000) + "</data>", "over 1000000 elements", 0},
		{"", "no answer within 20s", 20 * time.Second},
		{"<rpc-error><error-tag>lock-denied</error-tag></rpc-error>", "cannot lock running", 5 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			err := answering(t, c.reply).lock(t.Context())
			if took := time.Since(began).Truncate(time.Second); err == nil || !strings.Contains(err.Error(), c.says) || took != c.after {
				t.Errorf("got %v after %v, want %q after %v", err, took, c.says, c.after)
			}
		})
	}
}
