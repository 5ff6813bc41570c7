package shared

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"fmt"
)

// SealWith gives the election a secret that all the supervisors hold and the
// store does not. Call it before [Election.Seal] and [Election.Unseal].
func (e *Election) SealWith(secret []byte) error {
	key, err := hkdf.Key(sha256.New, secret, nil, "tendril shared secrets", 32)
	if err != nil {
		return err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return err
	}
	e.cipher, err = cipher.NewGCMWithRandomNonce(block)
	return err
}

// Seal returns a write that only a supervisor can read, and only under that key.
func (e *Election) Seal(key string, value []byte) Write {
	return Write{key, e.cipher.Seal(nil, nil, value, []byte(key))}
}

// Unseal returns the value that [Election.Seal] was given.
func (e *Election) Unseal(entry Entry) ([]byte, error) {
	value, err := e.cipher.Open(nil, nil, entry.Value, []byte(entry.Key))
	if err != nil {
		return nil, fmt.Errorf("the shared key %s is damaged: %w", entry.Key, err)
	}
	return value, nil
}
