package enrol

import (
	"context"
	"crypto"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"iter"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/tendril/tendril/acp/pki"
)

// A Proxy is a neighbour that offers to relay to its registrar.
type Proxy interface {
	Dial(context.Context) (net.Conn, error)
	String() string
}

// ErrNoProxy means that no neighbour offered to relay.
var ErrNoProxy = errors.New("no neighbour answered")

// Through calls try with one proxy after another until it succeeds, the
// registrar refuses, or proxies ends. The sequence may repeat a proxy, and each
// has a back-off of its own (RFC 8995 §4.1).
func Through[P Proxy](proxies iter.Seq[P], try func(Dialer) error) error {
	const maxProxies = 64
	type attempts struct {
		pause time.Duration
		next  time.Time
		err   error
	}
	var order []string
	tried := map[string]attempts{}
	for proxy := range proxies {
		name := proxy.String()
		past, known := tried[name]
		if time.Now().Before(past.next) {
			continue
		}
		err := try(proxy.Dial)
		if err == nil || errors.Is(err, ErrRefused) {
			return err
		}
		if !known {
			if order = append(order, name); len(order) > maxProxies {
				delete(tried, order[0])
				order = order[1:]
			}
		}
		pause := min(max(2*past.pause, time.Second), time.Minute)
		tried[name] = attempts{pause, time.Now().Add(pause), fmt.Errorf("through %s: %w", name, err)}
	}
	if len(order) == 0 {
		return ErrNoProxy
	}
	var failures []error
	for _, name := range order {
		failures = append(failures, tried[name].err)
	}
	return errors.Join(failures...)
}

// An Enrolment is what a new node has got, and from whom.
type Enrolment struct {
	*pki.Keyring
	Registrar pki.Member
}

// Join enrols a new node, which asks for a name and is given it unless the
// invitation has one. Store the key first: only the same key can use the token
// again if the answer is lost.
func Join(ctx context.Context, dial Dialer, token Token, name string, key crypto.Signer) (Enrolment, error) {
	c := client{dial: dial}
	offered, err := c.do(ctx, http.MethodGet, pathCACerts, nil)
	if err != nil {
		return Enrolment{}, err
	}
	i := slices.IndexFunc(offered, func(cert *x509.Certificate) bool { return sha256.Sum256(cert.Raw) == token.pin })
	if i < 0 {
		return Enrolment{}, fmt.Errorf("the token is for another domain than that of %q", offered[0].Subject.CommonName)
	}

	var trust *pki.Trust
	var registrar pki.Member
	c.password = token.password()
	c.verify = func(chain []*x509.Certificate) error {
		if trust == nil {
			trust = pki.NewTrust(pki.DomainOf(chain[0]), offered[i])
		}
		id, err := verifyRegistrar(trust, chain)
		registrar = id.Member(pki.Serial(chain[0]))
		return err
	}
	node, err := c.certify(ctx, pathEnrol, name, key)
	if err != nil {
		return Enrolment{}, err
	}

	agentKey, err := pki.NewKey()
	if err != nil {
		return Enrolment{}, err
	}
	c.password, c.node = "", &node
	agent, err := c.certify(ctx, pathForAgent, pki.AgentOf(node.Name).Name, agentKey)
	if err != nil {
		return Enrolment{}, err
	}
	return Enrolment{pki.NewKeyring(trust, node, agent), registrar}, nil
}
