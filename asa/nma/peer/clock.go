package peer

import (
	"net/http"
	"strconv"

	"github.com/tendril/tendril/rendezvous/rpc"
)

// stampHeader carries the logical clock between nodes, so that no event of a
// delegate sorts before its cause (ICON OBS-8).
const stampHeader = "Tendril-Stamp"

func stamp(clock rpc.Clock, h http.Header) {
	if clock != nil {
		h.Set(stampHeader, strconv.FormatUint(clock.Stamp(), 10))
	}
}

// observe follows the stamp of a node, and reports whether there was one.
func observe(clock rpc.Clock, node string, h http.Header) bool {
	stamp, err := strconv.ParseUint(h.Get(stampHeader), 10, 64)
	if clock == nil || err != nil {
		return false
	}
	clock.Observe(node, stamp)
	return true
}

// A stamped answer has the stamp of the moment at which it begins.
type stamped struct {
	http.ResponseWriter
	clock rpc.Clock
}

func (s stamped) Write(b []byte) (int, error) {
	stamp(s.clock, s.Header())
	return s.ResponseWriter.Write(b)
}
