package netconf

import (
	"context"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/internal/yang"
)

// ReadPruned implements [icon.Pruner]. A nil sight hides nothing.
func (t *Tool) ReadPruned(ctx context.Context, a icon.Action, sight func(path string) icon.Sight) (jsontext.Value, error) {
	source := running
	if a.Op == OpGet {
		source = withState
	}
	data := Data{Pruned: sight != nil}
	if err := t.visit(ctx, a, []string{OpGet, OpGetConfig}, func(s *session, _ Params, p path) error {
		root, err := s.read(ctx, source, p)
		if err != nil {
			return err
		}
		trail, err := p.walk(root)
		if len(trail) <= len(p) {
			return err
		}
		nodes := root.children
		if len(p) > 0 {
			nodes = trail[len(p):]
		}
		pruner := pruner{s, sight}
		var above path
		for i := 1; i < len(p); i++ {
			above = append(above, segment{module: p[i-1].module, name: p[i-1].name, keys: append(leavesOf(trail[i]), p[i-1].keys...)})
		}
		for _, node := range nodes {
			if kept := pruner.prune(above, node, len(p) > 0 && len(p.last().keys) > 0); kept != nil {
				data.XML += kept.xml("")
			}
		}
		return nil
	}); err != nil {
		return nil, err
	}
	return json.Marshal(data)
}

type pruner struct {
	session *session
	sight   func(path string) icon.Sight
}

// prune returns what may be seen of e, or nil. A list's entry keeps its first key (RFC 7950 §7.8.5).
func (r pruner) prune(above path, e *element, entry bool) *element {
	if r.sight == nil {
		return e
	}
	module := r.session.moduleOf(e.name.Space)
	if module == "" { // policy could not tell what this is
		return nil
	}
	at := append(slices.Clip(above), segment{module: module, name: e.name, keys: leavesOf(e)})
	switch r.sight(at.String()) {
	case icon.Whole:
		return e
	case icon.Hidden:
		return nil
	}
	kept, names := &element{name: e.name}, map[string]int{}
	for _, c := range e.children {
		names[c.name.Local]++
	}
	for _, c := range e.children {
		if c = r.prune(at, c, names[c.name.Local] > 1); c != nil {
			kept.children = append(kept.children, c)
		}
	}
	if len(kept.children) == 0 {
		return nil
	}
	if first := e.children[0]; entry && len(first.children) == 0 && kept.children[0] != first {
		kept.children = slices.Insert(kept.children, 0, first)
	}
	return kept
}

// leavesOf offers each leaf of e as a key, since without the model any may be one.
// A value with both kinds of quote cannot stand in a path.
func leavesOf(e *element) (keys []key) {
	for _, c := range e.children {
		if c.text != "" && (!strings.Contains(c.text, `'`) || !strings.Contains(c.text, `"`)) {
			keys = append(keys, key{c.name.Local, c.text})
		}
	}
	return keys
}

// moduleOf is the reverse of what resolve does. It returns "" for an unknown namespace.
func (s *session) moduleOf(space string) string {
	for module, known := range s.modules {
		if known == space {
			return module
		}
	}
	if module := space[strings.LastIndexByte(space, ':')+1:]; module != "" && yang.Namespace(module) == space {
		return module
	}
	return ""
}
