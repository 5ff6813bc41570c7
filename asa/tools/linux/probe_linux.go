package linux

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"
)

const (
	icmpHeaderSize = 8
	defaultPayload = 56 // as ping's
)

// Probe implements [Kernel]. A ping needs CAP_NET_RAW, or a group within
// net.ipv4.ping_group_range.
func (k *Netlink) Probe(ctx context.Context, p Probe) (total ProbeResult, err error) {
	k.mu.Lock()
	zone, err := k.index(p.To.Zone())
	k.mu.Unlock()
	if err != nil {
		return total, err
	}
	p = p.WithDefaults()
	attempts := make([]attempt, p.Count)
	err = k.inside(func() error {
		for i := range attempts {
			attempts[i] = attempt{Probe: p, zone: zone, token: rand.Uint32()}
			if err := attempts[i].open(); err != nil {
				return err
			}
		}
		return nil
	})
	waiting, cancel := context.WithTimeout(ctx, time.Duration(p.Timeout))
	defer cancel()
	var running sync.WaitGroup
	for i := range attempts {
		if a := &attempts[i]; a.socket != nil {
			defer a.socket.Close()
			if err == nil {
				running.Go(func() { a.run(waiting) })
			}
		}
	}
	running.Wait()
	for _, a := range attempts {
		total.Add(a.result)
	}
	if total.Received > 0 && p.Size > 0 {
		k.forgetPathMTU(p)
	}
	return total, errors.Join(err, ctx.Err())
}

// forgetPathMTU drops a learnt path MTU that an answered probe has disproved.
// An earlier probe may have taught it, and the kernel would otherwise hold back
// large packets for ten minutes after a repair (RFC 1191 §6.3). It is only a
// cache, so a node without the privilege does without.
func (k *Netlink) forgetPathMTU(p Probe) {
	k.mu.Lock()
	defer k.mu.Unlock()
	d, err := k.lookup(Packet{From: p.From, To: p.To})
	if err != nil || d.MTU == 0 || d.MTU >= p.Size {
		return
	}
	if p.To.Is4() {
		_ = k.inside(func() error { return os.WriteFile(sysctlPath("net.ipv4.route.flush"), []byte("1"), 0) })
	} else if m, err := k.encodeRoute(Route{Destination: netip.PrefixFrom(p.To, 128), Origin: "unspec"}); err == nil {
		native.PutUint32(m[8:], unix.RTM_F_CLONED)
		_ = k.write(unix.RTM_DELROUTE, 0, m)
	}
}

// An attempt is one packet of a probe, on a socket of its own.
type attempt struct {
	Probe
	zone   uint32
	token  uint32 // an echo's identifier and sequence number
	socket *os.File
	raw    bool
	result ProbeResult
}

func (a *attempt) open() error {
	socket := func(kind int) (int, error) {
		protocol := int(protocols.number(Packet{To: a.To, Protocol: a.Protocol}.protocol()))
		return unix.Socket(int(family(a.To)), kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, protocol)
	}
	fd, err := socket(pick(a.Protocol == TCP, unix.SOCK_STREAM, unix.SOCK_DGRAM))
	if err != nil && a.Protocol == ICMP {
		a.raw = true
		if fd, err = socket(unix.SOCK_RAW); errors.Is(err, unix.EPERM) {
			return errors.New("a ping needs CAP_NET_RAW, or a group within net.ipv4.ping_group_range")
		}
	}
	if err != nil {
		return fmt.Errorf("open a socket for the probe: %w", err)
	}
	a.socket = os.NewFile(uintptr(fd), "probe")
	level, errorQueue, discovery := unix.IPPROTO_IP, unix.IP_RECVERR, unix.IP_MTU_DISCOVER
	if a.To.Is6() {
		level, errorQueue, discovery = unix.IPPROTO_IPV6, unix.IPV6_RECVERR, unix.IPV6_MTU_DISCOVER
	}
	// PROBE sets don't-fragment and ignores a path MTU learnt before a repair.
	return errors.Join(unix.SetsockoptInt(fd, level, errorQueue, 1),
		unix.SetsockoptInt(fd, level, discovery, pick(a.Size > 0, unix.IP_PMTUDISC_PROBE, unix.IP_PMTUDISC_WANT)))
}

func (a *attempt) sockaddr(addr netip.Addr, port uint16) unix.Sockaddr {
	if addr.Is4() {
		return &unix.SockaddrInet4{Addr: addr.As4(), Port: int(port)}
	}
	return &unix.SockaddrInet6{Addr: addr.As16(), Port: int(port), ZoneId: a.zone}
}

