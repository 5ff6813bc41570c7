package icon

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// CheckObject returns an error for a name, or the first words of one, that no
// [Change] would bear, so that a lock or a rule on it would hold nothing back.
// Tools name their own objects, so only the usual slips with a router's are found.
func CheckObject(name string) error {
	words := strings.Fields(name)
	if len(words) == 0 {
		return nil
	}
	kinds, kind := []string{"link", "address", "route", "rule", "neighbour", "sysctl", "chain", "filter", "qdisc"}, words[0]
	near := func(known string) bool {
		slack := 1 + len(known)/7
		return len(kind) <= len(known)+slack && levenshtein.ComputeDistance(strings.ToLower(kind), known) <= slack
	}
	if i := slices.IndexFunc(kinds, near); i >= 0 && !slices.Contains(kinds, kind) {
		return fmt.Errorf("unknown kind of object %.60q; did you mean %q?", kind, kinds[i])
	}
	if strings.ContainsAny(kind[len(kind)-1:], "0123456789") && kind[0] != '/' {
		return fmt.Errorf(`%.60q does not say what kind of object it is; write it as "link eth1" or "route 192.0.2.0/24"`, name)
	}
	if kind != "route" && kind != "address" || len(words) == 1 {
		return nil
	}
	prefix, err := netip.ParsePrefix(words[1])
	if kind == "route" {
		prefix = prefix.Masked()
	}
	switch {
	case err != nil:
		return fmt.Errorf(`%.60q needs a prefix with its length, as in "%s 192.0.2.1/32"`, name, kind)
	case prefix.String() != words[1]:
		return fmt.Errorf(`write %.60q as "%s %s"`, name, kind, prefix)
	}
	return nil
}
