package testnet

import (
	"fmt"
	"math"
	"net/netip"
	"strconv"
	"strings"

	"github.com/tendril/tendril/testnet/topology"
)

// State is a lab at one moment.
type State struct {
	Name  string      `json:"name"`
	Nodes []NodeState `json:"nodes"`
	Links []LinkState `json:"links"`
}

// NodeState is one node of a lab.
type NodeState struct {
	Name       string `json:"name"`
	Bridge     bool   `json:"bridge,omitzero"`
	Supervisor bool   `json:"supervisor,omitzero"`
	// Address is the first that the topology gives the node, if it gives any.
	Address netip.Addr `json:"address,omitzero"`
	// StateDir is the node's state directory, in a lab of namespaces.
	StateDir string `json:"state-dir,omitzero"`
	// Stopped says why the node's Tendril is not running. It is empty if it is.
	Stopped string `json:"stopped,omitzero"`
}

// LinkState is one link of a lab.
type LinkState struct {
	topology.Link
	Condition
	// Down is set while a node has set its end of the link down.
	Down bool `json:"down,omitzero"`
}

// works reports whether anything crosses the link.
func (l LinkState) works() bool { return !l.Down && !l.Cut && l.Loss < 1 }

// Condition is what is wrong with a link. The zero value is a perfect one.
type Condition struct {
	// Cut takes the carrier from both ends.
	Cut bool `json:"cut,omitzero"`
	// Loss is the share of frames that vanish in each direction, from 0 to 1,
	// with no sign at either end. A loss of 1 is a silent cut.
	Loss float64 `json:"loss,omitzero"`
	// Rate limits each direction. Only a lab of namespaces has it.
	Rate Rate `json:"rate,omitzero"`
}

func (c Condition) check() error {
	if !(c.Loss >= 0 && c.Loss <= 1) {
		return fmt.Errorf("a loss of %g%% is not between 0%% and 100%%", 100*c.Loss)
	}
	if c.Rate != 0 && (c.Rate < minRate || c.Rate > maxRate) {
		return fmt.Errorf("a rate of %s is not between %s and %s", c.Rate, minRate, maxRate)
	}
	return nil
}

// String is empty for a perfect link.
func (c Condition) String() string {
	var faults []string
	switch {
	case c.Cut:
		return "cut"
	case c.Loss == 1:
		return "cut silently"
	case c.Loss > 0:
		faults = append(faults, fmt.Sprintf("%.4g%% loss", 100*c.Loss))
	}
	if c.Rate > 0 {
		faults = append(faults, c.Rate.String())
	}
	return strings.Join(faults, ", ")
}

// Rate is bits a second. It is a flag value, written as for tc: "10mbit".
type Rate uint64

const minRate, maxRate Rate = 8e3, 10e9

var rateUnits = []struct {
	name string
	bits float64
}{{"gbit", 1e9}, {"mbit", 1e6}, {"kbit", 1e3}, {"bit", 1}}

func (r Rate) String() string {
	for _, unit := range rateUnits {
		if float64(r) >= unit.bits {
			return strconv.FormatFloat(float64(r)/unit.bits, 'f', -1, 64) + unit.name
		}
	}
	return "0"
}

// Set reads a number followed by bit, kbit, mbit or gbit.
func (r *Rate) Set(text string) error {
	for _, unit := range rateUnits {
		if number, ok := strings.CutSuffix(strings.ToLower(text), unit.name); ok {
			if n, err := strconv.ParseFloat(strings.TrimSpace(number), 64); err == nil && n*unit.bits >= 1 && n < math.MaxInt32 {
				*r = Rate(n * unit.bits)
				return nil
			}
		}
	}
	return fmt.Errorf("%q is not a rate such as 500kbit, 10mbit or 1gbit", text)
}

// Type names the flag's value in help.
func (*Rate) Type() string { return "rate" }