func (a *attempt) run(ctx context.Context) {
	a.result.Sent = 1
	start := time.Now()
	sent := false
	// A stream is writable once it is connected; the others become readable.
	_ = await(ctx, a.socket, pick(a.Protocol == TCP, syscall.RawConn.Write, syscall.RawConn.Read), func(fd int) bool {
		if !sent {
			sent = true
			if err := a.send(fd); err != nil && !errors.Is(err, unix.EINPROGRESS) {
				a.fail(fd, err)
				return true
			}
		}
		return a.receive(fd)
	})
	if a.result.Received > 0 {
		a.result.RTTs = []Duration{Duration(time.Since(start))}
	}
}

func (a *attempt) send(fd int) error {
	if a.From.IsValid() {
		if err := unix.Bind(fd, a.sockaddr(a.From, 0)); err != nil {
			return err
		}
	}
	if err := unix.Connect(fd, a.sockaddr(a.To, a.Port)); err != nil || a.Protocol == TCP {
		return err
	}
	packet := make([]byte, pick(a.Size > 0, a.Size-a.headers(), defaultPayload))
	if a.Protocol == ICMP {
		echo := icmp.Message{Type: pick[icmp.Type](a.To.Is6(), ipv6.ICMPTypeEchoRequest, ipv4.ICMPTypeEcho),
			Body: &icmp.Echo{ID: int(a.token >> 16), Seq: int(a.token & 0xffff), Data: packet}}
		var err error
		if packet, err = echo.Marshal(nil); err != nil {
			return err
		}
	}
	_, err := unix.Write(fd, packet)
	return err
}

// ours reports whether an ICMP message carries this attempt's echo. Only a raw
// socket sees those of others.
func (a *attempt) ours(message []byte) bool {
	return !a.raw || bytes.HasPrefix(value(message).from(4), binary.BigEndian.AppendUint32(nil, a.token))
}

// receive reports whether the attempt has come to an end.
func (a *attempt) receive(fd int) bool {
	if a.Protocol == TCP {
		if errno, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ERROR); errno != 0 {
			a.fail(fd, unix.Errno(errno))
			return true
		}
		_, err := unix.Getpeername(fd)
		a.result.Received = pick(err == nil, 1, 0)
		return err == nil
	}
	for buffer := make([]byte, 128); !a.readError(fd); {
		n, err := unix.Read(fd, buffer)
		if errors.Is(err, unix.EAGAIN) {
			return false
		}
		reply := value(buffer[:max(n, 0)])
		if a.raw && a.To.Is4() {
			reply = reply.from(4 * int(reply.uint8()&0xf)) // past the IP header
		}
		echoReply := pick(a.To.Is6(), byte(ipv6.ICMPTypeEchoReply), byte(ipv4.ICMPTypeEchoReply))
		if err == nil && (a.Protocol == UDP || reply.uint8() == echoReply && a.ours(reply)) {
			a.result.Received = 1
			break
		}
	}
	return true
}

func (a *attempt) fail(fd int, err error) {
	switch {
	case a.readError(fd):
	case errors.Is(err, unix.ECONNREFUSED): // by a reset, since no ICMP error came
		a.result.Received, a.result.Closed = 1, true
	case errors.Is(err, unix.EINVAL), errors.Is(err, unix.EPERM), errors.Is(err, unix.EACCES):
		a.result.Error = "dropped by a route, rule or filter of this node"
	default:
		a.result.Error = err.Error()
	}
}

// readError takes in the error that the kernel queued for this attempt, if any.
func (a *attempt) readError(fd int) bool {
	quoted, control := make([]byte, icmpHeaderSize), make([]byte, 256)
	for {
		n, controlSize, _, _, err := unix.Recvmsg(fd, quoted, control, unix.MSG_ERRQUEUE|unix.MSG_DONTWAIT)
		if err != nil {
			return false
		}
		messages, _ := unix.ParseSocketControlMessage(control[:controlSize])
		if len(messages) == 0 {
			continue
		}
		// struct sock_extended_err, then the sockaddr of whoever sent the error.
		report := value(messages[0].Data)
		errno, local, sender := unix.Errno(report.uint32()), report.from(4).uint8() == unix.SO_EE_ORIGIN_LOCAL, report.from(16)
		if !local && !a.ours(quoted[:n]) {
			continue
		}
		var reporter netip.Addr
		if address := sender.from(pick(a.To.Is6(), 8, 4)); !local {
			reporter = address[:min(a.To.BitLen()/8, len(address))].addr()
		}
		if a.Protocol == UDP && errno == unix.ECONNREFUSED && reporter == a.To.WithZone("") {
			a.result.Received, a.result.Closed = 1, true
			return true
		}
		a.result.Error, a.result.Reporter = errno.Error(), reporter
		if report.from(5).uint8() == pick(a.To.Is6(), byte(ipv6.ICMPTypeTimeExceeded), byte(ipv4.ICMPTypeTimeExceeded)) {
			a.result.Error = Expired // which has no errno of its own
		} else if errno == unix.EMSGSIZE {
			a.result.MTU = int(report.from(8).uint32())
		}
		return true
	}
}
