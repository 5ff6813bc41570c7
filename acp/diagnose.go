package acp

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tendril/tendril/acp/internal/rpl"
	"github.com/tendril/tendril/acp/pki"
)

// Verdict is the outcome of a [Check].
type Verdict string

// The verdicts.
const (
	Pass Verdict = "ok"
	Warn Verdict = "warning" // the ACP works, but less well than it could
	Fail Verdict = "failed"
)

// Check is one finding of [Node.Diagnose].
type Check struct {
	Subject string  `json:"subject"`
	Verdict Verdict `json:"verdict"`
	Detail  string  `json:"detail"`
	Advice  string  `json:"advice,omitempty"`
}

// Diagnose walks the checks of RFC 8994 §9.1: the node, then its interfaces and
// neighbours, then the overlay. Causes come before their effects, so the first
// failure is the one to mend.
func (n *Node) Diagnose() []Check {
	if n.keyring == nil {
		return []Check{{"certificate", Fail, "the node has none", "enrol it with `tendril join`"}}
	}
	s := n.Status()
	return slices.Concat([]Check{n.checkCertificate()}, n.checkInterfaces(s), checkNeighbours(s), n.checkOverlay(s))
}

func (n *Node) checkCertificate() Check {
	trust, cert := n.keyring.Trust(), n.keyring.Node().Certificate
	_, _, err := trust.VerifyDER(cert.Raw)
	switch {
	case err == nil:
		return Check{"certificate", Pass, fmt.Sprintf("%s of %s at %s, valid until %s",
			n.self.Name, trust.Domain(), n.self.Address, cert.NotAfter.UTC().Format("2006-01-02 15:04 MST")), ""}
	case errors.Is(err, pki.ErrNotYetValid):
		return Check{"clock", Fail, err.Error(), "set this machine's clock; the node then joins by itself"}
	case errors.Is(err, pki.ErrExpired):
		return Check{"certificate", Fail, err.Error(), "check this machine's clock; if it is right, the node needs a neighbour that reaches the supervisor to renew"}
	}
	return Check{"certificate", Fail, err.Error(), "enrol the node again with `tendril invite` and `tendril join`"}
}

func (n *Node) checkInterfaces(s Status) (checks []Check) {
	if len(n.patterns) == 0 {
		return []Check{{"interfaces", Warn, "none is named, so the node is alone", "to reach other nodes, run it with --interface NAME"}}
	}
	// A spare port is no fault while another interface reaches the domain.
	trouble := Fail
	if slices.ContainsFunc(s.Neighbours, func(nb Neighbour) bool { return nb.State == Up }) {
		trouble = Warn
	}
	for _, pattern := range n.patterns {
		if !slices.ContainsFunc(s.Interfaces, func(ifc Interface) bool { return matches(pattern, ifc.Name) }) {
			checks = append(checks, Check{"interface " + pattern, trouble, "waiting for it to exist", "compare the name with `ip link`"})
		}
	}
	for _, ifc := range s.Interfaces {
		check := Check{"interface " + ifc.Name, trouble, ifc.Problem, ""}
		switch {
		case ifc.Problem == linkDown:
			check.Advice = fmt.Sprintf("run `ip link set %s up`, and check the cable and the far end", ifc.Name)
		case ifc.Problem != "" && ifc.Hardened:
			check.Advice = "look for a tc or netdev rule on it, and check that the service may use AF_PACKET"
		case ifc.Problem != "":
			check.Advice = "enable IPv6 on it, or give Tendril CAP_NET_RAW so that it needs none"
		case !slices.ContainsFunc(s.Neighbours, func(nb Neighbour) bool { return nb.Interface == ifc.Name }):
			check.Detail = "announcing from " + ifc.Address.String() + ", but no neighbour is heard"
			check.Advice = "run Tendril at the far end with --interface naming its side, and check that the wire passes multicast"
		default:
			check.Verdict, check.Detail = Pass, "announcing from "+ifc.Address.String()
		}
		checks = append(checks, check)
	}
	if weakness := s.Weakness(); weakness != "" {
		checks = append(checks, Check{"hardening", Warn, weakness, "on Linux, give Tendril CAP_NET_RAW at both ends of each Ethernet link"})
	}
	return checks
}

func checkNeighbours(s Status) (checks []Check) {
	for _, nb := range s.Neighbours {
		named, unnamed := "neighbour "+nb.Name+" on "+nb.Interface, "neighbour "+nb.LinkLocal.String()+" on "+nb.Interface
		switch nb.State {
		case Up:
			checks = append(checks, Check{named, Pass, "channel up, round trip " + nb.RTT().String(), ""})
		case Silent:
			checks = append(checks, Check{named, Fail, "the channel has stopped answering", adviceFor(errNoAnswer)})
		case Connecting:
			checks = append(checks, Check{unnamed, Warn, "heard, but there is no channel yet", "if this lasts, run `tendril doctor` on that node"})
		case Failed:
			checks = append(checks, Check{unnamed, Fail, nb.Problem, nb.Advice})
		}
	}
	return checks
}

func (n *Node) checkOverlay(s Status) (checks []Check) {
	if len(s.Duplicates) > 0 {
		checks = append(checks, Check{"addresses", Fail, "two nodes claim " + strings.Trim(fmt.Sprint(s.Duplicates), "[]"), cloneAdvice})
	}
	n.mu.Lock()
	ledByRegistrar := n.router.RootPreference() >= rpl.Registrar
	n.mu.Unlock()
	route := Check{"routing", Pass, fmt.Sprintf("this node is the root, with routes to %d others", len(s.Routes)), ""}
	if i := slices.IndexFunc(s.Neighbours, func(nb Neighbour) bool { return nb.Parent }); i >= 0 {
		route.Detail = fmt.Sprintf("the root is %s, through %s", s.Root, s.Neighbours[i].Name)
	}
	if !ledByRegistrar {
		route.Verdict, route.Detail = Fail, "no supervisor can be reached, so certificates cannot be renewed; "+route.Detail
		route.Advice = "start the supervisor, or mend the links that lead to it"
	}
	return append(checks, route)
}
