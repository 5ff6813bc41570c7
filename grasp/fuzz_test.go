package grasp_test

import (
	"context"
	"io"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/grasp/wire"
)

// FuzzEngine holds that whatever a neighbour multicasts and then says on a
// stream, the engine ends its sessions and goes on serving.
func FuzzEngine(f *testing.F) {
	from := netip.MustParseAddr("fd00::3")
	relayed := func(kind wire.Type) []byte {
		m := request(kind, 1)
		m.Initiator, m.Flooded, m.Locators = from, []wire.Tagged{{Objective: m.Objective}}, []grasp.Locator{{Addr: from, Protocol: wire.TCP, Port: 1}}
		return m.Append(nil)
	}
	f.Add(relayed(wire.Discovery), relayed(wire.Response))
	f.Add(relayed(wire.Flood), relayed(wire.Discovery))
	f.Add([]byte{}, append(request(wire.RequestSynchronization, 1).Append(nil), 0x81, 0))
	f.Add([]byte{}, slices.Concat(relayed(wire.RequestNegotiation), relayed(wire.Wait), relayed(wire.Negotiate), relayed(wire.End)))
	f.Fuzz(func(t *testing.T, datagram, stream []byte) {
		inLab(t, func(l *lab) {
			nodes, rapid := l.chain(2), grasp.Objective{Name: ex1.Name, Rapid: true}
			l.serve(nodes[0], grasp.Service{Objective: rapid, Synchronize: grasp.Constant(1), Negotiate: func(ctx context.Context, n *grasp.Negotiation) {
				for err := error(nil); err == nil; {
					err = n.Propose(ctx, 1)
				}
			}})
			p := l.puppet(nodes[0])
			l.must(p.net.Multicast(p.link, datagram))
			c := p.dial()
			_, _ = c.Write(stream) // the engine may hang up first
			_, _ = io.Copy(io.Discard, c)
			time.Sleep(2 * wire.DefaultTimeout)
			if open := nodes[0].Stats().Sessions; open != 0 {
				l.Errorf("%d sessions are open", open)
			}
			if _, err := nodes[1].Synchronize(l.Context(), ex1, nodes[0].net.Locator()); err != nil {
				l.Error(err)
			}
		})
	})
}
