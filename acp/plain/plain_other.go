//go:build !linux

package plain

import (
	"errors"
	"io"

	"github.com/tendril/tendril/grasp"
)

// A Network is GRASP on bare interfaces.
type Network struct {
	grasp.BareNetwork
	io.Closer
}

// Open fails on this system.
func Open(...string) (*Network, error) { return nil, errors.New("plain GRASP needs Linux") }
