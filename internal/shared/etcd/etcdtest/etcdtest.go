// Package etcdtest runs a real etcd cluster of three members on loopback, with
// TLS and client certificates, for tests and benchmarks.
package etcdtest

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/shared/etcd"
	"github.com/tendril/tendril/internal/wait"
)

// Members is how many a cluster has.
const Members = 3

// A Cluster is running members and the files with which to reach them.
type Cluster struct {
	Endpoints     []string
	CA, Cert, Key string
	TLS           *tls.Config

	members []*exec.Cmd
}

// Start runs the program etcd with its default timing and its files in dir, and
// returns when each member serves. Close ends them.
func Start(ctx context.Context, program, dir string) (*Cluster, error) {
	c := &Cluster{CA: filepath.Join(dir, "ca.pem"), Cert: filepath.Join(dir, "etcd.pem"), Key: filepath.Join(dir, "etcd.key")}
	addresses, err := freeAddresses(2 * Members)
	if err = errors.Join(err, c.issue()); err != nil {
		return nil, err
	}
	var peers []string
	for i := range Members {
		c.Endpoints, peers = append(c.Endpoints, "https://"+addresses[i]), append(peers, fmt.Sprintf("m%d=http://%s", i, addresses[Members+i]))
	}
	for i, endpoint := range c.Endpoints {
		name, peer, _ := strings.Cut(peers[i], "=")
		member := exec.Command(program, "--name", name, "--data-dir", filepath.Join(dir, name), "--initial-cluster", strings.Join(peers, ","), //nolint:noctx // it outlives ctx
			"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--listen-client-urls", endpoint, "--advertise-client-urls", endpoint,
			"--cert-file", c.Cert, "--key-file", c.Key, "--client-cert-auth", "--trusted-ca-file", c.CA)
		member.Env, member.SysProcAttr = []string{"ETCD_UNSUPPORTED_ARCH=arm64"}, dieWithParent()
		if err := member.Start(); err != nil {
			c.Close()
			return nil, err
		}
		c.members = append(c.members, member)
	}
	for _, endpoint := range c.Endpoints {
		if err := c.await(ctx, endpoint); err != nil {
			c.Close()
			return nil, err
		}
	}
	return c, nil
}

// issue makes one certificate, which is good for loopback as server and client.
func (c *Cluster) issue() error {
	authority, err := pki.NewAuthority("etcd.test")
	if err != nil {
		return err
	}
	keyring, err := authority.IssueNode("etcd", false)
	if err != nil {
		return err
	}
	key, err := pki.EncodeKey(keyring.Node().Key)
	c.TLS = &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: keyring.Trust().Pool(), Certificates: []tls.Certificate{keyring.Node().TLS()}}
	return errors.Join(err, os.WriteFile(c.Key, key, 0o600),
		os.WriteFile(c.CA, pki.EncodeCertificate(authority.Certificate()), 0o600),
		os.WriteFile(c.Cert, pki.EncodeCertificate(keyring.Node().Certificate), 0o600))
}

func freeAddresses(n int) (addresses []string, err error) {
	for range n {
		l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			return nil, err
		}
		defer l.Close()
		addresses = append(addresses, l.Addr().String())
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
