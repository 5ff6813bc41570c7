package membership_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tendril/tendril/acp/enrol"
	"github.com/tendril/tendril/acp/media/memnet"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/asa/membership"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/statedir"
	"github.com/tendril/tendril/rendezvous/rpc"
)

func (d *domain) join(n *node, token string) error {
	ctx, cancel := context.WithTimeout(d.t.Context(), 30*time.Second)
	defer cancel()
	_, err := membership.Pledge{StateDir: n.path, Name: "new", Interfaces: []string{"eth*"}, Media: n.host}.Join(ctx, must.Get(enrol.ParseToken(token)))
	return err
}

func (d *domain) issue(by *rpc.Client, id pki.Identity) (pki.Credential, error) {
	issued, err := membership.Issue(d.t.Context(), by, membership.IssueInput{Identity: id}, d.t.TempDir())
	if err != nil {
		return pki.Credential{}, err
	}
	return pki.ReadCredential(issued.CertificateFile, issued.KeyFile)
}

func person(name string, roles ...pki.Role) pki.Identity {
	return pki.Identity{Name: name, Kind: pki.Person, Roles: roles}
}

func TestJoinSaysWhatIsWrongAndCanBeTriedAgain(t *testing.T) {
	inLine(t, 3, pki.NodeLifetime, func(t *testing.T, d *domain) {
		n, token := d.plugIn(), d.invite("")
		n.uplink.Set(memnet.Conditions{Silent: true})
		wantError(t, d.join(n, token), "no neighbour answered: on eth3, check that the node at the other end runs")
		n.uplink.Set(memnet.Conditions{})
		d.nodes[1].uplink.Set(memnet.Conditions{Cut: true})
		wantError(t, d.join(n, token), "no way to the supervisor")
		d.nodes[1].uplink.Set(memnet.Conditions{Delay: 50 * time.Millisecond})
		n.uplink.Set(memnet.Conditions{Loss: 0.05})
		must.Do(d.join(n, token))
		wantError(t, d.join(n, token), "already holds a node")

		if d.start(n); !slices.Equal(n.Peers.Known(), []string{"new", "r1"}) {
			t.Errorf("it starts out knowing %v", n.Peers.Known())
		}
		d.await(10*time.Second, "the new node answers", func() bool { return d.reaches(d.nodes[0], "new") })
		wantError(t, d.join(d.plugIn(), token), "already been used, by new")
		if got := must.Get(d.nodes[2].Peers.Nodes(t.Context())); !slices.Equal(got, []string{"new", "r1", "r2", "r3"}) {
			t.Errorf("the members are %v", got)
		}
	})
}

func TestRevokedNodeIsCutOffEverywhere(t *testing.T) {
	inLine(t, 5, pki.NodeLifetime, func(t *testing.T, d *domain) {
		d.wire(d.nodes[0], d.nodes[4])
		r3, r5 := d.nodes[2], d.nodes[4]
		const wait = rpc.Feed[struct{}, struct{}]("test:wait")
		ended := make(chan struct{})
		wait.Handle(r5.Mux, func(ctx context.Context, _ rpc.Caller, _ struct{}) (iter.Seq2[struct{}, error], error) {
			return func(func(struct{}, error) bool) { <-ctx.Done(); close(ended) }, nil
		})
		time.Sleep(5 * time.Second)
		_ = must.Get(wait.Call(t.Context(), r3.Peers.Client("r5"), struct{}{}))

		d.revoke("r3")
		time.Sleep(2 * time.Second)
		select {
		case <-ended:
		default:
			t.Error("r5 still serves r3")
		}
		for _, n := range slices.Delete(slices.Clone(d.nodes), 2, 3) {
			if keys := r3.Peers.Keyring(); !n.refuses(keys.Node()) || !n.refuses(keys.Agent()) || slices.Contains(n.Peers.Known(), "r3") {
				t.Errorf("%s still trusts r3", n.Peers.Self())
			}
		}
		if time.Sleep(time.Minute); len(r3.ACP.Links()) > 0 || !d.reaches(d.nodes[1], "r4") {
			t.Errorf("r3 has %d links, or the others have not closed ranks", len(r3.ACP.Links()))
		}

		// The name can be given to a replacement, which has another address.
		r3.stop()
		r3.path = t.TempDir()
		must.Do(d.join(r3, d.invite("r3")))
		d.start(r3)
		d.await(15*time.Second, "the replacement answers", func() bool { return d.reaches(r5, "r3") })
	})
}

