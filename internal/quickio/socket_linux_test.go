package quickio_test

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/quickio"
	"github.com/tendril/tendril/internal/socketpair"
)

func pair(t *testing.T) (near, far net.Conn) {
	a, b, err := socketpair.New()
	must.Do(err)
	t.Cleanup(func() { a.Close(); b.Close() })
	return quickio.Unix(a), quickio.Unix(b)
}

func TestEveryByteCrossesAndThenTheEnd(t *testing.T) {
	near, far := pair(t)
	sent := bytes.Repeat([]byte("0123456"), 1<<20)
	go func() {
		defer near.Close()
		must.Get(near.Write(sent))
	}()
	if got, err := io.ReadAll(far); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
}

func TestFailuresAreThoseOfANetConn(t *testing.T) {
	near, far := pair(t)
	want := func(what string, want error) func(int, error) {
		return func(_ int, err error) {
			if !errors.Is(err, want) {
				t.Errorf("%s gave %v, want %v", what, err, want)
			}
		}
	}
	buf := make([]byte, 8<<20)
	must.Do(near.SetDeadline(time.Now().Add(10 * time.Millisecond)))
	want("a write that is not read", os.ErrDeadlineExceeded)(near.Write(buf))
	want("a late read", os.ErrDeadlineExceeded)(near.Read(buf))
	must.Do(near.SetDeadline(time.Time{}))
	far.Close()
	want("an empty write to a peer that has gone", syscall.EPIPE)(near.Write(nil))
	near.Close()
	want("a read after Close", net.ErrClosed)(near.Read(buf))
}

func TestAMessageAllocatesNothing(t *testing.T) {
	near, far := pair(t)
	buf := make([]byte, 100)
	if n := testing.AllocsPerRun(100, func() {
		must.Get(near.Write(buf))
		must.Get(far.Read(buf))
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
