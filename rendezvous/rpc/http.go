package rpc

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tendril/tendril/acp/pki"
)

// HTTPPath is where a [Server] is mounted beside RESTCONF.
const HTTPPath = "/tendril/rpc"

const upgradeProtocol = "tendril-rpc"

// ServeHTTP takes over an HTTP/1.1 connection (RFC 9110 §7.8) whose TLS client
// has a credential of the domain.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.TLS == nil {
		http.Error(w, "use HTTPS with a client certificate", http.StatusUnauthorized)
		return
	}
	client, err := s.keyring.Trust().Verify(r.TLS.PeerCertificates)
	if err != nil {
		http.Error(w, err.Error(), http.StatusUnauthorized)
		return
	}
	w.Header().Set("Upgrade", upgradeProtocol)
	w.Header().Set("Connection", "Upgrade")
	if r.ProtoMajor != 1 || !strings.EqualFold(r.Header.Get("Upgrade"), upgradeProtocol) {
		http.Error(w, "this path is for `tendril --server`; RESTCONF is at /restconf", http.StatusUpgradeRequired)
		return
	}
	w.WriteHeader(http.StatusSwitchingProtocols)
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		s.log.Warn("cannot take over an HTTP connection", "error", err)
		return
	}
	_ = conn.SetDeadline(time.Time{}) // a dead connection shows at its first read
	s.start(bufferedConn{conn, buffered.Reader}, "https", client.Name)
}

type bufferedConn struct {
	net.Conn
	r io.Reader
}

func (c bufferedConn) Read(p []byte) (int, error) { return c.r.Read(p) }

// DialHTTPS returns a dial function for [NewClient] that reaches the node at
// server, "HOST:PORT" or "https://HOST:PORT". The node must be a member of the
// domain. Its host name is not checked, since nodes are reached by any address.
func DialHTTPS(server string, credential pki.Credential, trust *pki.Trust) func(context.Context) (net.Conn, error) {
	dialer := tls.Dialer{Config: &tls.Config{
		MinVersion:           tls.VersionTLS13,
		NextProtos:           []string{"http/1.1"},
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return new(credential.TLS()), nil },
		InsecureSkipVerify:   true, //nolint:gosec // VerifyConnection does the whole check
		VerifyConnection: func(state tls.ConnectionState) error {
			_, err := trust.VerifyMember(state.PeerCertificates)
			return err
		},
	}}
	return func(ctx context.Context) (net.Conn, error) {
		address, err := serverAddress(server)
		if err != nil {
			return nil, err
		}
		conn, err := dialer.DialContext(ctx, "tcp", address)
		if err != nil {
			return nil, err
		}
		defer context.AfterFunc(ctx, func() { conn.Close() })()
		upgraded, err := upgrade(conn, address)
		if err != nil {
			conn.Close()
			// A TLS alert does not say what is wrong with the credential, but we may know.
			_, _, reason := trust.VerifyDER(credential.Certificate.Raw)
			return nil, cmp.Or(reason, err)
		}
		return upgraded, nil
	}
}

func serverAddress(server string) (string, error) {
	if !strings.Contains(server, "://") {
		server = "https://" + server
	}
	u, err := url.Parse(server)
	if err != nil || u.Scheme != "https" || u.Hostname() == "" {
		return "", Errorf(InvalidRequest, "%q is not a server's address: use HOST:PORT or https://HOST:PORT", server)
	}
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "443")), nil
}

func upgrade(conn net.Conn, address string) (net.Conn, error) {
	request := &http.Request{
		Method: http.MethodGet, URL: &url.URL{Scheme: "https", Host: address, Path: HTTPPath},
		Header: http.Header{"Connection": {"Upgrade"}, "Upgrade": {upgradeProtocol}},
	}
	if err := request.Write(conn); err != nil {
		return nil, err
	}
	reader := bufio.NewReader(conn)
	response, err := http.ReadResponse(reader, request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusSwitchingProtocols {
		return bufferedConn{conn, reader}, nil
	}
	text, _ := io.ReadAll(io.LimitReader(response.Body, 512)) // the status is enough without it
	refusal := fmt.Errorf("%s answered %d: %q", address, response.StatusCode, strings.TrimSpace(string(text)))
	if response.StatusCode == http.StatusUnauthorized {
		return nil, Errorf(Unauthorized, "%w", refusal)
	}
	return nil, refusal
}
