package main

import (
	"errors"
	"fmt"

	"github.com/tendril/tendril/rendezvous/rpc"
)

// An exitCode ends the program with that status and no further message.
type exitCode int

func (e exitCode) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

const (
	exitFailure     exitCode = 1
	exitUsage       exitCode = 2
	exitUnreachable exitCode = 3
	exitRefused     exitCode = 4
)

// A usageError is a command line that makes no sense.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func exitCodeOf(err error) exitCode {
	switch {
	case errors.As(err, new(usageError)):
		return exitUsage
	case rpc.Unanswered(err):
		return exitUnreachable
	case rpc.Is(err, rpc.Unauthorized), rpc.Is(err, rpc.Forbidden):
		return exitRefused
	}
	return exitFailure
}
