package linux

import (
	"cmp"
	"math"
	"slices"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// From linux/rtnetlink.h and linux/pkt_sched.h.
const (
	tcHeaderSize = 20
	tcRoot       = math.MaxUint32
	tcKind       = 1
	tcOptions    = 2
	tcStats      = 3

	tbfParameters = 1
	tbfRate64     = 4
	tbfBurst      = 6

	netemHeaderSize = 24
	netemRate       = 6
	netemDelay64    = 10
)

// queue is any qdisc, at the root of its link or not.
type queue struct {
	Qdisc
	parent uint32
}

func (k *Netlink) qdiscs() (roots []Qdisc, _ error) {
	queues, err := dump(k.routing, unix.RTM_GETQDISC, make([]byte, tcHeaderSize), k.decodeQueue)
	for _, q := range queues {
		if q.parent != tcRoot {
			continue
		}
		q.Nested = slices.Contains([]string{"htb", "hfsc", "drr", "qfq"}, q.Type) ||
			slices.ContainsFunc(queues, func(child queue) bool {
				return child.Link == q.Link && child.parent>>16 == q.Handle>>16 && child.parent != tcRoot
			})
		roots = append(roots, q.Qdisc)
	}
	return roots, err
}

// decodeQueue leaves out the kernel's default qdiscs, which have no handle.
func (k *Netlink) decodeQueue(data []byte) (queue, bool) {
	v := value(data)
	attrs := v.from(tcHeaderSize)
	options := attrs.get(tcOptions)
	q := Qdisc{Link: k.names[v.from(4).uint32()], Handle: v.from(8).uint32(), Type: attrs.get(tcKind).text(),
		Options: slices.Clone(options), Dropped: attrs.get(tcStats).from(12).uint32()}
	switch q.Type {
	case "tbf":
		q.Rate = 8 * cmp.Or(options.get(tbfRate64).uint64(), uint64(options.get(tbfParameters).from(8).uint32()))
	case "netem":
		more := options.from(netemHeaderSize)
		q.Loss = 100 * float64(options.from(8).uint32()) / math.MaxUint32
		q.Rate, q.Delay = 8*uint64(more.get(netemRate).uint32()), Duration(more.get(netemDelay64).uint64())
	}
	return queue{q, v.from(12).uint32()}, q.Handle != 0 && q.Link != ""
}

func (k *Netlink) changeQdisc(c Change, q Qdisc) error {
	m, err := k.linkHeader(tcHeaderSize, q.Link)
	if err != nil {
		return err
	}
	native.PutUint32(m[12:], tcRoot)
	if c.After == nil {
		return k.write(unix.RTM_DELQDISC, 0, m)
	}
	added := slices.Clone(m)
	native.PutUint32(added[8:], q.Handle)
	added.optionalText(tcKind, q.Type)
	added.bytes(tcOptions, pick(len(q.Options) == 0 && q.Type == "tbf", tokenBucket(q.Rate/8), q.Options))
	encoded, _ := k.decodeQueue(added)
	if err := faithful(q, encoded.Qdisc); err != nil {
		return err
	}
	if c.Before != nil { // the kernel will not change a qdisc's type in place
		if err := k.write(unix.RTM_DELQDISC, 0, m); err != nil {
			return err
		}
	}
	return k.write(unix.RTM_NEWQDISC, netlink.Create|netlink.Replace, added)
}

// tokenBucket returns the options of a tbf whose bucket holds 10 ms of traffic,
// or a jumbo frame if that is more, and whose queue holds five buckets.
func tokenBucket(bytesPerSecond uint64) (m message) {
	const ethernet, jumbo = 1, 10_000
	burst := uint32(min(max(bytesPerSecond/100, jumbo), math.MaxUint32/5))
	parameters := make([]byte, 36) // struct tc_tbf_qopt
	parameters[1] = ethernet
	native.PutUint32(parameters[8:], uint32(min(bytesPerSecond, math.MaxUint32)))
	native.PutUint32(parameters[24:], 5*burst)
	m.bytes(tbfParameters, parameters)
	m.bytes(tbfRate64, native.AppendUint64(nil, bytesPerSecond))
	m.uint32(tbfBurst, burst)
	return m
}
