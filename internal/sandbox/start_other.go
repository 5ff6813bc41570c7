//go:build !linux

package sandbox

import (
	"context"
	"errors"
)

// Start fails: only Linux can confine a program.
func Start(context.Context, Spec) (*Process, error) {
	return nil, errors.New("it cannot be confined on a system other than Linux")
}
