package media

import (
	"bytes"
	"io"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"
)

// A cable is one end of a wire that drops frames above a size.
type cable struct {
	in, out chan []byte
	largest *int
	frames  int
}

func (c *cable) Read(b []byte) (int, error) {
	frame, ok := <-c.in
	if !ok {
		return 0, io.EOF
	}
	return copy(b, frame), nil
}

func (c *cable) Write(b []byte) (int, error) {
	if c.frames++; len(b) <= *c.largest {
		c.out <- append(bytes.Clone(b), make([]byte, max(0, 60-len(b)))...) // Ethernet's padding
	}
	return len(b), nil
}

func (c *cable) Close() error {
	close(c.in)
	return nil
}

func ignore(netip.AddrPort, []byte) {}

func TestBurstsUseJumboFramesOnlyWhileTheyArrive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		largest := 9014
		there, back := make(chan []byte, 1000), make(chan []byte, 1000)
		wire := &cable{in: back, out: there, largest: &largest}
		a := newFramePort(wire, mac{2, 5: 1}.linkLocal(), ignore)
		b := newFramePort(&cable{in: there, out: back, largest: &largest}, mac{2, 5: 2}.linkLocal(), ignore)
		defer a.Close()
		defer b.Close()
		go a.Receive(nil) //nolint:errcheck // it only takes in confirmations
		arrived := make(chan []byte, 1000)
		go func() {
			for buf := make([]byte, MaxDatagram); ; {
				n, _, err := b.Receive(buf)
				if err != nil {
					return
				}
				arrived <- bytes.Clone(buf[:n])
			}
		}()

		// burst sends 700 datagrams, and returns how many frames that took.
		burst := func() int {
			datagram := func(i int) []byte { return bytes.Repeat([]byte{byte(i)}, MaxDatagram-i%8) }
			wire.frames = 0
			for i := range 700 {
				_ = a.Send(datagram(i), b.Addr())
			}
			synctest.Wait()
			for i := range 700 {
				if len(arrived) == 0 || !bytes.Equal(<-arrived, datagram(i)) {
					t.Fatalf("datagram %d is missing or wrong", i)
				}
			}
			return wire.frames
		}
		burst()
		if frames := burst(); frames >= 700 {
			t.Errorf("a confirmed wire took %d frames", frames)
		}
		largest = 1294
		time.Sleep(jumboLifetime)
		if frames := burst(); frames != 701 {
			t.Errorf("a wire that has shrunk took %d frames, want one each and a trial", frames)
		}
	})
}

func FuzzReceive(f *testing.F) {
	header := []byte{2, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 2, 0x88, 0xb5, 0xc0, 2, 0xc0, 1}
	f.Add(append(bytes.Clone(header), 0, 1, 'a', 0, 2, 'b', 'c', 0, 0))
	f.Add(append(bytes.Clone(header), 0xff, 0xfe))
	f.Add([]byte{0x33, 0x33, 0, 0, 0, 0x13, 2, 0, 0, 0, 0, 2, 0x88, 0xb5, 0xc0, 2, 0x1b, 0x69, 0, 1, 'a'})
	f.Fuzz(func(t *testing.T, frame []byte) {
		within := func(_ netip.AddrPort, datagram []byte) {
			if len(datagram) == 0 || !bytes.Contains(frame[frameHeader:], datagram) {
				t.Fatalf("%x is not a record of %x", datagram, frame)
			}
		}
		wire := &cable{in: make(chan []byte, 1), largest: new(0)}
		p := newFramePort(wire, mac{2, 5: 1}.linkLocal(), within)
		p.addr = netip.AddrPortFrom(p.addr.Addr(), 0xc001)
		wire.in <- frame
		p.Close()
		for buf := make([]byte, MaxDatagram); ; {
			n, from, err := p.Receive(buf)
			if err != nil {
				return
			}
			within(from, buf[:n])
		}
	})
}
