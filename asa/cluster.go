package asa

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/cluster"
	"github.com/tendril/tendril/internal/shared"
	"github.com/tendril/tendril/internal/shared/etcd"
	"github.com/tendril/tendril/internal/statedir"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// EtcdConfig names the etcd that several supervisors share. A supervisor with
// none is its domain's only one, and keeps everything in its state directory.
type EtcdConfig struct {
	// Endpoints are the members' client URLs: https, or http on loopback.
	Endpoints []string `yaml:"endpoints"`
	// CA is the file of the authority behind etcd's certificates. Empty is the system's.
	CA string `yaml:"ca"`
	// Cert and Key are the files with which this supervisor proves itself to etcd.
	Cert string `yaml:"cert"`
	Key  string `yaml:"key"`
	// Store stands in for etcd in Tendril's own simulations.
	Store shared.Store `yaml:"-"`
}

// etcdHistory is how long etcd keeps a value that has been replaced.
const etcdHistory = 10 * time.Minute

type clusterPart struct {
	election *shared.Election // nil on a node that never leads
	unfit    error            // why, if it is a supervisor
	herald   *cluster.Herald
}

func (n *Node) wireCluster(ctx context.Context) error {
	several := len(n.cfg.Etcd.Endpoints) > 0 || n.cfg.Etcd.Store != nil
	config, err := n.cfg.Etcd.check()
	if err != nil {
		return err
	}
	if !n.keyring.Node().Has(pki.Supervisor) {
		if several {
			n.logger.Warn("only a supervisor uses etcd: run `tendril supervisor add " + n.Name() + "`, then restart this node")
		}
		return nil
	}
	// A supervisor that must not lead still runs as a node, so that stop and undo work there.
	if n.unfit = n.fitness(several); n.unfit != nil {
		n.logger.Error("this supervisor cannot lead", "error", n.unfit)
		return nil //nolint:nilerr // see above
	}
	own, err := shared.OpenSQLite(n.db)
	if err != nil {
		return err
	}
	n.run("election", func(ctx context.Context) error { n.election.Run(ctx); return nil })
	if !several {
		n.election = shared.Alone(own, n.logger)
		return nil
	}
	_ = n.dir.TakeLedgerFrom(ctx, own) // the next start tries again
	store := n.cfg.Etcd.Store
	if store == nil {
		if store, err = n.openEtcd(config); err != nil {
			return err
		}
	}
	return n.standForElection(store)
}

func (n *Node) fitness(several bool) error {
	if _, err := n.dir.Authority(); errors.Is(err, statedir.ErrNoAuthority) {
		return fmt.Errorf("%w: restore ca.key from a backup, or run `tendril supervisor add %s`, and restart", err, n.Name())
	}
	if several {
		return nil
	}
	return n.dir.Ledger().CheckAlone(n.Name())
}

func (n *Node) openEtcd(config *tls.Config) (shared.Store, error) {
	// The CA tells apart two domains of one name.
	trust := n.keyring.Trust()
	ca := sha256.Sum256(trust.Anchor().Raw)
	store, err := etcd.Open(n.cfg.Etcd.Endpoints, config, fmt.Sprintf("/tendril/%s/%x/", trust.Domain(), ca[:8]))
	if err != nil {
		return nil, err
	}
	n.onClose(store.Close)
	n.run("etcd", func(ctx context.Context) error { store.Compact(ctx, etcdHistory); return nil })
	return store, nil
}

func (n *Node) standForElection(store shared.Store) error {
	n.election = shared.NewElection(store, n.Name(), n.ofUse, n.logger)
	n.checkpoints = cluster.Checkpoints{Store: store}
	n.mux.BeforeAnswer = func(ctx context.Context, caller rpc.Caller) {
		if caller.Kind != pki.Node && caller.Kind != pki.Agent { // their calls are steps of some request, and many
			n.election.Settle(ctx)
		}
	}
	authority, err := n.dir.Authority()
	if err != nil {
		return err
	}
	key, err := x509.MarshalPKCS8PrivateKey(authority.Key())
	if err != nil {
		return err
	}
	return n.election.SealWith(key)
}

// ofUse returns an error if the nodes could not follow this supervisor, though etcd might elect it.
func (n *Node) ofUse() error {
	if n.keyring.Trust().IsRevoked(pki.Serial(n.keyring.Node().Certificate)) {
		return errors.New("it has been revoked")
	}
	if len(n.acp.Links()) == 0 && len(n.peers.Supervisors()) > 1 {
		return errors.New("it has no neighbour in the ACP")
	}
	return nil
}

// wireHerald needs the node's peers.
func (n *Node) wireHerald() {
	n.herald = cluster.New(cluster.Config{Dir: n.dir, Engine: n.grasp, Peers: n.peers, Mux: n.mux, Logger: n.logger, Election: n.election, Unfit: n.unfit})
	n.declare(cluster.Module())
	n.run("herald", n.herald.Run)
}

// check returns the TLS settings, which are nil for endpoints without TLS.
func (c EtcdConfig) check() (*tls.Config, error) {
	secure := 0
	for _, endpoint := range c.Endpoints {
		u, err := url.Parse(endpoint)
		if err != nil || u.Port() == "" || u.User != nil || u.Scheme != "https" && u.Scheme != "http" {
			return nil, fmt.Errorf("etcd.endpoints: %.100q is not of the form https://HOST:PORT", endpoint)
		}
		if u.Scheme == "https" {
			secure++
		} else if host, _ := netip.ParseAddr(u.Hostname()); !host.IsLoopback() && u.Hostname() != "localhost" {
			return nil, fmt.Errorf("etcd.endpoints: whoever can write to etcd sets the domain's policy, so %.100q must use https", endpoint)
		}
	}
	switch {
	case secure == 0 && c.CA+c.Cert+c.Key == "":
		return nil, nil
	case secure == 0 || secure < len(c.Endpoints):
		return nil, errors.New("etcd.endpoints: with TLS, list every member as https://HOST:PORT")
	case c.Cert == "" || c.Key == "":
		return nil, errors.New("etcd must know its clients: set etcd.cert and etcd.key, and run etcd with --client-cert-auth")
	}
	return c.loadTLS()
}

func (c EtcdConfig) loadTLS() (*tls.Config, error) {
	// Read at each handshake, so that a renewed certificate needs no restart.
	load := func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(c.Cert, c.Key)
		return &pair, err
	}
	if _, err := load(nil); err != nil {
		return nil, fmt.Errorf("etcd.cert and etcd.key: %w", err)
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, GetClientCertificate: load}
	if c.CA == "" {
		return config, nil
	}
	text, err := os.ReadFile(c.CA)
	if err != nil {
		return nil, fmt.Errorf("etcd.ca: %w", err)
	}
	if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("etcd.ca: %s holds no certificate in PEM form", c.CA)
	}
	return config, nil
}
