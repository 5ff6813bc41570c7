package netconf

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/semaphore"

	"github.com/tendril/tendril/internal/textfile"
)

// A Device says where a NETCONF server is, and how each end knows the other.
type Device struct {
	// Name is what actions call the device.
	Name string `yaml:"name"`
	// Address is a host, with a port unless that is 830.
	Address string `yaml:"address"`
	// HostKey is the device's public key, as in a .pub or known_hosts file. It is required.
	HostKey string `yaml:"host-key"`
	// User logs in with the private key in KeyFile or the password in PasswordFile.
	User         string `yaml:"user"`
	KeyFile      string `yaml:"key-file"`
	PasswordFile string `yaml:"password-file"`
	// ConfirmTimeout is how long the device keeps a change that is not
	// confirmed. Zero is a minute, which is twice the gate's lease.
	ConfirmTimeout time.Duration `yaml:"confirm-timeout"`
	// Modules holds the namespaces of modules that the device's hello leaves out.
	Modules map[string]string `yaml:"modules"`
}

const (
	maxReaders = 4 // sessions to one device, beside the one that writes
	maxSecret  = 64 << 10
)

type device struct {
	Device
	login   *ssh.ClientConfig
	readers *semaphore.Weighted

	mu sync.Mutex
	// held has the device's locks, from a change until its confirmation.
	held   *session
	expiry *time.Timer
}

func newDevice(d Device) (*device, error) {
	d.ConfirmTimeout = cmp.Or(d.ConfirmTimeout, time.Minute)
	switch {
	case d.Name == "" || strings.TrimFunc(d.Name, isNameRune) != "":
		return nil, errors.New("its name must be letters, digits, dots, dashes and underscores")
	case d.Address == "" || d.User == "":
		return nil, errors.New("it needs an address and a user")
	case d.ConfirmTimeout < time.Second || d.ConfirmTimeout > time.Hour:
		return nil, fmt.Errorf("confirm-timeout is %s and must be from 1s to 1h", d.ConfirmTimeout)
	}
	if _, _, err := net.SplitHostPort(d.Address); err != nil {
		d.Address = net.JoinHostPort(strings.Trim(d.Address, "[]"), "830")
	}
	hostKey, _, _, _, err := ssh.ParseAuthorizedKey([]byte(d.HostKey))
	if err != nil {
		return nil, errors.New(`host-key must be the device's public key, such as "ssh-ed25519 AAAA...": copy it from the device's console`)
	}
	auth, err := d.credential()
	if err != nil {
		return nil, err
	}
	login := &ssh.ClientConfig{User: d.User, Auth: auth, HostKeyCallback: expect(hostKey), HostKeyAlgorithms: []string{hostKey.Type()}}
	if hostKey.Type() == ssh.KeyAlgoRSA {
		login.HostKeyAlgorithms = []string{ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256}
	}
	return &device{Device: d, login: login, readers: semaphore.NewWeighted(maxReaders)}, nil
}

func expect(want ssh.PublicKey) ssh.HostKeyCallback {
	return func(_ string, _ net.Addr, got ssh.PublicKey) error {
		if bytes.Equal(got.Marshal(), want.Marshal()) {
			return nil
		}
		return fmt.Errorf("its host key is %s, not the configured %s: if the device was replaced, update host-key",
			ssh.FingerprintSHA256(got), ssh.FingerprintSHA256(want))
	}
}

func (d Device) credential() ([]ssh.AuthMethod, error) {
	if (d.KeyFile == "") == (d.PasswordFile == "") {
		return nil, errors.New("it needs either a key-file or a password-file")
	}
	secret, err := textfile.ReadFile(d.KeyFile+d.PasswordFile, maxSecret)
	if err != nil {
		return nil, err
	}
	if d.PasswordFile != "" {
		return []ssh.AuthMethod{ssh.Password(strings.TrimRight(string(secret), "\r\n"))}, nil
	}
	signer, err := ssh.ParsePrivateKey(secret)
	if err != nil {
		return nil, fmt.Errorf("%s is not a private key without a passphrase: %w", d.KeyFile, err)
	}
	return []ssh.AuthMethod{ssh.PublicKeys(signer)}, nil
}

// look runs f on a new session. That the gate's check of a change logs in
// afresh is what shows that the change has not locked this node out.
func (d *device) look(ctx context.Context, f func(*session) error) error {
	if err := d.readers.Acquire(ctx, 1); err != nil {
		return d.blame(err)
	}
	defer d.readers.Release(1)
	s, err := d.dial(ctx)
	if err != nil {
		return d.blame(err)
	}
	defer s.close()
	return d.blame(f(s))
}

func (d *device) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("device %s: %w", d.Name, err)
}
