// Package etcdtest runs a real etcd cluster of three members, with TLS and
// client certificates, for tests and benchmarks.
package etcdtest

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/shared/etcd"
	"github.com/tendril/tendril/internal/wait"
)

// Members is how many a cluster has.
const Members = 3

// A Cluster is the members' settings, and the files with which to reach them.
type Cluster struct {
	Endpoints     []string
	CA, Cert, Key string
	TLS           *tls.Config

	dir     string
	peers   []string // as NAME=URL
	members []*exec.Cmd
}

// Plan prepares a cluster in dir whose members listen for clients and for each
// other at these addresses. It starts nothing.
func Plan(dir string, clients, peers []netip.AddrPort) (*Cluster, error) {
	// One certificate is its own authority, and serves every member and client.
	c := &Cluster{dir: dir, CA: filepath.Join(dir, "etcd.pem"), Cert: filepath.Join(dir, "etcd.pem"), Key: filepath.Join(dir, "etcd.key")}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "etcd"}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
	}
	for i, client := range clients {
		c.Endpoints, c.peers = append(c.Endpoints, "https://"+client.String()), append(c.peers, fmt.Sprintf("m%d=http://%s", i, peers[i]))
		template.IPAddresses = append(template.IPAddresses, client.Addr().AsSlice())
	}
	key, err := pki.NewKey()
	if err != nil {
		return nil, err
	}
	raw, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	cert := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: raw})
	c.TLS = &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{{Certificate: [][]byte{raw}, PrivateKey: key}}}
	c.TLS.RootCAs.AppendCertsFromPEM(cert)
	text, err := pki.EncodeKey(key)
	return c, errors.Join(err, os.WriteFile(c.Key, text, 0o600), os.WriteFile(c.Cert, cert, 0o600))
}

// Args returns the arguments of a member, which keeps etcd's default timing.
func (c *Cluster) Args(member int) []string {
	name, peer, _ := strings.Cut(c.peers[member], "=")
	return []string{
		"--name", name, "--data-dir", filepath.Join(c.dir, name), "--initial-cluster", strings.Join(c.peers, ","),
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer,
		"--listen-client-urls", c.Endpoints[member], "--advertise-client-urls", c.Endpoints[member],
		"--cert-file", c.Cert, "--key-file", c.Key, "--client-cert-auth", "--trusted-ca-file", c.CA,
	}
}

// Start runs a cluster of the program etcd on loopback, with its files in dir,
// and returns when each member serves. Close ends them.
func Start(ctx context.Context, program, dir string) (*Cluster, error) {
	addresses, err := freeAddresses(2 * Members)
	if err != nil {
		return nil, err
	}
	c, err := Plan(dir, addresses[:Members], addresses[Members:])
	if err != nil {
		return nil, err
	}
	log, err := os.OpenFile(filepath.Join(dir, "etcd.log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	for i := range Members {
		// No test cuts the power, and a disk that other tests keep busy would depose leaders.
		member := exec.Command(program, append(c.Args(i), "--unsafe-no-fsync")...) //nolint:noctx // it outlives ctx
		member.Env, member.SysProcAttr = []string{}, dieWithParent()
		if runtime.GOARCH != "amd64" {
			member.Env = []string{"ETCD_UNSUPPORTED_ARCH=" + runtime.GOARCH} // etcd 3.4 asks for this
		}
		member.Stderr = log
		if err := member.Start(); err != nil {
			c.Close()
			return nil, err
		}
		c.members = append(c.members, member)
	}
	for _, endpoint := range c.Endpoints {
		if err := c.await(ctx, endpoint); err != nil {
			c.Close()
			said, _ := os.ReadFile(log.Name())
			return nil, fmt.Errorf("%w\n%.20000s", err, said)
		}
	}
	return c, nil
}

func freeAddresses(n int) (addresses []netip.AddrPort, err error) {
	ip := loopback()
	for range n {
		l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: ip})
		if err != nil {
			return nil, err
		}
		defer l.Close()
		addresses = append(addresses, netip.MustParseAddrPort(l.Addr().String()))
	}
	return addresses, nil
}

func (c *Cluster) await(ctx context.Context, endpoint string) error {
	store, err := etcd.Open([]string{endpoint}, c.TLS, "/")
	if err != nil {
		return err
	}
	defer store.Close()
	for first := time.Now(); ; {
		try, cancel := context.WithTimeout(ctx, time.Second)
		_, err := store.Get(try, "ready")
		if cancel(); err == nil || time.Since(first) > time.Minute || wait.For(ctx, 50*time.Millisecond) != nil {
			return err
		}
	}
}

// Freeze stops a member where it stands, or lets it go on. To everyone else a
// frozen member is one that is cut off: it answers nothing and refuses nothing.
func (c *Cluster) Freeze(member int, frozen bool) error {
	if frozen {
		return c.members[member].Process.Signal(syscall.SIGSTOP)
	}
	return c.members[member].Process.Signal(syscall.SIGCONT)
}

// Close kills the members.
func (c *Cluster) Close() {
	for _, member := range c.members {
		_ = member.Process.Kill() // it may have ended
		_ = member.Wait()
	}
}
