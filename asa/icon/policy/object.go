package policy

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/internal/textfile"
)

// under reports whether an object is the one that a pattern names, or part of it.
func under(object, pattern string) bool {
	if !isPath(pattern) {
		rest, ok := strings.CutPrefix(object, pattern)
		return ok && (rest == "" || rest[0] == ' ')
	}
	have, ok := pathOf(object)
	want := splitPath(pattern)
	return ok && len(have) >= len(want) && slices.EqualFunc(have[:len(want)], want, func(h, w pathNode) bool {
		for key := range w.keys {
			if _, named := h.keys[key]; !named {
				return false
			}
		}
		return h.mayBe(w)
	})
}

// mayHold reports whether a YANG object and a pattern can have a node in common.
func mayHold(object, pattern string) bool {
	have, ok := pathOf(object)
	want := splitPath(pattern)
	n := min(len(have), len(want))
	return ok && isPath(pattern) && slices.EqualFunc(have[:n], want[:n], pathNode.mayBe)
}

func isPath(object string) bool { return strings.HasPrefix(object, "/") }

// pathOf returns the YANG path of an object, which may come after "netconf DEVICE ".
func pathOf(object string) ([]pathNode, bool) {
	if rest, ok := strings.CutPrefix(object, "netconf "); ok {
		_, object, _ = strings.Cut(rest, " ")
	}
	if !isPath(object) {
		return nil, false
	}
	return splitPath(object), true
}

// A pathNode is one step of an instance identifier (RFC 7951 §6.11).
type pathNode struct {
	module, name string
	keys         map[string]string
}

// mayBe tells two entries apart only by a key that both name.
func (n pathNode) mayBe(pattern pathNode) bool {
	for key, want := range pattern.keys {
		if have, named := n.keys[key]; named && have != want {
			return false
		}
	}
	return n.name == pattern.name && (pattern.module == "" || n.module == pattern.module)
}

// pathToken matches a node's name with any module, or a key with its value.
var pathToken = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`/(?:([\w.-]+):)?([\w.-]+)|\[\s*(?:[\w.-]+:)?([\w.-]+)\s*=\s*(?:'([^']*)'|"([^"]*)")\s*\]`)
})

func splitPath(path string) (nodes []pathNode) {
	var module string
	for _, m := range pathToken().FindAllStringSubmatch(path, -1) {
		if m[1] != "" {
			module = m[1]
		}
		if m[2] != "" {
			nodes = append(nodes, pathNode{module, m[2], map[string]string{}})
		} else if len(nodes) > 0 {
			nodes[len(nodes)-1].keys[m[3]] = m[4] + m[5]
		}
	}
	return nodes
}

// checkObject complains of a pattern that would pick nothing, or too much. Only a
// new document is held strictly to the objects that this version knows.
func checkObject(at textfile.Place, pattern string, strict bool) {
	if isPath(pattern) {
		if rest := pathToken().ReplaceAllString(pattern, ""); rest != "" && rest != "/" {
			at.Errorf("%.100q is no YANG path; write it as /module:list[key='value']/leaf", pattern)
		}
		return
	}
	if err := icon.CheckObject(pattern); err != nil && strict {
		at.Errorf("%v", err)
	}
}
