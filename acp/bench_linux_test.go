package acp_test

import (
	"io"
	"slices"
	"testing"

	"github.com/tendril/tendril/acp/media"
	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/internal/must"
)

// These are for profiling: all nine nodes share one process.

func eightHops(b *testing.B, class grasp.Class) grasp.Stream {
	l := newLab(b)
	line := l.routers(slices.Repeat([]media.Host{hardened}, 9)...)
	for i := range 8 {
		line[i].sh("ip link set eth2 mtu 9500")
		line[i+1].sh("ip link set eth1 mtu 9500")
	}
	return l.dial(line[0].node, line[8].node, class)
}

func BenchmarkRoundTrip(b *testing.B) {
	s, buf := eightHops(b, grasp.Normal), make([]byte, 64)
	for b.Loop() {
		must.Get(s.Write(buf))
		must.Get(io.ReadFull(s, buf))
	}
}

func BenchmarkBulkEcho(b *testing.B) {
	s, buf := eightHops(b, grasp.Bulk), make([]byte, 64<<10)
	go io.Copy(io.Discard, s) //nolint:errcheck // it ends with the stream
	b.SetBytes(2 * int64(len(buf)))
	for b.Loop() {
		must.Get(s.Write(buf))
	}
}
