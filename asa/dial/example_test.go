package dial_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"strings"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/dial"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/rendezvous/rpc"
)

func Example() {
	// A service that only this machine can reach.
	service := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	defer service.Close()
	go func() {
		conn := must.Get(service.Accept())
		defer conn.Close()
		fmt.Fprintf(conn, "hello, %s\n", must.Get(io.ReadAll(conn)))
	}()

	authority, mux := must.Get(pki.NewAuthority("example.net")), rpc.NewMux()
	audit := func(e eventlog.Event) { fmt.Println(e.Kind, "by", e.Actor) }
	if err := dial.Register(mux, "r1", []string{"7=" + service.Addr().String()}, audit); err != nil {
		panic(err)
	}
	server := rpc.NewServer(mux, must.Get(authority.IssueNode("r1", true)), nil)
	defer server.Close()

	ctx, client := context.Background(), rpc.NewClient(must.Get(authority.Issue(pki.Operator())), server.Dial)
	defer client.Close()
	stream := must.Get(dial.Open.Call(ctx, client, dial.Input{Port: 7}))
	if err := dial.Copy(ctx, stream, strings.NewReader("r1"), os.Stdout); err != nil {
		panic(err)
	}
	// Output:
	// port-dialled by operator
	// hello, r1
}
