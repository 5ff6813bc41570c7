package restconf

import (
	"net/http"
	"net/url"

	"github.com/tendril/tendril/a2u/northbound"
	"github.com/tendril/tendril/internal/yang"
)

// hostMeta leads a client to the root (§3.1).
func (x *exchange) hostMeta() error {
	const document = `<XRD xmlns="http://docs.oasis-open.org/ns/xri/xrd-1.0"><Link rel="restconf" href="` + Root + `"/></XRD>` + "\n"
	x.write(http.StatusOK, "application/xrd+xml", []byte(document))
	return nil
}

// apiResource finds the API resource or one of its own children (§3.3).
func (x *exchange) apiResource(child string) resource {
	node := func(name string, kind yang.Kind) *yang.Node {
		return &yang.Node{Schema: &yang.Schema{Module: restconfModule, Name: name, Kind: kind}}
	}
	adopt := func(parent *yang.Node, children ...*yang.Node) {
		for _, c := range children {
			parent.Nodes, parent.Children = append(parent.Nodes, c), append(parent.Children, c.Schema)
		}
	}
	version, operations := node("yang-library-version", yang.Leaf), node("operations", yang.Container)
	version.Value = northbound.LibraryRevision
	target := version
	switch child {
	case "":
		target = node("restconf", yang.Container)
		adopt(target, node("data", yang.Container), operations, version)
	case "/operations":
		target = operations
		for _, op := range x.api.Operations() {
			adopt(target, &yang.Node{Schema: &yang.Schema{Module: op.Module, Name: op.Name, Kind: yang.Leaf, Type: yang.EmptyType}})
		}
	}
	return resource{method: http.MethodGet, parameters: []string{"depth", "fields"}, serve: func() error {
		view, err := x.query.view(target.Schema)
		if err != nil {
			return err
		}
		return x.reply(http.StatusOK, view.apply(target))
	}}
}

// module finds a schema resource (§3.7).
func (x *exchange) module(escaped string) (resource, error) {
	return resource{method: http.MethodGet, ownFormat: true, serve: func() error {
		file, _ := url.PathUnescape(escaped) // no module has the empty name
		text, err := x.api.ModuleText(file)
		if err == nil {
			x.write(http.StatusOK, "application/yang", text)
		}
		return err
	}}, nil
}
