//go:build !linux

package testnet

import (
	"fmt"
	"os"
)

var errNotLinux = fmt.Errorf("%w: it is not Linux", ErrUnsupported)

// Hold is the body of `tendril lab hold`, which only Linux has.
func Hold() error { return errNotLinux }

func (n *Namespaces) startHolder(string, *os.File) error { return errNotLinux }
func (n *Namespaces) killHolder() error                  { return errNotLinux }
func borrowTerminal(*Process) (restore func(), ok bool)  { return nil, false }
