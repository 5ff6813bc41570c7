package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
)

// A Credential is a certificate with its private key.
type Credential struct {
	Identity
	Domain      string
	Certificate *x509.Certificate
	Key         crypto.Signer
}

// NewCredential pairs a certificate with its key.
func NewCredential(cert *x509.Certificate, key crypto.Signer) (Credential, error) {
	id, domain, err := describe(cert)
	if err != nil {
		return Credential{}, err
	}
	if !sameKey(cert.PublicKey, key.Public()) {
		return Credential{}, fmt.Errorf("the key does not belong to the certificate of %s", id.Name)
	}
	return Credential{Identity: id, Domain: domain, Certificate: cert, Key: key}, nil
}

// TLS returns the credential in the form that crypto/tls takes.
func (c Credential) TLS() tls.Certificate {
	return tls.Certificate{Certificate: [][]byte{c.Certificate.Raw}, PrivateKey: c.Key, Leaf: c.Certificate}
}

// NewKey makes a P-256 key, which every ACP node must accept (RFC 8994 §6.2.1).
func NewKey() (crypto.Signer, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) }

// IsRegistrar reports whether a certificate has the id-kp-cmcRA key usage,
// which a client demands of an EST server (RFC 7030 §3.6.1).
func IsRegistrar(cert *x509.Certificate) bool {
	return slices.ContainsFunc(cert.UnknownExtKeyUsage, oidRegistrar.Equal)
}

func sameKey(a, b crypto.PublicKey) bool {
	key, ok := a.(interface{ Equal(crypto.PublicKey) bool })
	return ok && key.Equal(b)
}

// checkStrength refuses keys weaker than RSA-2048 and P-256 (RFC 8994 §6.2.1).
func checkStrength(key crypto.PublicKey) error {
	switch key := key.(type) {
	case *ecdsa.PublicKey:
		if key.Params().BitSize >= 256 {
			return nil
		}
	case *rsa.PublicKey:
		if key.N.BitLen() >= 2048 {
			return nil
		}
	case ed25519.PublicKey:
		return nil
	}
	return errors.New("the key is too weak or of an unknown type: use P-256, RSA-2048 or stronger")
}
