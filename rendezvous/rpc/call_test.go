package rpc_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"net"
	"net/netip"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/rpctest"
	"github.com/tendril/tendril/rendezvous/rpc"
)

type sample struct {
	When   time.Time      `json:"when"`
	Prefix netip.Prefix   `json:"prefix,omitzero"`
	Count  uint64         `json:"count,string"`
	Data   jsontext.Value `json:"data,omitzero"`
	Blob   []byte         `json:"blob,omitempty"`
}

const (
	echo  = rpc.Op[sample, sample]("test:echo")
	hang  = rpc.Op[none, none]("test:hang")
	count = rpc.Feed[int, int]("test:count")
	cat   = rpc.Pipe[none]("test:cat")
)

func handleEcho(m *rpc.Mux) {
	echo.Handle(m, func(_ context.Context, _ rpc.Caller, in sample) (sample, error) { return in, nil })
}

// handleHang returns the number of calls that are hanging.
func handleHang(m *rpc.Mux) *atomic.Int64 {
	var hanging atomic.Int64
	hang.Handle(m, func(ctx context.Context, _ rpc.Caller, _ none) (none, error) {
		hanging.Add(1)
		defer hanging.Add(-1)
		<-ctx.Done()
		return none{}, ctx.Err()
	})
	return &hanging
}

// handleCount counts to the input, and for ever, once a second, from a negative one.
func handleCount(m *rpc.Mux) {
	count.Handle(m, func(ctx context.Context, c rpc.Caller, to int) (iter.Seq2[int, error], error) {
		return func(yield func(int, error) bool) {
			for i := 0; i != to && yield(i, nil); i++ {
				if to < 0 {
					select {
					case <-time.After(time.Second):
					case <-ctx.Done():
						return
					}
				}
			}
		}, c.RequireRead()
	})
}

type loopback struct {
	*io.PipeReader
	*io.PipeWriter
}

func (l loopback) CloseWrite() error { return l.PipeWriter.Close() }
func (l loopback) Close() error      { return l.PipeReader.Close() }

func handleCat(m *rpc.Mux) {
	cat.Handle(m, func(context.Context, rpc.Caller, none) (io.ReadWriteCloser, error) {
		r, w := io.Pipe()
		return loopback{r, w}, nil
	})
}

func TestValuesCrossUnchanged(t *testing.T) {
	inDomain(t, three, func(t *testing.T, d *rpctest.Domain) {
		handleEcho(d.Nodes[2].Mux)
		client := d.Client(d.Nodes[0], pki.Operator()).On("r3")
		for _, in := range []sample{
			{},
			{When: time.Unix(1e9, 123456789).UTC(), Prefix: netip.MustParsePrefix("10.0.0.0/8"), Count: 1<<64 - 1, Data: jsontext.Value(`{"a":1}`)},
			{Blob: bytes.Repeat([]byte{7}, rpc.MaxMessage-2000)},
		} {
			if out, err := echo.Call(t.Context(), client, in); err != nil || !reflect.DeepEqual(in, out) {
				t.Errorf("%.200s came back as %.200s, %v", fmt.Sprint(in.When, in.Prefix), fmt.Sprint(out.When, out.Prefix), err)
			}
		}
		_, err := echo.Call(t.Context(), client, sample{Blob: make([]byte, rpc.MaxMessage)})
		wantError(t, err, rpc.InvalidRequest, "the limit is")
	})
}

func TestErrorsCross(t *testing.T) {
	inDomain(t, one, func(t *testing.T, d *rpctest.Domain) {
		const fail = rpc.Op[string, []byte]("test:fail")
		fail.Handle(d.Nodes[0].Mux, func(_ context.Context, _ rpc.Caller, how string) ([]byte, error) {
			switch how {
			case "typed":
				return nil, fmt.Errorf("step 2: %w", rpc.Errorf(rpc.Conflict, "locked").WithCode("lock").WithTarget("eth1"))
			case "panic":
				panic("oops")
			case "long":
				return make([]byte, rpc.MaxMessage+1), nil
			}
			return nil, errors.New("plain")
		})
		handleEcho(d.Nodes[0].Mux)
		client := d.Client(d.Nodes[0], pki.Operator())
		for how, want := range map[string]rpc.Error{
			"typed": {Type: rpc.Conflict, Code: "lock", Target: "eth1", Message: "step 2: locked"},
			"plain": {Type: rpc.InternalError, Message: "plain"},
			"panic": {Type: rpc.InternalError, Message: "see that node's log"},
			"long":  {Type: rpc.UnprocessableContent, Message: "ask for less"},
		} {
			_, err := fail.Call(t.Context(), client, how)
			wantError(t, err, want.Type, want.Message)
			if got := rpc.AsError(err); got.Code != want.Code || got.Target != want.Target || rpc.Unanswered(err) {
				t.Errorf("%s: %#v", how, got)
			}
		}
		_, err := hang.Call(t.Context(), client, none{})
		wantError(t, err, rpc.NotFound, "no operation")
		_, err = rpc.Op[map[string]int, sample](echo).Call(t.Context(), client, map[string]int{"Count": 1})
		wantError(t, err, rpc.InvalidRequest, "unknown field")
	})
}