func TestRevocationReachesNodesThatWereAway(t *testing.T) {
	for name, earlier := range map[string]int{"a list that fits a multicast": 0, "a long list": 40} {
		t.Run(name, func(t *testing.T) {
			inLine(t, 5, pki.NodeLifetime, func(t *testing.T, d *domain) {
				r1, r2, r3, r4, r5 := d.nodes[0], d.nodes[1], d.nodes[2], d.nodes[3], d.nodes[4]
				r4.uplink.Set(memnet.Conditions{Silent: true})
				r5.stop()
				for range earlier {
					must.Get(d.issue(d.admin(), person("alice", pki.ReadOnly)))
				}
				alice := must.Get(d.issue(d.admin(), person("alice", pki.Approve)))
				must.Get(ping.Call(t.Context(), d.client(r4, alice), struct{}{}))
				time.Sleep(time.Minute)

				const hop = 10 * time.Millisecond
				r2.uplink.Set(memnet.Conditions{Delay: hop})
				d.revoke("alice")
				if time.Sleep(2 * hop); !r2.refuses(alice) || !r3.refuses(alice) {
					t.Error("passing the list on took a round trip")
				}
				r1.stop()
				r3.stop()
				if d.start(r3); !r3.refuses(alice) {
					t.Error("a restart forgot the revocation")
				}

				r4.uplink.Set(memnet.Conditions{})
				d.await(time.Minute, "the link is back", func() bool { return len(r4.ACP.Links()) > 0 })
				d.await(2*time.Second, "r4 knows", func() bool { return r4.refuses(alice) })
				d.start(r5)
				d.await(2*time.Second, "r5 knows", func() bool { return r5.refuses(alice) })
				_, err := ping.Call(t.Context(), d.client(r5, alice), struct{}{})
				wantError(t, err, "alice has been revoked")
			})
		})
	}
}

func TestFetchRevocations(t *testing.T) {
	inLine(t, 2, pki.NodeLifetime, func(t *testing.T, d *domain) {
		r2 := d.nodes[1]
		must.Do(membership.FetchRevocations(t.Context(), r2.Peers))
		r2.uplink.Set(memnet.Conditions{Delay: 100 * time.Millisecond})
		d.revoke("operator")
		if err := membership.FetchRevocations(t.Context(), r2.Peers); err != nil || !r2.refuses(d.operator) {
			t.Errorf("r2 does not know: %v", err)
		}
	})
}

func TestCertificatesRenewUnnoticed(t *testing.T) {
	const lifetime = time.Minute
	inLine(t, 3, lifetime, func(t *testing.T, d *domain) {
		r3 := d.nodes[2]
		const echo = rpc.Pipe[struct{}]("test:echo")
		echo.Handle(r3.Mux, func(context.Context, rpc.Caller, struct{}) (io.ReadWriteCloser, error) {
			r, w := io.Pipe()
			return struct {
				io.ReadCloser
				io.Writer
			}{r, w}, nil
		})
		stream := must.Get(echo.Call(t.Context(), d.admin().On("r3"), struct{}{}))
		defer stream.Close()
		first := r3.Peers.Keyring().Node()
		for start := time.Now(); time.Since(start) < 3*lifetime; time.Sleep(time.Second) {
			must.Get(ping.Call(t.Context(), r3.Peers.Client("r1").As(r3.Peers.Keyring().Agent), struct{}{}))
			must.Get(stream.Write([]byte{1}))
			must.Get(stream.Read(make([]byte, 1)))
		}
		r3.stop()
		if saved := must.Get(r3.Dir.Keyring()).Node(); saved.Address != first.Address || time.Until(saved.Certificate.NotAfter) < lifetime/2 {
			t.Errorf("saved %v until %v", saved.Address, saved.Certificate.NotAfter)
		}
	})
}

