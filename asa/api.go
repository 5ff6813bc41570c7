package asa

import (
	"context"
	"crypto/ed25519"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/a2u/netconf"
	"github.com/tendril/tendril/a2u/northbound"
	"github.com/tendril/tendril/a2u/restconf"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon/policy"
	"github.com/tendril/tendril/asa/nma/peer"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// The files of NETCONF in the state directory.
const (
	netconfHostKey = "netconf-host.key"
	netconfClients = "netconf-clients"
)

// APIConfig says where the node serves people and systems.
type APIConfig struct {
	// Listen is the address of RESTCONF. Empty turns it off.
	Listen string `yaml:"listen"`
	// NETCONF is the address of NETCONF over SSH. Empty turns it off.
	NETCONF string `yaml:"netconf"`
	// NETCONFClients is a directory of the certificates, as *.pem, whose keys may log in
	// beside the operator's. Empty means netconf-clients in the state directory.
	NETCONFClients string `yaml:"netconf-clients"`
	// YANGDir holds the IETF's modules, to be served for download.
	YANGDir string `yaml:"yang-dir"`
	// Rate is the requests a second that one identity may make while others use the API too. Zero means 500.
	Rate uint `yaml:"rate"`
	// SubscriberPatience is how long a notification may stay unread. Zero means 30 seconds.
	SubscriberPatience time.Duration `yaml:"subscriber-patience"`
}

type apiPart struct {
	// service is the task engine, held to each identity's share.
	service a2u.Service

	// paths are served beside RESTCONF, and modules by it.
	paths   map[string]http.Handler
	modules []a2u.Module

	apiAddr, netconfAddr string
}

// mount serves one path on the API's listener. The handler gets callers with and without a
// certificate, so it does its own checks. Parts call it before wireAPI.
func (n *Node) mount(path string, handler http.Handler) {
	if n.paths == nil {
		n.paths = map[string]http.Handler{}
	}
	n.paths[path] = handler
}

// declare has RESTCONF and NETCONF serve the operations of a YANG module. Parts call it before wireAPI.
func (n *Node) declare(module a2u.Module) { n.modules = append(n.modules, module) }

// APIAddr returns the address that RESTCONF listens on, or "" if it is off.
func (n *Node) APIAddr() string { return n.apiAddr }

// NETCONFAddr returns the address that NETCONF listens on, or "" if it is off.
func (n *Node) NETCONFAddr() string { return n.netconfAddr }

func (n *Node) wireAPI(context.Context) error {
	cfg := n.cfg.API
	shares := northbound.NewShares(float64(cfg.Rate))
	n.service = shares.Limit(n.tasks)
	a2u.Register(n.mux, n.service)
	a2u.RegisterAgents(n.mux, n.peers)
	if cfg.Listen == "" && cfg.NETCONF == "" {
		return nil
	}
	if cfg.SubscriberPatience < 0 {
		return fmt.Errorf("api.subscriber-patience is %s; it must be positive", cfg.SubscriberPatience)
	}
	api, err := northbound.New(northbound.Config{
		Modules: append(n.modules, policy.Module()),
		Service: n.tasks, Mux: n.mux,
		YANGDir: cfg.YANGDir, Shares: shares, Patience: cfg.SubscriberPatience, Logger: n.logger,
	})
	if err != nil {
		return err
	}
	n.run("subscriptions", func(ctx context.Context) error {
		<-ctx.Done()
		api.Close()
		return nil
	})
	if err := n.wireRESTCONF(api); err != nil {
		return err
	}
	return n.wireNETCONF(api)
}

func (n *Node) wireRESTCONF(api *northbound.Server) error {
	if n.cfg.API.Listen == "" {
		return nil
	}
	l, err := n.listenAPI("--listen", n.cfg.API.Listen)
	if err != nil {
		return err
	}
	n.apiAddr = l.Addr().String()
	rest := restconf.NewHandler(api, n.keyring.Trust())
	if n.exporter != nil {
		rest.Traced = n.exporter.Join
	}
	n.mount(rpc.HTTPPath, n.server)
	n.mount(peer.Path, n.a2a)
	n.mount(peer.CardPath, n.a2a)
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if mounted, ok := n.paths[r.URL.Path]; ok {
			mounted.ServeHTTP(w, r)
			return
		}
		rest.ServeHTTP(w, r)
	})
	n.logger.Info("serving RESTCONF", "url", "https://"+n.apiAddr+restconf.Root)
	n.run("RESTCONF", func(ctx context.Context) error { return restconf.Serve(ctx, l, n.keyring, handler, n.logger) })
	return nil
}

func (n *Node) wireNETCONF(api *northbound.Server) error {
	if n.cfg.API.NETCONF == "" {
		return nil
	}
	clients := n.cfg.API.NETCONFClients
	if clients == "" {
		clients = n.dir.File(netconfClients)
	} else if _, err := os.ReadDir(clients); err != nil {
		return fmt.Errorf("api.netconf-clients: %w", err)
	}
	hostKey, err := n.netconfHostKey()
	if err != nil {
		return err
	}
	l, err := n.listenAPI("--netconf", n.cfg.API.NETCONF)
	if err != nil {
		return err
	}
	n.netconfAddr = l.Addr().String()
	server := &netconf.Server{
		API: api, HostKey: hostKey, Trust: n.keyring.Trust(), Logger: n.logger,
		Certificates: func() []*x509.Certificate { return n.netconfCertificates(clients) },
	}
	n.logger.Info("serving NETCONF", "address", n.netconfAddr, "host-key", ssh.FingerprintSHA256(hostKey.PublicKey()))
	n.run("NETCONF", func(ctx context.Context) error { return server.Serve(ctx, l) })
	return nil
}

func (n *Node) listenAPI(flag, address string) (net.Listener, error) {
	l, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRNOTAVAIL) {
		// A router that has lost its addresses needs its node the most.
		if l, err = (&net.ListenConfig{Control: bindFreely}).Listen(context.Background(), "tcp", address); err == nil {
			n.logger.Warn("this machine lacks the address to listen on; clients can connect once it has it", "address", address)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%w; give %s another HOST:PORT", err, flag)
	}
	n.onClose(func() error {
		l.Close() // its server has done so, unless the node never ran
		return nil
	})
	return l, nil
}

// netconfHostKey makes the key at first use. It is not the node's own, which renewal may change.
func (n *Node) netconfHostKey() (ssh.Signer, error) {
	path := n.dir.File(netconfHostKey)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		_, key, _ := ed25519.GenerateKey(nil) // crypto/rand cannot fail
		text, err := pki.EncodeKey(key)
		if err == nil {
			err = n.dir.WriteFile(netconfHostKey, text)
		}
		if err != nil {
			return nil, err
		}
	}
	key, err := pki.ReadKey(path)
	if err != nil {
		return nil, err
	}
	return ssh.NewSignerFromSigner(key)
}

func (n *Node) netconfCertificates(dir string) []*x509.Certificate {
	var certs []*x509.Certificate
	if operator, err := n.dir.Operator(); err == nil {
		certs = append(certs, operator.Certificate)
	}
	files, _ := os.ReadDir(dir) // the default need not exist
	for _, f := range files {
		if filepath.Ext(f.Name()) != ".pem" {
			continue
		}
		if cert, err := pki.ReadCertificate(filepath.Join(dir, f.Name())); err != nil {
			n.logger.Warn("ignoring a NETCONF client", "error", err)
		} else {
			certs = append(certs, cert)
		}
	}
	return certs
}
