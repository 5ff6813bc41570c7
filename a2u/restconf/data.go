package restconf

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tendril/tendril/a2u/northbound"
	"github.com/tendril/tendril/internal/yang"
)

// A step is one segment of the path of a data resource.
type step struct {
	*yang.Schema
	keys []string // nil if the segment gives none
}

// parsePath splits the path before it decodes each part, once (§3.5.3).
func parsePath(path string) ([]step, error) {
	if path == "" {
		return nil, nil
	}
	var steps []step
	parent := step{Schema: northbound.Schema()}
	for segment := range strings.SplitSeq(path, "/") {
		if parent.Repeats() && parent.keys == nil {
			return nil, badRequest("name one entry of %s, as in %[1]s=KEY, to reach what is below it", parent.Name)
		}
		var err error
		if parent, err = parseStep(parent.Schema, segment); err != nil {
			return nil, err
		}
		steps = append(steps, parent)
	}
	return steps, nil
}

func parseStep(parent *yang.Schema, segment string) (step, error) {
	escaped, keys, keyed := strings.Cut(segment, "=")
	parts := append([]string{escaped}, strings.Split(keys, ",")...)
	for i, part := range parts {
		var err error
		if parts[i], err = url.PathUnescape(part); err != nil {
			return step{}, badRequest("%.80q is not properly percent-encoded", part)
		}
	}
	module, name := yang.SplitName(parts[0], parent.Module)
	if module == "" || name == "" {
		return step{}, badRequest("%.80q names no node; a path starts with its module, as in ietf-nma-a2u:a2u", parts[0])
	}
	s := step{Schema: parent.Child(module, name)}
	if s.Schema == nil {
		return s, notFound("the model has no node %.80q at that place", parts[0])
	}
	if keyed {
		s.keys = parts[1:]
		want := len(s.Keys())
		if s.Kind == yang.LeafList {
			want = 1
		}
		if len(s.keys) != want {
			return s, badRequest("%s takes %d keys, not %d; write a comma inside a key as %%2C", s.Name, want, len(s.keys))
		}
	}
	return s, nil
}

func (x *exchange) data(path string) (resource, error) {
	steps, err := parsePath(path)
	return resource{
		method: http.MethodGet, parameters: []string{"content", "depth", "fields"},
		serve: func() error { return x.read(steps) },
	}, err
}

// datastore finds a resource of RFC 8527 §3.1.
func (x *exchange) datastore(path string) (resource, error) {
	escaped, path, _ := strings.Cut(path, "/")
	switch name, _ := url.PathUnescape(escaped); {
	case name == northbound.Operational:
		return x.data(path)
	case name != northbound.Running:
		return resource{}, notFound("the datastores are %s and %s", northbound.Operational, northbound.Running)
	case path != "":
		return resource{}, notFound("%s is empty; all data is in %s", name, northbound.Operational)
	}
	res, err := x.data(path)
	res.serve = func() error { return x.reply(http.StatusOK, asDatastore(nil)) }
	return res, err
}

func asDatastore(nodes []*yang.Node) *yang.Node {
	return &yang.Node{Schema: &yang.Schema{Module: restconfModule, Name: "data"}, Nodes: nodes}
}

func (x *exchange) read(steps []step) error {
	target := northbound.Schema()
	if len(steps) > 0 {
		target = steps[len(steps)-1].Schema
	}
	view, err := x.query.view(target)
	if err != nil {
		return err
	}
	if x.query.configOnly && target.Kind != yang.Container && target.Kind != yang.List { // it cannot be shown empty
		return notFound("%s is state, which content=config leaves out", target.Name)
	}
	root, err := x.api.Read(x.r.Context(), x.session, scope(steps, view))
	if err != nil {
		return err
	}
	if len(steps) == 0 {
		return x.reply(http.StatusOK, asDatastore(view.apply(root).Nodes))
	}
	nodes := []*yang.Node{root}
	for _, s := range steps {
		nodes = slices.DeleteFunc(nodes[0].Instances(s.Schema), func(n *yang.Node) bool {
			return s.keys != nil && !slices.Equal(n.KeyValues(), s.keys)
		})
		if len(nodes) == 0 && s.keys != nil {
			return notFound("there is no %s %.300q", s.Name, strings.Join(s.keys, ","))
		} else if len(nodes) == 0 {
			return notFound("there is no %s", s.Name)
		}
	}
	for i, n := range nodes {
		nodes[i] = view.apply(n)
	}
	return x.reply(http.StatusOK, nodes...)
}

// scope returns the part of the datastore that a request can show.
func scope(steps []step, v view) northbound.Scope {
	return func(top, child *yang.Schema) yang.Reach {
		switch {
		case len(steps) > 0 && steps[0].Schema != top, len(steps) > 1 && steps[1].Schema != child:
			return yang.Reach{}
		case len(steps) > 1:
			return yang.Reach{All: steps[1].keys == nil, Keys: steps[1].keys}
		case v.fields == nil:
			return yang.Reach{All: v.depth == 0 || len(steps)+v.depth > 2}
		case len(steps) == 1:
			return yang.Subtree{{Name: top.Name, Elements: v.fields}}.Reach(top, child)
		}
		return v.fields.Reach(top, child)
	}
}