func TestDomainComesBackAfterEveryCertificateHasExpired(t *testing.T) {
	inLine(t, 4, pki.NodeLifetime, func(t *testing.T, d *domain) {
		d.nodes[3].stop()
		d.revoke("r4")
		for _, n := range d.nodes {
			n.stop()
		}
		time.Sleep(2 * pki.CredentialLifetime)
		for _, n := range d.nodes {
			d.start(n)
		}
		d.await(time.Minute, "r3 is back", func() bool { return d.reaches(d.nodes[0], "r3") })
		must.Get(ping.Call(t.Context(), d.client(d.nodes[2], must.Get(d.nodes[0].Dir.Operator())), struct{}{}))
		if time.Sleep(2 * time.Minute); len(d.nodes[3].ACP.Links()) > 0 {
			t.Error("the revoked node is back too")
		}
	})
}

func TestMembersAreRememberedAcrossARestart(t *testing.T) {
	inLine(t, 3, pki.NodeLifetime, func(t *testing.T, d *domain) {
		must.Get(d.nodes[1].Peers.Nodes(t.Context()))
		for _, n := range d.nodes {
			n.stop()
		}
		for _, n := range d.nodes[:2] {
			if d.start(n); !slices.Equal(n.Peers.Known(), []string{"r1", "r2", "r3"}) {
				t.Errorf("%s knows %v", n.Peers.Self(), n.Peers.Known())
			}
			n.stop()
		}
	})
}

func TestOnlyAdministratorsAdminister(t *testing.T) {
	inLine(t, 2, pki.NodeLifetime, func(t *testing.T, d *domain) {
		r2 := d.nodes[1]
		admin := must.Get(membership.Supervisor(t.Context(), d.client(r2, d.operator)))
		bob := must.Get(d.issue(admin, person("bob", pki.Approve, pki.Intervene, pki.Execute, pki.Dial)))
		for _, client := range []*rpc.Client{d.client(r2, bob).On("r1"), r2.Peers.Client("r1"), r2.Peers.Client("r1").As(r2.Peers.Keyring().Agent)} {
			_, inviteErr := membership.OpInvite.Call(t.Context(), client, membership.InviteInput{Seconds: 1})
			_, issueErr := d.issue(client, person("eve", pki.Admin))
			_, listErr := membership.OpList.Call(t.Context(), client, struct{}{})
			_, revokeErr := membership.OpRevoke.Call(t.Context(), client, membership.RevokeInput{Name: "operator"})
			for _, err := range []error{inviteErr, issueErr, listErr, revokeErr} {
				if !rpc.Is(err, rpc.Forbidden) {
					t.Errorf("%s: %v", client.Identity().Name, err)
				}
			}
		}

		portal := d.client(d.nodes[0], must.Get(d.issue(admin, pki.Identity{Name: "portal", Kind: pki.System, Roles: []pki.Role{pki.Admin}})))
		must.Get(d.issue(portal, pki.Identity{Name: "bot", Kind: pki.Agent, Roles: []pki.Role{pki.Propose}}))
		_, err := d.issue(portal, person("eve", pki.Approve))
		wantError(t, err, "portal is not a person")

		d.revoke("bob")
		time.Sleep(time.Second) // events are written in the background
		var logged []string
		for e, err := range d.nodes[0].Events.Read(t.Context(), eventlog.Filter{}) {
			logged = append(logged, must.Get(fmt.Sprint(e.Actor, " ", e.Kind, " ", e.Object), err))
		}
		want := []string{
			"operator node-invited r2", "r2 node-joined r2", "operator credential-issued bob",
			"operator credential-issued portal", "portal credential-issued bot", "operator credential-revoked bob",
		}
		if !slices.Equal(logged, want) {
			t.Errorf("logged %q", logged)
		}
	})
}

