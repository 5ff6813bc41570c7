package linux

import (
	"bytes"
	"testing"
)

// FuzzNetlink holds that no message of a kernel, however odd, stops the node.
func FuzzNetlink(f *testing.F) {
	f.Add([]byte{2, 24, 0, 0, 254, 4, 0, 1, 0, 0, 0, 0, 8, 0, 1, 0, 10, 0, 0, 0, 16, 0, 9, 0, 8, 0, 0, 0, 1, 0, 0, 0})
	filter, err := compile(Filter{ChainName: ChainName{Family: "inet"}, Matches: []Match{{Field: "ip saddr", Values: []string{"10.0.0.0/8"}}, {Field: "th dport", Values: []string{"22"}}}, Verdict: "drop"})
	if err != nil {
		f.Fatal(err)
	}
	f.Add([]byte(filter))
	f.Fuzz(func(t *testing.T, data []byte) {
		k, before := &Netlink{names: map[uint32]string{1: "lo"}}, bytes.Clone(data)
		decodeLink(data)
		decodeRule(data)
		k.decodeAddress(data)
		k.decodeNeighbour(data)
		k.decodeQueue(data)
		k.decodeListedRoute(data)
		if k.decodeFilter(ChainName{Family: "inet"}, data); !bytes.Equal(data, before) {
			t.Error("reading changed the message, which an undo sends back")
		}
	})
}
