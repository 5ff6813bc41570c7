package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"github.com/tendril/tendril/internal/textfile"
)

const maxPEMFile = 1 << 20

// EncodeCertificate returns a certificate as PEM.
func EncodeCertificate(cert *x509.Certificate) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw})
}

// EncodeKey returns a private key as PEM: an ECDSA key in SEC 1, which SSH
// clients such as paramiko can read too, and any other in PKCS #8.
func EncodeKey(key crypto.Signer) (_ []byte, err error) {
	block := &pem.Block{Type: "PRIVATE KEY"}
	if ec, ok := key.(*ecdsa.PrivateKey); ok {
		block.Type = "EC PRIVATE KEY"
		block.Bytes, err = x509.MarshalECPrivateKey(ec)
	} else {
		block.Bytes, err = x509.MarshalPKCS8PrivateKey(key)
	}
	if err != nil {
		return nil, err
	}
	return pem.EncodeToMemory(block), nil
}

// ReadCertificate returns the first certificate in a PEM file.
func ReadCertificate(path string) (*x509.Certificate, error) {
	block, err := readBlock(path, "CERTIFICATE")
	if err != nil {
		return nil, err
	}
	cert, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return cert, nil
}

// ReadKey returns the first private key in a PEM file: PKCS #8, SEC 1 or PKCS #1.
func ReadKey(path string) (crypto.Signer, error) {
	block, err := readBlock(path, "PRIVATE KEY")
	if err != nil {
		return nil, err
	}
	var key any
	switch {
	case block.Type == "ENCRYPTED PRIVATE KEY" || block.Headers["DEK-Info"] != "":
		err = errors.New("the key is encrypted: decrypt it with `openssl pkey`")
	case block.Type == "EC PRIVATE KEY":
		key, err = x509.ParseECPrivateKey(block.Bytes)
	case block.Type == "RSA PRIVATE KEY":
		key, err = x509.ParsePKCS1PrivateKey(block.Bytes)
	default:
		key, err = x509.ParsePKCS8PrivateKey(block.Bytes)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	signer, ok := key.(crypto.Signer)
	if !ok {
		return nil, fmt.Errorf("%s: this type of key cannot sign", path)
	}
	return signer, nil
}

// ReadCredential reads a certificate and its key from two PEM files.
func ReadCredential(certPath, keyPath string) (Credential, error) {
	cert, err := ReadCertificate(certPath)
	if err != nil {
		return Credential{}, err
	}
	key, err := ReadKey(keyPath)
	if err != nil {
		return Credential{}, err
	}
	credential, err := NewCredential(cert, key)
	if err != nil {
		return Credential{}, fmt.Errorf("%s and %s: %w", certPath, keyPath, err)
	}
	return credential, nil
}

func readBlock(path, kind string) (*pem.Block, error) {
	rest, err := textfile.ReadFile(path, maxPEMFile)
	if err != nil {
		return nil, err
	}
	for {
		var block *pem.Block
		if block, rest = pem.Decode(rest); block == nil {
			return nil, fmt.Errorf("%s holds no %s in PEM form", path, strings.ToLower(kind))
		}
		if strings.HasSuffix(block.Type, kind) {
			return block, nil
		}
	}
}
