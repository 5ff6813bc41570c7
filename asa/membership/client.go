package membership

import (
	"context"
	"errors"
	"net"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/internal/statedir"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// Supervisor turns a client of any node into a client of its supervisor.
func Supervisor(ctx context.Context, client *rpc.Client) (*rpc.Client, error) {
	name, err := opSupervisor.Call(ctx, client, struct{}{})
	if err != nil {
		return nil, err
	}
	return client.On(name), nil
}

// Connect returns a client of the supervisor for a command that runs beside a
// state directory. In the supervisor's own it works whether or not the daemon
// runs. A nil credential is the directory's default. Call done after use.
func Connect(ctx context.Context, dir *statedir.Dir, credential *pki.Credential) (_ *rpc.Client, done func(), err error) {
	keyring, err := dir.Keyring()
	if err != nil {
		return nil, nil, err
	}
	if keyring.Node().Has(pki.Supervisor) && stopped(ctx, dir) {
		server, err := standIn(dir, keyring)
		if err != nil {
			return nil, nil, err
		}
		client, err := signing(dir, keyring, credential, server.Dial)
		return client, func() { _ = errors.Join(client.Close(), server.Close()) }, err
	}
	client, err := signing(dir, keyring, credential, dir.DialControl)
	if err != nil {
		return nil, nil, err
	}
	supervisor, err := Supervisor(ctx, client)
	if err != nil {
		client.Close()
	}
	return supervisor, func() { client.Close() }, err
}

func stopped(ctx context.Context, dir *statedir.Dir) bool {
	probe, err := dir.DialControl(ctx)
	if err == nil {
		probe.Close()
	}
	return errors.Is(err, statedir.ErrNotRunning)
}

// signing chooses what to sign with. Where the operator's credential has lapsed,
// the supervisor's own stands in, so that the operator can be issued another.
func signing(dir *statedir.Dir, keyring *pki.Keyring, given *pki.Credential, dial func(context.Context) (net.Conn, error)) (*rpc.Client, error) {
	if given != nil {
		return rpc.NewClient(*given, dial), nil
	}
	credential, err := dir.Operator()
	if err != nil {
		return nil, err
	}
	if _, _, err := keyring.Trust().VerifyDER(credential.Certificate.Raw); err != nil && keyring.Node().Has(pki.Supervisor) {
		credential = keyring.Node()
	}
	return rpc.NewClient(credential, dial), nil
}

// standIn serves the administrators' operations in place of a daemon that is not running.
func standIn(dir *statedir.Dir, keyring *pki.Keyring) (*rpc.Server, error) {
	authority, err := dir.Authority()
	if err != nil {
		return nil, err
	}
	records, err := authority.Records()
	if err == nil && records.Revocations != nil {
		_, err = keyring.Trust().SetRevocations(records.Revocations)
	}
	if err != nil {
		return nil, err
	}
	// A supervisor that has been off for months would otherwise refuse its own certificate.
	if err := renewOwn(authority, keyring, dir); err != nil {
		return nil, err
	}
	mux := rpc.NewMux()
	desk{authority: authority, adopt: dir.SaveRevocations, audit: func(eventlog.Kind, string, string, any) {}}.register(mux)
	return rpc.NewServer(mux, keyring, nil), nil
}
