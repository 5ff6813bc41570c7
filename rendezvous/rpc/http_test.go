package rpc_test

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/rpctest"
	"github.com/tendril/tendril/rendezvous/rpc"
)

const via = rpc.Op[none, rpc.Caller]("test:via")

func handleVia(m *rpc.Mux) {
	via.Handle(m, func(_ context.Context, c rpc.Caller, _ none) (rpc.Caller, error) { return c, nil })
}

func TestHTTPS(t *testing.T) {
	d := rpctest.Line(t, "r1", "r2")
	handleVia(d.Nodes[0].Mux)
	handleVia(d.Nodes[1].Mux)
	mux := http.NewServeMux()
	mux.Handle(rpc.HTTPPath, d.Nodes[0].Server)
	web := httptest.NewUnstartedServer(mux)
	web.EnableHTTP2 = true
	web.Config.ErrorLog, web.Config.ReadTimeout = log.New(io.Discard, "", 0), time.Minute
	web.TLS = &tls.Config{Certificates: []tls.Certificate{d.Nodes[0].Keyring().Node().TLS()}, ClientAuth: tls.RequestClientCert}
	web.StartTLS()
	defer web.Close()

	operator := must.Get(d.Authority.Issue(pki.Operator()))
	call := func(server, node string, credential pki.Credential, trust *pki.Trust) (rpc.Caller, error) {
		client := rpc.NewClient(credential, rpc.DialHTTPS(server, credential, trust))
		defer client.Close()
		return via.Call(t.Context(), client.On(node), none{})
	}
	for _, server := range []string{web.URL, web.URL + "/restconf", web.Listener.Addr().String()} {
		for node, want := range map[string]string{"": "https", "r2": "acp"} {
			if got, err := call(server, node, operator, d.Authority.Trust()); err != nil || got.Via != want || got.Name != "operator" {
				t.Errorf("%s: %+v, %v", server, got, err)
			}
		}
	}

	_, err := call(strings.Replace(web.URL, "https", "http", 1), "", operator, d.Authority.Trust())
	wantError(t, err, rpc.InvalidRequest, "use HOST:PORT")
	_, err = call(web.URL, "", operator, must.Get(pki.NewAuthority("example.net")).Trust())
	wantError(t, err, rpc.InternalError, "another certificate authority")
	revoke(t, d, "operator", d.Nodes[0])
	_, err = call(web.URL, "", operator, d.Authority.Trust())
	wantError(t, err, rpc.Unauthorized, "revoked")
}

func TestNodeMayReadOnlyOnItsOwnSocket(t *testing.T) {
	d := rpctest.Line(t, "r1", "r2", "r3")
	r2 := d.Nodes[1]
	handleVia(r2.Mux)
	handleVia(d.Nodes[2].Mux)
	t.Chdir(t.TempDir())
	const socket = "control"
	go r2.Server.Serve(t.Context(), must.Get(net.Listen("unix", socket))) //nolint:errcheck // the calls below would fail
	client := rpc.NewClient(r2.Keyring().Node(), func(context.Context) (net.Conn, error) { return net.Dial("unix", socket) })
	defer client.Close()

	if got := must.Get(via.Call(t.Context(), client, none{})); !got.MayRead() {
		t.Errorf("on r2: %+v", got)
	}
	if got := must.Get(via.Call(t.Context(), client.On("r3"), none{})); got.MayRead() {
		t.Errorf("on r3: %+v", got)
	}
	if got := must.Get(via.Call(t.Context(), client.As(d.Nodes[2].Keyring().Node), none{})); got.MayRead() {
		t.Errorf("r3 on r2: %+v", got)
	}
}