func TestInvokeJSON(t *testing.T) {
	mux := rpc.NewMux()
	handleEcho(mux)
	handleCount(mux)
	const input = `{"when":"2027-01-02T03:04:05Z","count":"7"}`
	if out, err := mux.InvokeJSON(t.Context(), rpc.Caller{}, string(echo), jsontext.Value(input)); err != nil || string(out) != input {
		t.Errorf("got %s, %v", out, err)
	}
	for input, want := range map[string]string{`{"cuont":"1"}`: "unknown", `{"count":"1","count":"2"}`: "duplicate"} {
		_, err := mux.InvokeJSON(t.Context(), rpc.Caller{}, string(echo), jsontext.Value(input))
		wantError(t, err, rpc.InvalidRequest, want)
	}
	_, err := mux.InvokeJSON(t.Context(), rpc.Caller{}, string(count), nil)
	wantError(t, err, rpc.InvalidRequest, "stream")
}

func TestCancellingEndsTheHandler(t *testing.T) {
	inDomain(t, three, func(t *testing.T, d *rpctest.Domain) {
		hanging := handleHang(d.Nodes[2].Mux)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err := hang.Call(ctx, d.Client(d.Nodes[0], pki.Operator()).On("r3"), none{})
		if !errors.Is(err, context.DeadlineExceeded) || rpc.AsError(err).Code != rpc.CodeInterrupted {
			t.Errorf("got %#v", err)
		}
		synctest.Wait()
		if hanging.Load() != 0 {
			t.Error("the handler still runs")
		}
	})
}

func TestFeed(t *testing.T) {
	inDomain(t, three, func(t *testing.T, d *rpctest.Domain) {
		handleCount(d.Nodes[2].Mux)
		client := d.Client(d.Nodes[0], pki.Operator()).On("r3")
		const hour = 3600 // longer than any idle timeout
		for _, to := range []int{0, 1000, -1, 3} {
			next := 0
			for i, err := range must.Get(count.Call(t.Context(), client, to)) {
				if err != nil || i != next {
					t.Fatalf("item %d is %d, %v", next, i, err)
				}
				if next++; next == hour {
					break
				}
			}
			if next != to && next != hour {
				t.Errorf("counted to %d, not %d", next, to)
			}
		}
		_, err := count.Call(t.Context(), d.Nodes[1].Client("r3"), 1)
		wantError(t, err, rpc.Forbidden, "read-only")
	})
}

func TestPipeCarriesEveryByteAndTheHalfClose(t *testing.T) {
	inDomain(t, three, func(t *testing.T, d *rpctest.Domain) {
		handleCat(d.Nodes[2].Mux)
		opening, cancel := context.WithCancel(t.Context())
		stream := must.Get(cat.Call(opening, d.Client(d.Nodes[0], pki.Operator()).On("r3"), none{}))
		cancel()
		defer stream.Close()
		time.Sleep(time.Hour)
		sent := make([]byte, 3<<20)
		must.Get(rand.NewChaCha8([32]byte{}).Read(sent))
		go func() {
			must.Get(stream.Write(sent))
			if err := stream.CloseWrite(); err != nil {
				t.Error(err)
			}
		}()
		if got, err := io.ReadAll(stream); err != nil || !bytes.Equal(got, sent) {
			t.Errorf("got %d bytes, %v", len(got), err)
		}
	})
}

func TestLapsedCredentialEndsWhatIsOpen(t *testing.T) {
	for reason, lapse := range map[string]func(*testing.T, *rpctest.Domain){
		"revoked": func(t *testing.T, d *rpctest.Domain) { revoke(t, d, "operator", d.Nodes[2]) },
		"expired": func(*testing.T, *rpctest.Domain) { time.Sleep(time.Minute) },
	} {
		t.Run(reason, func(t *testing.T) {
			inDomain(t, three, func(t *testing.T, d *rpctest.Domain) {
				handleCount(d.Nodes[2].Mux)
				handleCat(d.Nodes[2].Mux)
				key := must.Get(pki.NewKey())
				cert := must.Get(d.Authority.Certify(pki.Grant{Identity: pki.Operator(), Lifetime: time.Minute}, key.Public()))
				credential := must.Get(pki.NewCredential(cert, key))
				client := d.Nodes[0].Client("r3").As(func() pki.Credential { return credential })

				var open sync.WaitGroup
				feed, stream := must.Get(count.Call(t.Context(), client, -1)), must.Get(cat.Call(t.Context(), client, none{}))
				defer stream.Close()
				open.Go(func() {
					var last error
					for _, last = range feed {
						continue
					}
					wantError(t, last, rpc.Unauthorized, reason)
				})
				open.Go(func() {
					_, err := io.ReadAll(stream)
					wantError(t, err, rpc.Unauthorized, reason)
				})
				lapse(t, d)
				lapsed := time.Now()
				open.Wait()
				if waited := time.Since(lapsed); waited > time.Millisecond {
					t.Errorf("they stayed open for %v", waited)
				}
				_, err := whoami.Call(t.Context(), client, none{})
				wantError(t, err, rpc.Unauthorized, reason)
			})
		})
	}
}