func TestAdministrationWithTheDaemonStopped(t *testing.T) {
	inLine(t, 2, pki.NodeLifetime, func(t *testing.T, d *domain) {
		r1, r2 := d.nodes[0], d.nodes[1]
		r1.stop()
		connect := func(credential *pki.Credential) *rpc.Client {
			client, done, err := membership.Connect(t.Context(), r1.Dir, credential)
			t.Cleanup(must.Get(done, err))
			return client
		}
		alice := must.Get(d.issue(connect(nil), person("alice", pki.Approve)))
		_, err := d.issue(connect(&alice), person("eve", pki.Admin))
		wantError(t, err, "needs the role admin")

		// With the last administrator revoked, the state directory is still a way in.
		must.Get(membership.OpRevoke.Call(t.Context(), connect(nil), membership.RevokeInput{Name: "operator"}))
		successor := must.Get(d.issue(connect(nil), pki.Operator()))

		d.start(r1)
		d.await(5*time.Second, "r2 knows", func() bool { return r2.refuses(d.operator) })
		must.Get(ping.Call(t.Context(), d.client(r2, successor), struct{}{}))
		if _, _, err := membership.Connect(t.Context(), r2.Dir, nil); !errors.Is(err, statedir.ErrNotRunning) {
			t.Errorf("on a member: %v", err)
		}
	})
}

func TestIssueReplacesNoFileAndLeavesNoneBehind(t *testing.T) {
	inLine(t, 1, pki.NodeLifetime, func(t *testing.T, d *domain) {
		t.Chdir(t.TempDir())
		must.Do(os.WriteFile("alice.pem", []byte("mine"), 0o600))
		for name, text := range map[string]string{"alice": "alice.pem already exists", "r1": "belongs to the node", "ca": "kept for the CA"} {
			_, err := membership.Issue(t.Context(), d.admin(), membership.IssueInput{Identity: person(name, pki.ReadOnly)}, ".")
			wantError(t, err, text)
		}
		records := must.Get(membership.OpList.Call(t.Context(), d.admin(), struct{}{}))
		if left := must.Get(os.ReadDir(".")); len(left) != 1 || string(must.Get(os.ReadFile("alice.pem"))) != "mine" || len(records.Certificates) != 3 {
			t.Errorf("left %v and %d records", left, len(records.Certificates))
		}
	})
}

func TestSupervisorRecoversFromAClockThatWasAhead(t *testing.T) {
	path := t.TempDir()
	boot := func(t *testing.T, after time.Duration, test func(*domain, *node)) {
		time.Sleep(after)
		d := &domain{t: t, network: memnet.New(1)}
		r1 := d.plugIn()
		r1.path = path
		d.start(r1)
		d.operator = must.Get(r1.Dir.Operator())
		test(d, r1)
	}
	var alice pki.Credential
	// Each bubble's clock starts at the same time.
	synctest.Test(t, func(t *testing.T) {
		must.Get(statedir.Init(path, must.Get(pki.NewAuthority("example.net")), "r1"))
		boot(t, 0, func(d *domain, _ *node) {
			alice = must.Get(d.issue(d.admin(), person("alice", pki.Approve)))
			d.revoke("alice")
		})
	})
	synctest.Test(t, func(t *testing.T) { boot(t, 5*pki.CredentialLifetime, func(*domain, *node) {}) })
	synctest.Test(t, func(t *testing.T) {
		boot(t, time.Hour, func(d *domain, r1 *node) {
			must.Get(d.issue(d.admin(), person("bob", pki.Approve)))
			if d.revoke("bob"); !d.reaches(r1, "r1") || !r1.refuses(alice) {
				t.Error("r1 has no usable certificate, or has forgotten a revocation")
			}
		})
	})
}
