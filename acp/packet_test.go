package acp

import (
	"bytes"
	"errors"
	"io"
	"net/netip"
	"testing"
	"testing/iotest"

	"github.com/tendril/tendril/acp/pki"
)

// FuzzLane feeds a neighbour's bytes to the packet path.
func FuzzLane(f *testing.F) {
	authority, err := pki.NewAuthority("example.net")
	if err != nil {
		f.Fatal(err)
	}
	keyring, err := authority.IssueNode("r1", true)
	if err != nil {
		f.Fatal(err)
	}
	self, other := keyring.Node().Address, netip.MustParseAddr("fd00::2")
	f.Add(appendPacket([]byte{0, 0}, other, self, protocolUDP, udpHeader(7017, 1), []byte{1}))
	f.Add(appendPacket(nil, self, self, protocolICMP, [upperHeader]byte{echoRequest}, make([]byte, 16)))
	f.Add(appendPacket(nil, self, other, protocolUDP, udpHeader(7019, 1000), make([]byte, 1000)))
	f.Fuzz(func(t *testing.T, stream []byte) {
		n, _ := New(Config{Keyring: keyring})
		var whole, read []byte
		for frame := range frames(stream) {
			whole = append(whole, frame...)
		}
		err := readFrames(iotest.HalfReader(bytes.NewReader(stream)), func(batch []byte) error {
			read = append(read, batch...)
			n.forward(batch, normalLane, &channel{})
			return nil
		})
		if !errors.Is(err, io.EOF) || !bytes.Equal(read, whole) {
			t.Fatalf("read %x (%v), want %x", read, err, whole)
		}
	})
}
