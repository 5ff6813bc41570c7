//go:build !linux

package media

import (
	"context"
	"errors"
	"net/netip"
	"time"
)

// Watch implements [Media] by polling.
func (Host) Watch(ctx context.Context, changed func()) error {
	for {
		changed()
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Second):
		}
	}
}

func mayHarden() bool { return false }

func isSlow(string) bool { return false }

func openPacket(Interface, func(netip.AddrPort, []byte)) (Port, error) {
	return nil, errors.ErrUnsupported
}
