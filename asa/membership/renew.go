package membership

import (
	"context"
	"crypto/x509"
	"errors"
	"time"

	"github.com/tendril/tendril/acp/enrol"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/statedir"
)

// The pause after an attempt to renew grows from the first to the last.
const (
	firstPause = 250 * time.Millisecond
	lastPause  = time.Minute
)

func (s *Service) keepRenewed(ctx context.Context) {
	var pause time.Duration
	for sleep(ctx, max(pause, min(untilRenewal(s.keyring), round))) {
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
	return min(untilDue(keyring.Node().Certificate), untilDue(keyring.Agent().Certificate))
}

// untilDue counts a certificate from the future as due now: it may have been
// issued while the supervisor's clock was ahead, and would never become usable.
func untilDue(cert *x509.Certificate) time.Duration {
	if time.Now().Before(cert.NotBefore) {
		return 0
	}
	return time.Until(pki.RenewalTime(cert))
}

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
	if _, _, err := s.keyring.Trust().VerifyDER(s.keyring.Node().Certificate.Raw); err == nil {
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
	if err != nil || operator.Name != pki.Operator().Name || untilDue(operator.Certificate) > 0 {
		return err
	}
	cert, err := authority.Renew(operator.Certificate)
	if errors.Is(err, pki.ErrDenied) {
		return nil // it has been revoked
	} else if err != nil {
		return err
	}
	return dir.SaveCertificate(cert)
}
