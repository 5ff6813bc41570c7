package rpc_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/rpctest"
	"github.com/tendril/tendril/rendezvous/rpc"
)

func TestConnectionsOfOneSourceAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := rpctest.Line(t, "r1", "r2")
		server := d.Nodes[0].Server
		for range 4096 {
			dialRaw(server)
		}
		if _, err := must.Get(server.Dial(t.Context())).Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Errorf("one more gave %v", err)
		}
		handleApprove(d.Nodes[0])
		must.Get(approve.Call(t.Context(), d.Nodes[1].Client("r1"), "from another source"))
	})
}

func TestMessagesAreBounded(t *testing.T) {
	const grow = rpc.Op[[]byte, []byte]("test:grow")
	d := rpctest.Line(t, "r1")
	grow.Handle(d.Nodes[0].Mux, func(_ context.Context, _ rpc.Caller, in []byte) ([]byte, error) {
		return append(in, make([]byte, 2<<10)...), nil
	})
	client := d.Client(d.Nodes[0], pki.Operator())
	for spare, want := range map[int]string{3 << 10: "<nil>", 2 << 10: "the answer is 16777221 bytes", 0: "the request is 1677"} {
		if _, err := grow.Call(t.Context(), client, make([]byte, rpc.MaxMessage-spare)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("with %d bytes to spare: %v", spare, err)
		}
	}
}

func TestANodeThatNeverAnswersIsUnreachable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := rpctest.Line(t, "r1")
		mute := must.Get(d.Authority.IssueNode("r2", false)).Node()
		d.Link(d.Nodes[0].Network, d.AddAt(mute.Address, mute.Certificate))
		d.Nodes[0].Remember(mute.Member(pki.Serial(mute.Certificate)))
		start := time.Now()
		_, err := approve.Call(t.Context(), d.Nodes[0].Client("r2"), "")
		if err == nil || rpc.AsError(err).Code != rpc.CodeUnreachable || time.Since(start) != 8*time.Second {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}
