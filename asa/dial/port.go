package dial

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"
)

const connectTimeout = 5 * time.Second

// A port is a number that callers dial, and what stands behind it.
type port struct {
	number uint16
	target string
	open   func(context.Context) (io.ReadWriteCloser, error)
}

func parsePort(text string) (port, error) {
	number, target, mapped := strings.Cut(text, "=")
	n, err := strconv.ParseUint(strings.TrimSpace(number), 10, 16)
	if err != nil || n == 0 {
		return port{}, fmt.Errorf("cannot expose %q: start with a port from 1 to 65535, as in 22 or 2222=127.0.0.1:22", text)
	}
	p := port{number: uint16(n), target: strings.TrimSpace(target)}
	scheme, rest, _ := strings.Cut(p.target, ":")
	_, addressErr := netip.ParseAddrPort(p.target)
	switch words := strings.Fields(rest); {
	case !mapped:
		p.open = dialFirst("tcp", fmt.Sprintf("127.0.0.1:%d", n), fmt.Sprintf("[::1]:%d", n))
	case addressErr == nil:
		p.open = dialFirst("tcp", p.target)
	case strings.EqualFold(scheme, "unix") && len(words) > 0:
		p.open = dialFirst("unix", strings.TrimSpace(rest))
	case strings.EqualFold(scheme, "exec") && len(words) > 0:
		p.open = func(context.Context) (io.ReadWriteCloser, error) { return start(words) }
	default:
		return port{}, fmt.Errorf("cannot expose %q: after = give ADDRESS:PORT in numbers, unix:PATH or exec:COMMAND", text)
	}
	return p, nil
}

func (p port) String() string {
	if p.target == "" {
		return strconv.Itoa(int(p.number))
	}
	return fmt.Sprintf("%d=%s", p.number, p.target)
}

func dialFirst(network string, addresses ...string) func(context.Context) (io.ReadWriteCloser, error) {
	return func(ctx context.Context) (_ io.ReadWriteCloser, first error) {
		dialer := net.Dialer{Timeout: connectTimeout}
		for _, address := range addresses {
			conn, err := dialer.DialContext(ctx, network, address)
			if err == nil {
				return conn, nil
			}
			if first == nil {
				first = err
			}
		}
		return nil, first
	}
}