func TestUrgentCallIsServedWhenOthersAreRefused(t *testing.T) {
	inDomain(t, one, func(t *testing.T, d *rpctest.Domain) {
		hanging := handleHang(d.Nodes[0].Mux)
		client := d.Client(d.Nodes[0], pki.Operator())
		var refused atomic.Int64
		for range 2050 {
			go func() {
				if _, err := hang.Call(t.Context(), client, none{}); rpc.AsError(err).Code == rpc.CodeBusy {
					refused.Add(1)
				}
			}()
		}
		synctest.Wait()
		if hanging.Load() != 2048 || refused.Load() != 2 {
			t.Errorf("%d hang and %d were refused", hanging.Load(), refused.Load())
		}
		start := time.Now()
		if _, err := stop.Call(t.Context(), client, none{}); err != nil || time.Since(start) > 0 {
			t.Errorf("stop took %v: %v", time.Since(start), err)
		}
	})
}

// A stallable connection swallows what is written to it once it has stalled.
type stallable struct {
	net.Conn
	stalled *atomic.Bool
}

func (c stallable) Write(p []byte) (int, error) {
	if c.stalled.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func TestStalledConnectionIsPassedOver(t *testing.T) {
	inDomain(t, one, func(t *testing.T, d *rpctest.Domain) {
		var latest atomic.Pointer[atomic.Bool]
		var dials atomic.Int64
		client := rpc.NewClient(must.Get(d.Authority.Issue(pki.Operator())), func(ctx context.Context) (net.Conn, error) {
			dials.Add(1)
			latest.Store(new(atomic.Bool))
			return stallable{must.Get(d.Nodes[0].Server.Dial(ctx)), latest.Load()}, nil
		})
		defer client.Close()
		for range 3 {
			must.Get(stop.Call(t.Context(), client, none{}))
		}
		if dials.Load() != 1 {
			t.Errorf("%d connections for three calls in a row", dials.Load())
		}
		latest.Load().Store(true)
		start := time.Now()
		if _, err := stop.Call(t.Context(), client, none{}); err != nil || time.Since(start) != 100*time.Millisecond {
			t.Errorf("stop took %v: %v", time.Since(start), err)
		}
	})
}

// A distant connection takes 10 ms to deliver what is written.
type distant struct{ net.Conn }

func (c distant) Write(p []byte) (int, error) {
	time.Sleep(10 * time.Millisecond)
	return c.Conn.Write(p)
}

func TestARepeatableCallTakesOneRoundTrip(t *testing.T) {
	inDomain(t, one, func(t *testing.T, d *rpctest.Domain) {
		const slow = rpc.Repeatable[time.Duration, none]("test:slow")
		var served atomic.Int64
		slow.Handle(d.Nodes[0].Mux, func(_ context.Context, _ rpc.Caller, work time.Duration) (none, error) {
			served.Add(1)
			time.Sleep(work)
			return none{}, nil
		})
		var latest atomic.Pointer[atomic.Bool]
		client := rpc.NewClient(must.Get(d.Authority.Issue(pki.Operator())), func(ctx context.Context) (net.Conn, error) {
			latest.Store(new(atomic.Bool))
			return distant{stallable{must.Get(d.Nodes[0].Server.Dial(ctx)), latest.Load()}}, nil
		})
		defer client.Close()
		want := func(work, took time.Duration) {
			t.Helper()
			start, before := time.Now(), served.Load()
			if _, err := slow.Call(t.Context(), client, work); err != nil || time.Since(start) != took || served.Load() != before+1 {
				t.Errorf("served %d times in %v, want once in %v: %v", served.Load()-before, time.Since(start), took, err)
			}
		}
		want(0, 10*time.Millisecond)
		want(0, 10*time.Millisecond)
		want(time.Second, 1010*time.Millisecond) // a slow handler is not taken for a dead connection
		latest.Load().Store(true)
		want(0, 110*time.Millisecond)
	})
}

func TestShutdownSaysSo(t *testing.T) {
	inDomain(t, one, func(t *testing.T, d *rpctest.Domain) {
		handleHang(d.Nodes[0].Mux)
		time.AfterFunc(time.Second, func() { d.Nodes[0].Server.Close() })
		_, err := hang.Call(t.Context(), d.Client(d.Nodes[0], pki.Operator()), none{})
		if !rpc.Unanswered(err) || !strings.Contains(err.Error(), "r1 is shutting down") {
			t.Errorf("got %v", err)
		}
	})
}

func BenchmarkCall(b *testing.B) {
	d := rpctest.Line(b, "r1")
	handleEcho(d.Nodes[0].Mux)
	client := d.Client(d.Nodes[0], pki.Operator())
	b.ReportAllocs()
	for b.Loop() {
		must.Get(echo.Call(b.Context(), client, sample{Count: 1}))
	}
}
