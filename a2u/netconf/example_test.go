package netconf_test

import (
	"context"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/tendril/tendril/a2u/netconf"
	"github.com/tendril/tendril/a2u/northbound"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/must"
)

func ExampleServer() {
	authority := must.Get(pki.NewAuthority("example.net"))
	operator := must.Get(authority.Issue(pki.Operator()))
	server := &netconf.Server{
		API:          must.Get(northbound.New(northbound.Config{})), // a node gives its Service and Mux
		HostKey:      must.Get(ssh.NewSignerFromSigner(must.Get(pki.NewKey()))),
		Trust:        authority.Trust(),
		Certificates: func() []*x509.Certificate { return []*x509.Certificate{operator.Certificate} },
		Logger:       slog.Default(),
	}
	listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() { _ = server.Serve(ctx, listener) }()

	session := must.Get(must.Get(ssh.Dial("tcp", listener.Addr().String(), &ssh.ClientConfig{
		User:            operator.Name,
		Auth:            []ssh.AuthMethod{ssh.PublicKeys(must.Get(ssh.NewSignerFromSigner(operator.Key)))},
		HostKeyCallback: ssh.FixedHostKey(server.HostKey.PublicKey()),
	})).NewSession())
	in, out := must.Get(session.StdinPipe()), must.Get(session.StdoutPipe())
	if err := session.RequestSubsystem("netconf"); err != nil {
		log.Panic(err)
	}
	const base = `xmlns="urn:ietf:params:xml:ns:netconf:base:1.0"`
	fmt.Fprint(in, `<hello `+base+`><capabilities><capability>urn:ietf:params:netconf:base:1.0</capability></capabilities></hello>]]>]]>`)
	fmt.Fprint(in, `<rpc `+base+` message-id="1"><close-session/></rpc>]]>]]>`)
	fmt.Println(strings.Split(string(must.Get(io.ReadAll(out))), "]]>]]>")[1])
	// Output: <rpc-reply xmlns="urn:ietf:params:xml:ns:netconf:base:1.0" message-id="1"><ok/></rpc-reply>
}
