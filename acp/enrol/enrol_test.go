package enrol_test

import (
	"bytes"
	"context"
	"crypto"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tendril/tendril/acp/enrol"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/must"
)

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %q", err, text)
	}
}

// A socket is a listener in memory, and the proxy that leads to it.
type socket struct {
	name   string
	conns  chan net.Conn
	closed context.Context
	close  func()
}

func newSocket(name string) *socket {
	s := &socket{name: name, conns: make(chan net.Conn)}
	s.closed, s.close = context.WithCancel(context.Background())
	return s
}

func (s *socket) String() string { return s.name }
func (s *socket) Addr() net.Addr { return &net.UnixAddr{Name: s.name} }
func (s *socket) Close() error   { s.close(); return nil }

func (s *socket) Accept() (net.Conn, error) {
	select {
	case conn := <-s.conns:
		return conn, nil
	case <-s.closed.Done():
		return nil, net.ErrClosed
	}
}

func (s *socket) Dial(ctx context.Context) (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case s.conns <- far:
		return near, nil
	case <-s.closed.Done():
		return nil, net.ErrClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

type domain struct {
	*pki.Authority
	proxy *socket
}

// serve runs a registrar with the given keyring behind a proxy, until ctx ends.
func serve(ctx context.Context, authority *pki.Authority, keyring *pki.Keyring) domain {
	registrar, proxy := newSocket("registrar"), newSocket(keyring.Node().Name)
	go func() { must.Do(enrol.Registrar{Authority: authority, Keyring: keyring}.Serve(ctx, registrar)) }()
	go func() { must.Do(enrol.Relay(ctx, proxy, registrar.Dial)) }()
	return domain{authority, proxy}
}

func newDomain(ctx context.Context, supervisor string) domain {
	authority := must.Get(pki.NewAuthority("example.net"))
	return serve(ctx, authority, must.Get(authority.IssueNode(supervisor, true)))
}

func (d domain) invite(node string) enrol.Token {
	return must.Get(enrol.Invite(d.Authority, node, "operator", time.Now().Add(time.Hour)))
}

func join(ctx context.Context, token enrol.Token, key crypto.Signer, proxies ...*socket) (got enrol.Enrolment, err error) {
	err = enrol.Through(slices.Values(proxies), func(dial enrol.Dialer) (err error) {
		got, err = enrol.Join(ctx, dial, token, "new", key)
		return err
	})
	return got, err
}

func TestTokenWorksOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, key := newDomain(t.Context(), "r1"), must.Get(pki.NewKey())
		token := d.invite("")
		first := must.Get(join(t.Context(), token, key, d.proxy))
		for _, credential := range []pki.Credential{first.Node(), first.Agent()} {
			if _, id, err := d.Trust().VerifyDER(credential.Certificate.Raw); err != nil || !strings.HasSuffix(id.Name, "new") {
				t.Errorf("got %+v, %v", id, err)
			}
		}
		if again := must.Get(join(t.Context(), token, key, d.proxy)); !again.Node().Certificate.Equal(first.Node().Certificate) {
			t.Error("a retry made another node")
		}
		_, err := join(t.Context(), token, must.Get(pki.NewKey()), d.proxy)
		if wantError(t, err, "already been used"); !errors.Is(err, enrol.ErrRefused) {
			t.Error("not marked as a refusal")
		}
	})
}

func TestSecretGoesOnlyToTheRegistrar(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, key := newDomain(t.Context(), "r1"), must.Get(pki.NewKey())
		token := d.invite("")
		// This one would enrol the node if it were sent the secret.
		member := serve(t.Context(), d.Authority, must.Get(d.IssueNode("r2", false))).proxy
		foreign := newDomain(t.Context(), "x1").proxy
		silent := newSocket("silent")

		_, err := join(t.Context(), token, key, member, foreign, silent)
		wantError(t, err, "through r2: r2 answered, which is not the domain's registrar")
		wantError(t, err, "through x1: the token is for another domain")
		wantError(t, err, "through silent: ")
		if spent := must.Get(d.Records()).Invitations[0].Certificate; spent != nil {
			t.Error("the token was spent")
		}
		must.Get(join(t.Context(), token, key, member, foreign, silent, d.proxy))

		if _, err := join(t.Context(), token, key); !errors.Is(err, enrol.ErrNoProxy) {
			t.Errorf("with no neighbour: %v", err)
		}
	})
}

func TestEachProxyBacksOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, proxy := time.Now(), newSocket("r2")
		var tried []time.Duration
		_ = enrol.Through(func(yield func(*socket) bool) {
			for time.Since(start) < 10*time.Second && yield(proxy) {
				time.Sleep(100 * time.Millisecond)
			}
		}, func(enrol.Dialer) error {
			tried = append(tried, time.Since(start))
			return io.EOF
		})
		if want := []time.Duration{0, time.Second, 3 * time.Second, 7 * time.Second}; !slices.Equal(tried, want) {
			t.Errorf("tried at %v", tried)
		}
	})
}

