package membership

import (
	"context"
	"crypto/x509"
	"errors"
	"time"

	"github.com/tendril/tendril/acp/enrol"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/statedir"
	"github.com/tendril/tendril/internal/wait"
)

// The pause after an attempt to renew grows from the first to the last.
const (
	firstPause = 250 * time.Millisecond
	lastPause  = time.Minute
)

func (s *Service) keepRenewed(ctx context.Context) {
	var pause time.Duration
	for wait.For(ctx, max(pause, min(untilRenewal(s.keyring), round))) == nil {
		if untilRenewal(s.keyring) > 0 {
			pause = 0
			continue
		}
		pause = min(max(2*pause, firstPause), lastPause)
		if err := s.renew(ctx); err == nil {
			s.c.Logger.Info("renewed the node's certificate", "expires", s.keyring.Node().Certificate.NotAfter)
		} else if ctx.Err() == nil {
			s.c.Logger.Warn("cannot renew the node's certificate", "expires", s.keyring.Node().Certificate.NotAfter, "error", err)
		}
	}
}

func untilRenewal(keyring *pki.Keyring) time.Duration {
	node, agent := keyring.Node().Certificate, keyring.Agent().Certificate
	if keyring.Node().Has(pki.Supervisor) && premature(node) {
		return 0
	}
	return min(time.Until(pki.RenewalTime(node)), time.Until(pki.RenewalTime(agent)))
}

// premature reports a certificate from the future. A supervisor replaces its
// own, which it may have issued while its clock was ahead.
func premature(cert *x509.Certificate) bool { return time.Now().Before(cert.NotBefore) }

func (s *Service) renew(ctx context.Context) error {
	if s.authority != nil {
		return renewSupervisor(s.authority, s.keyring, s.c.Dir)
	}
	through := func(dial enrol.Dialer) error {
		node, agent, err := enrol.Renew(ctx, dial, s.keyring)
		if err != nil {
			return err
		}
		return install(s.keyring, s.c.Dir, node, agent)
	}
	if time.Now().Before(s.keyring.Node().Certificate.NotAfter) {
		return through(s.dialRegistrar)
	}
	// No neighbour will form a channel now, but any will relay (RFC 8994 §6.2.5.5).
	seeking, cancel := context.WithTimeout(ctx, 2*lastPause)
	defer cancel()
	return enrol.Through(s.c.ACP.Proxies(seeking), through)
}

// install uses new credentials even if they cannot be saved: a full disk must not cut a node off.
func install(keyring *pki.Keyring, dir *statedir.Dir, node, agent pki.Credential) error {
	keyring.Renew(node, agent)
	return errors.Join(dir.SaveCertificate(node.Certificate), dir.SaveCertificate(agent.Certificate))
}

// renewOwn renews whichever of the credentials in a supervisor's directory are due.
func renewOwn(authority *pki.Authority, keyring *pki.Keyring, dir *statedir.Dir) error {
	return errors.Join(renewSupervisor(authority, keyring, dir), renewOperator(authority, dir))
}

func renewSupervisor(authority *pki.Authority, keyring *pki.Keyring, dir *statedir.Dir) (err error) {
	if untilRenewal(keyring) > 0 {
		return nil
	}
	node, agent := keyring.Node(), keyring.Agent()
	if node.Certificate, err = authority.Renew(node.Certificate); err != nil {
		return err
	}
	if agent.Certificate, err = authority.CertifyAgent(node.Certificate, agent.Key.Public()); err != nil {
		return err
	}
	return install(keyring, dir, node, agent)
}

func renewOperator(authority *pki.Authority, dir *statedir.Dir) error {
	operator, err := dir.Operator()
	if err != nil || operator.Name != pki.Operator().Name {
		return err
	}
	if time.Now().Before(pki.RenewalTime(operator.Certificate)) && !premature(operator.Certificate) {
		return nil
	}
	cert, err := authority.Renew(operator.Certificate)
	if errors.Is(err, pki.ErrDenied) {
		return nil // it has been revoked
	} else if err != nil {
		return err
	}
	return dir.SaveCertificate(cert)
}
