package media

import (
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"net/netip"
	"sync"
	"syscall"
	"time"
)

// A hardened frame is Ethernet with a type of its own, so the host's IP stack,
// filters and connection tracking never see it:
//
//	destination MAC, source MAC, EtherType, source port, destination port, records
//
// A record is a 16-bit length and a datagram. Most frames have one. A frame
// costs far more than its bytes do, so a burst is packed into jumbo frames for
// as long as the neighbour confirms that a trial frame of that size arrives.
const (
	etherType    = 0x88b5 // IEEE 802 Local Experimental EtherType 1
	frameHeader  = 6 + 6 + 2 + 2 + 2
	recordHeader = 2
	jumboFrame   = frameHeader + 7*(recordHeader+MaxDatagram) // fits an MTU of 9000

	// These stand in place of a first record's length.
	jumboTrial   = 0xffff
	jumboConfirm = 0xfffe

	trialPeriod   = 250 * time.Millisecond
	jumboLifetime = trialPeriod + 100*time.Millisecond
	maxTrials     = 256
	// A datagram this large is most likely followed by more.
	burstDatagram = MaxDatagram - 32
)

// groupMAC is the Ethernet address of AllNeighbours (RFC 2464 §7).
var groupMAC = mac{0x33, 0x33, 0, 0, 0, 0x13}

// macOf undoes [mac.linkLocal].
func macOf(ip netip.Addr) mac {
	if ip.IsMulticast() {
		return groupMAC
	}
	b := ip.As16()
	return mac{b[8] ^ 2, b[9], b[10], b[13], b[14], b[15]}
}

// A framePort is a port on a wire that reads and writes whole Ethernet frames.
type framePort struct {
	wire  io.ReadWriteCloser
	addr  netip.AddrPort
	heard func(netip.AddrPort, []byte)

	in      []byte // the last frame received
	from    netip.AddrPort
	records []byte // what is left of it

	mu     sync.Mutex
	out    []byte // the frame being filled, if not empty
	to     netip.AddrPort
	trials map[netip.AddrPort]*trial
}

type trial struct{ sent, confirmed time.Time }

func newFramePort(wire io.ReadWriteCloser, addr netip.Addr, heard func(netip.AddrPort, []byte)) *framePort {
	// A new port number each time tells neighbours that old channels are dead.
	const firstDynamicPort = 49152
	number := firstDynamicPort + rand.N[uint16](1<<16-firstDynamicPort)
	return &framePort{
		wire: wire, addr: netip.AddrPortFrom(addr, number), heard: heard,
		in: make([]byte, jumboFrame), trials: map[netip.AddrPort]*trial{},
	}
}

func (p *framePort) Addr() netip.AddrPort { return p.addr }

func (p *framePort) Close() error { return p.wire.Close() }

func (p *framePort) Send(b []byte, to netip.AddrPort) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	hold := len(b) >= burstDatagram && p.jumboWorks(to)
	if to != p.to {
		_ = p.flush() // its sender has long since returned
	}
	if len(p.out) == 0 {
		p.out, p.to = p.appendHeader(p.out, to), to
		if hold {
			go p.flushLater()
		}
	}
	p.out = append(binary.BigEndian.AppendUint16(p.out, uint16(len(b))), b...)
	if hold && len(p.out)+recordHeader+MaxDatagram <= jumboFrame {
		return nil
	}
	return p.flush()
}

// flushLater gets its turn when the sender runs out of datagrams or a CPU is
// free, so a frame fills only while filling it costs no time.
func (p *framePort) flushLater() {
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = p.flush() // a lost frame
}

func (p *framePort) flush() error {
	if len(p.out) == 0 {
		return nil
	}
	_, err := p.wire.Write(p.out)
	p.out = p.out[:0]
	return err
}

func (p *framePort) appendHeader(b []byte, to netip.AddrPort) []byte {
	dst, src := macOf(to.Addr()), macOf(p.addr.Addr())
	b = append(append(b, dst[:]...), src[:]...)
	for _, field := range [...]uint16{etherType, p.addr.Port(), to.Port()} {
		b = binary.BigEndian.AppendUint16(b, field)
	}
	return b
}

// jumboWorks sends a trial if one is due, and reports how the last ones fared.
func (p *framePort) jumboWorks(to netip.AddrPort) bool {
	t := p.trials[to]
	if t == nil {
		if len(p.trials) == maxTrials {
			clear(p.trials)
		}
		t = &trial{}
		p.trials[to] = t
	}
	now := time.Now()
	if now.Sub(t.sent) >= trialPeriod {
		t.sent = now
		p.sendMark(to, jumboTrial, jumboFrame)
	}
	return now.Sub(t.confirmed) < jumboLifetime
}

func (p *framePort) sendMark(to netip.AddrPort, mark uint16, size int) {
	frame := binary.BigEndian.AppendUint16(p.appendHeader(make([]byte, 0, size), to), mark)
	_, _ = p.wire.Write(frame[:size]) // failing is one way for a trial to fail
}

func (p *framePort) Receive(b []byte) (int, netip.AddrPort, error) {
	for {
		if datagram := p.nextRecord(); datagram != nil {
			return copy(b, datagram), p.from, nil
		}
		n, err := p.wire.Read(p.in)
		// ENETDOWN is said once, and frames flow again when the link is back.
		if err != nil && !errors.Is(err, syscall.ENETDOWN) {
			return 0, netip.AddrPort{}, err
		}
		if n >= frameHeader+recordHeader {
			p.accept(p.in[:n])
		}
	}
}

// accept deals with a frame, except that it leaves unicast records to Receive.
func (p *framePort) accept(frame []byte) {
	dst, port := mac(frame), binary.BigEndian.Uint16(frame[16:])
	p.from = netip.AddrPortFrom(mac(frame[6:]).linkLocal(), binary.BigEndian.Uint16(frame[14:]))
	p.records = frame[frameHeader:]
	switch first := binary.BigEndian.Uint16(p.records); {
	case dst == groupMAC && port == AllNeighbours().Port():
		if msg := p.nextRecord(); msg != nil {
			p.heard(p.from, msg)
		}
	case dst != macOf(p.addr.Addr()) || port != p.addr.Port():
	case first == jumboTrial && len(frame) == jumboFrame:
		p.sendMark(p.from, jumboConfirm, frameHeader+recordHeader)
	case first == jumboConfirm:
		p.mu.Lock()
		if t := p.trials[p.from]; t != nil {
			t.confirmed = time.Now()
		}
		p.mu.Unlock()
	default:
		return
	}
	p.records = nil
}

// nextRecord returns nil at the end of the frame, and at Ethernet's padding.
func (p *framePort) nextRecord() (datagram []byte) {
	if len(p.records) < recordHeader {
		return nil
	}
	size, rest := int(binary.BigEndian.Uint16(p.records)), p.records[recordHeader:]
	if size == 0 || size > min(len(rest), MaxDatagram) {
		return nil
	}
	datagram, p.records = rest[:size], rest[size:]
	return datagram
}
