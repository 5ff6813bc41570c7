package audit

import (
	"bytes"
	"context"
	"crypto"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/tendril/tendril/acp/pki"
)

// Checkpoints is a place outside the supervisors that keeps the latest
// checkpoint of each node, such as the store that they share.
type Checkpoints interface {
	// Get returns nil if there is none.
	Get(ctx context.Context, node string) ([]byte, error)
	Put(ctx context.Context, node string, checkpoint []byte) error
}

// A Checkpoint is a node's signed word that its log had Size events and this Root.
//
// It travels as a signed note of four lines: "tendril/log/NODE", the size, the
// root, and the node's certificate. With the domain's CA it verifies for good,
// even after that certificate has expired or been revoked.
type Checkpoint struct {
	Node string
	Size uint64
	Root tlog.Hash
}

// The purposes of a signed note, with which its first line begins.
const (
	ofLog    = "tendril/log/"
	ofBundle = "tendril/bundle/"
)

// maxCheckpoint is the size in bytes of the largest signed checkpoint.
const maxCheckpoint = 8 << 10

// Sign returns the checkpoint that a node signs for a tree.
func Sign(node pki.Credential, size uint64, root tlog.Hash) ([]byte, error) {
	return sign(ofLog, node, size, root)
}

func sign(purpose string, node pki.Credential, size uint64, root tlog.Hash) ([]byte, error) {
	text := fmt.Sprintf("%s%s\n%d\n%s\n%s\n", purpose, node.Name, size, root, base64.StdEncoding.EncodeToString(node.Certificate.Raw))
	return note.Sign(&note.Note{Text: text}, nodeKey{purpose + node.Name, node.Certificate, node.Key})
}

// OpenCheckpoint verifies that a node of ca's domain signed a checkpoint.
func OpenCheckpoint(signed []byte, ca *x509.Certificate) (Checkpoint, error) {
	return openNote(ofLog, signed, ca)
}

func openNote(purpose string, signed []byte, ca *x509.Certificate) (c Checkpoint, err error) {
	lines := strings.SplitN(string(signed), "\n", 5)
	if len(lines) < 5 || len(signed) > maxCheckpoint {
		return c, errors.New("it is not a signed checkpoint")
	}
	raw, _ := base64.StdEncoding.DecodeString(lines[3]) // what is left of bad text fails to parse
	cert, err := x509.ParseCertificate(raw)
	if err != nil {
		return c, fmt.Errorf("its certificate is damaged: %w", err)
	}
	if !bytes.Equal(cert.RawIssuer, ca.RawSubject) || cert.CheckSignatureFrom(ca) != nil {
		return c, errors.New("its signer is not of this domain")
	}
	id, err := pki.IdentityOf(cert)
	if err != nil || id.Kind != pki.Node || lines[0] != purpose+id.Name {
		return c, errors.New("its signer is not the node that it names")
	}
	if _, err := note.Open(signed, note.VerifierList(nodeKey{name: lines[0], cert: cert})); err != nil {
		return c, fmt.Errorf("it does not bear the signature of %s", id.Name)
	}
	c.Node = id.Name
	if c.Size, err = strconv.ParseUint(lines[1], 10, 62); err == nil {
		c.Root, err = tlog.ParseHash(lines[2])
	}
	return c, err
}

// openCheckpointOf is [OpenCheckpoint] for one that must be a certain node's.
func openCheckpointOf(node string, signed []byte, ca *x509.Certificate) (Checkpoint, error) {
	c, err := OpenCheckpoint(signed, ca)
	if err == nil && c.Node != node {
		err = fmt.Errorf("it is that of %s", c.Node)
	}
	if err != nil {
		return c, fmt.Errorf("the checkpoint of %s: %w", node, err)
	}
	return c, nil
}

// nodeKey signs and verifies notes with a node's P-256 key.
type nodeKey struct {
	name string
	cert *x509.Certificate
	key  crypto.Signer
}

func (k nodeKey) Name() string { return k.name }

func (k nodeKey) KeyHash() uint32 {
	sum := sha256.Sum256(k.cert.RawSubjectPublicKeyInfo)
	return binary.BigEndian.Uint32(sum[:])
}

func (k nodeKey) Sign(text []byte) ([]byte, error) {
	return crypto.SignMessage(k.key, rand.Reader, text, crypto.SHA256)
}

func (k nodeKey) Verify(text, signature []byte) bool {
	return k.cert.CheckSignature(x509.ECDSAWithSHA256, text, signature) == nil
}