func TestRenewalKeepsTheNodeAndOutlastsExpiry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		authority := must.Get(pki.NewAuthority("example.net"))
		old := must.Get(authority.IssueNode("r2", false))
		time.Sleep(2 * pki.NodeLifetime)
		d := serve(t.Context(), authority, must.Get(authority.IssueNode("r1", true)))

		node, agent, err := enrol.Renew(t.Context(), d.proxy.Dial, old)
		if err != nil || node.Address != old.Node().Address || node.Key != old.Node().Key || agent.Name != "agent@r2" {
			t.Fatalf("got %+v and %+v, %v", node.Identity, agent.Identity, err)
		}
		if _, _, err := d.Trust().VerifyDER(node.Certificate.Raw); err != nil {
			t.Error(err)
		}

		for _, stranger := range []pki.Credential{must.Get(d.Issue(pki.Operator())), must.Get(must.Get(pki.NewAuthority("example.net")).IssueNode("r2", false)).Node()} {
			if _, _, err := enrol.Renew(t.Context(), d.proxy.Dial, pki.NewKeyring(d.Trust(), stranger, agent)); !errors.Is(err, enrol.ErrRefused) {
				t.Errorf("%s: %v", stranger.Name, err)
			}
		}
		if _, _, err := d.Revoke("r2"); err != nil {
			t.Fatal(err)
		}
		_, _, err = enrol.Renew(t.Context(), d.proxy.Dial, old)
		wantError(t, err, "has been revoked")
	})
}

func TestWrongClockIsNamed(t *testing.T) {
	authority := must.Get(pki.NewAuthority("example.net")) // today; a bubble's clock starts in 2000
	keyring := must.Get(authority.IssueNode("r1", true))
	synctest.Test(t, func(t *testing.T) {
		d := serve(t.Context(), authority, keyring)
		_, err := join(t.Context(), d.invite(""), must.Get(pki.NewKey()), d.proxy)
		wantError(t, err, "this machine's clock says 2000-01-01")
	})
}

func TestBadRequestsIssueNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDomain(t.Context(), "r1")
		client := http.Client{Transport: &http.Transport{
			DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return d.proxy.Dial(ctx) },
			TLSClientConfig:   &tls.Config{RootCAs: d.Trust().Pool()},
			DisableKeepAlives: true,
		}}
		for _, c := range []struct {
			url, body string
			status    int
		}{
			{"https://r1/.well-known/est/simpleenroll", "", http.StatusUnauthorized},
			{"https://:x@r1/.well-known/est/simpleenroll", "not base64", http.StatusBadRequest},
			{"https://:x@r1/.well-known/est/simpleenroll", strings.Repeat("A", 70_000), http.StatusBadRequest},
			{"https://r1/.well-known/est/simplereenroll", "", http.StatusForbidden},
			{"https://r1/.well-known/est/agent/simpleenroll", "", http.StatusForbidden},
			{"https://r1/.well-known/est/serverkeygen", "", http.StatusNotFound},
		} {
			response, err := client.Post(c.url, "application/pkcs10", strings.NewReader(c.body))
			if err != nil {
				t.Fatal(err)
			}
			if response.Body.Close(); response.StatusCode != c.status {
				t.Errorf("%s: %s", c.url, response.Status)
			}
		}
		if issued := must.Get(d.Records()).Issued; len(issued) != 2 {
			t.Errorf("%d certificates", len(issued))
		}
	})
}

func TestRelayIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		proxy, registrar := newSocket("proxy"), newSocket("registrar")
		go func() { must.Do(enrol.Relay(t.Context(), proxy, registrar.Dial)) }()

		flood := must.Get(proxy.Dial(t.Context()))
		go func() { _, _ = flood.Write(make([]byte, 1<<20)) }() // cut short
		if n := must.Get(io.Copy(io.Discard, must.Get(registrar.Accept()))); n != 256<<10 {
			t.Errorf("%d bytes were relayed", n)
		}
		synctest.Wait()

		var strangers sync.WaitGroup
		held := make(chan time.Duration, 20)
		for range cap(held) {
			start, conn := time.Now(), must.Get(proxy.Dial(t.Context()))
			strangers.Go(func() {
				must.Get(io.ReadAll(conn))
				held <- time.Since(start)
			})
		}
		strangers.Wait()
		counts := map[time.Duration]int{}
		for range cap(held) {
			counts[<-held]++
		}
		if counts[0] != 4 || counts[10*time.Second] != 16 {
			t.Errorf("held for %v", counts)
		}
	})
}

func TestTokenAsPeoplePasteIt(t *testing.T) {
	token := must.Get(enrol.Invite(must.Get(pki.NewAuthority("example.net")), "", "operator", time.Now()))
	text := token.String()
	for _, pasted := range []string{text, strings.ToUpper(text), " " + text[:40] + "\r\n" + text[40:] + "\n"} {
		if got, err := enrol.ParseToken(pasted); err != nil || got != token {
			t.Errorf("%q: %v", pasted, err)
		}
	}
	slip := []byte(text)
	slip[20] = "ab"[bytes.Count(slip[20:21], []byte("a"))]
	for _, bad := range []string{text[:len(text)-1], text + "a", string(slip), "tendril1-"} {
		_, err := enrol.ParseToken(bad)
		wantError(t, err, "cut short or mistyped")
	}
	_, err := enrol.ParseToken("r2")
	wantError(t, err, "tendril invite")
}

func FuzzParseToken(f *testing.F) {
	f.Add(enrol.Token{}.String())
	f.Fuzz(func(t *testing.T, text string) {
		if token, err := enrol.ParseToken(text); err == nil && must.Get(enrol.ParseToken(token.String())) != token {
			t.Error("the token does not survive being written")
		}
	})
}
