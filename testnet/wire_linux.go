package testnet

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net"
	"sync"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/tendril/tendril/internal/namespace"
	"github.com/tendril/tendril/testnet/topology"
)

// A wire is two veth pairs, spliced in the holder's own namespace:
//
//	r1 eth1 ── tap ⇄ tap ── eth2 r2
//
// A single pair cannot lose carrier at both ends while both stay up, and any
// fault put on it would be in a node's view, for its agent to find or remove.
type wire struct {
	middle *namespace.Net
	mtu    int
	taps   [2]netlink.Link

	mu        sync.Mutex
	condition Condition
	endDown   [2]bool // the node has set its interface down, or deleted it
}

const (
	tapMTU = math.MaxUint16 // only the nodes' MTUs count
	// The order of the filters on a tap.
	lossPriority, splicePriority = 1, 2
)

// plug gives a node an interface, and returns the tap at its other end.
func plug(middle *namespace.Net, tap string, node *namespace.Net, end topology.Endpoint, mtu int) (netlink.Link, error) {
	mac, _ := net.ParseMAC(end.MAC) // nil unless the topology names one
	err := namespace.Veth(
		namespace.End{Net: middle, Name: tap, MTU: tapMTU},
		namespace.End{Net: node, Name: end.Interface, MTU: mtu, MAC: mac})
	if err != nil {
		return nil, err
	}
	return middle.Netlink.LinkByName(tap)
}

// splice sends whatever arrives on each tap out of the other.
func (w *wire) splice() error {
	for side, tap := range w.taps {
		index := tap.Attrs().Index
		err := w.middle.Netlink.QdiscAdd(&netlink.Ingress{QdiscAttrs: netlink.QdiscAttrs{LinkIndex: index, Parent: netlink.HANDLE_INGRESS}})
		if err == nil {
			err = w.middle.Netlink.FilterAdd(&netlink.U32{
				FilterAttrs: filterOn(tap, splicePriority),
				Actions:     []netlink.Action{netlink.NewMirredAction(w.taps[1-side].Attrs().Index)},
			})
		}
		if err != nil {
			return fmt.Errorf("links need a kernel with sch_ingress, cls_u32 and act_mirred: %w", err)
		}
	}
	return nil
}

func filterOn(tap netlink.Link, priority uint16) netlink.FilterAttrs {
	return netlink.FilterAttrs{LinkIndex: tap.Attrs().Index, Parent: netlink.MakeHandle(0xffff, 0), Priority: priority, Protocol: unix.ETH_P_ALL}
}

// endChanged takes carrier from the far end while a node's interface is down.
func (w *wire) endChanged(side int, down bool) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.endDown[side] == down {
		return nil
	}
	w.endDown[side] = down
	return w.setCarrier(1 - side)
}

func (w *wire) noCarrier() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.condition.Cut || w.endDown[0] || w.endDown[1]
}

func (w *wire) setCarrier(side int) error {
	if w.condition.Cut || w.endDown[1-side] {
		return w.middle.Netlink.LinkSetDown(w.taps[side])
	}
	return w.middle.Netlink.LinkSetUp(w.taps[side])
}

func (w *wire) set(c Condition) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.condition = c
	for side, tap := range w.taps {
		err := w.setCarrier(side)
		if errors.Is(err, unix.ENODEV) {
			return errors.New("a node has deleted its end; take the lab down and up to get it back")
		}
		if err = errors.Join(err, w.setLoss(tap, c.Loss), w.setRate(tap, c.Rate)); err != nil {
			return err
		}
	}
	return nil
}

// setLoss drops frames with a classic BPF filter, which needs no privilege
// beyond the namespace. Many kernels lack netem.
func (w *wire) setLoss(tap netlink.Link, loss float64) error {
	attrs := filterOn(tap, lossPriority)
	if loss == 0 {
		err := w.middle.Netlink.FilterDel(&netlink.GenericFilter{FilterAttrs: attrs, FilterType: "bpf"})
		if errors.Is(err, unix.ENOENT) {
			return nil
		}
		return err
	}
	const nextFilter = math.MaxUint32 // TC_ACT_UNSPEC
	program, err := bpf.Assemble([]bpf.Instruction{
		bpf.LoadExtension{Num: bpf.ExtRand},
		bpf.JumpIf{Cond: bpf.JumpGreaterThan, Val: uint32(loss * math.MaxUint32), SkipTrue: 1},
		bpf.RetConstant{Val: uint32(netlink.TC_ACT_SHOT)},
		bpf.RetConstant{Val: nextFilter},
	})
	if err != nil {
		return err
	}
	code, err := binary.Append(nil, binary.NativeEndian, program)
	if err != nil {
		return err
	}
	req := nl.NewNetlinkRequest(unix.RTM_NEWTFILTER, unix.NLM_F_CREATE|unix.NLM_F_REPLACE|unix.NLM_F_ACK)
	req.AddData(&nl.TcMsg{
		Ifindex: int32(attrs.LinkIndex), Parent: attrs.Parent, Handle: 1,
		Info: netlink.MakeHandle(attrs.Priority, nl.Swap16(attrs.Protocol)),
	})
	req.AddData(nl.NewRtAttr(nl.TCA_KIND, nl.ZeroTerminated("bpf")))
	options := nl.NewRtAttr(nl.TCA_OPTIONS, nil)
	options.AddRtAttr(nl.TCA_BPF_OPS_LEN, nl.Uint16Attr(uint16(len(program))))
	options.AddRtAttr(nl.TCA_BPF_OPS, code)
	options.AddRtAttr(nl.TCA_BPF_FLAGS, nl.Uint32Attr(nl.TCA_BPF_FLAG_ACT_DIRECT))
	req.AddData(options)
	return w.middle.Do(func() error {
		if _, err := req.Execute(unix.NETLINK_ROUTE, 0); err != nil {
			return fmt.Errorf("loss needs a kernel with cls_bpf: %w", err)
		}
		return nil
	})
}

func (w *wire) setRate(tap netlink.Link, rate Rate) error {
	bucket := &netlink.Tbf{QdiscAttrs: netlink.QdiscAttrs{LinkIndex: tap.Attrs().Index, Parent: netlink.HANDLE_ROOT}}
	if rate == 0 {
		if err := w.middle.Netlink.QdiscDel(bucket); !errors.Is(err, unix.ENOENT) {
			return err
		}
		return nil
	}
	// The bucket holds 10 ms of traffic, and at least one frame.
	const headers = 64
	bucket.Rate = uint64(rate) / 8
	burst := max(uint32(bucket.Rate/100), uint32(w.mtu)+headers)
	bucket.Buffer, bucket.Limit = netlink.Xmittime(bucket.Rate, burst), 8*burst
	if err := w.middle.Netlink.QdiscReplace(bucket); err != nil {
		return fmt.Errorf("a rate limit needs a kernel with sch_tbf: %w", err)
	}
	return nil
}
