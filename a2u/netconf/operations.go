package netconf

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/tendril/tendril/a2u/northbound"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/yang"
)

const notSupported = "operation-not-supported"

// A result is the content of a reply, none meaning ok, and what follows it.
type result struct {
	content []*yang.Element
	then    func()
}

func (s *session) call(ctx context.Context, request *yang.Element) (_ result, err error) {
	if request.Space != baseNamespace || request.Name != "rpc" || len(request.Elements) != 1 {
		return result{}, refuse(yang.Malformed, "a request is <rpc xmlns=%q> around one operation", baseNamespace)
	}
	if _, ok := request.Attr("message-id"); !ok {
		return result{}, refuse("missing-attribute", "rpc needs a message-id")
	}
	e := request.Elements[0]
	var op *northbound.Operation
	if module, ok := yang.ModuleOf(e.Space); ok {
		op = s.server.API.Operation(module, e.Name)
	}
	done, err := s.server.API.Admit(ctx, s.Caller, op != nil && op.Urgent)
	if err != nil {
		return result{}, err
	}
	defer func() { done(err) }()
	if op != nil {
		return s.invoke(ctx, op, e)
	}
	switch e.Space + " " + e.Name {
	case baseNamespace + " get":
		return s.get(ctx, e)
	case baseNamespace + " get-config":
		return s.getConfig(e)
	case baseNamespace + " close-session":
		s.closing = true
		return result{}, nil
	case baseNamespace + " kill-session":
		return result{}, s.kill(e)
	case northbound.NotificationNamespace + " create-subscription":
		return s.createSubscription(ctx, e)
	}
	return result{}, refuse(notSupported, "there is no operation %.80q in the namespace %.200q; this server has state and RPCs, but no configuration", e.Name, e.Space)
}

func (s *session) invoke(ctx context.Context, op *northbound.Operation, e *yang.Element) (result, error) {
	if err := op.Permit(s.Caller); err != nil {
		return result{}, err
	}
	input, err := op.Input.ParseXML(e)
	if err != nil {
		return result{}, err
	}
	reply, err := op.Invoke(ctx, s.Session, input)
	if err != nil {
		return result{}, err
	}
	var r result
	if reply.Output != nil {
		r.content = reply.Output.Element().Elements
	}
	if reply.Subscription != nil {
		r.then, err = s.deliver(ctx, reply.Subscription, dynamic)
	}
	return r, err
}

// onlyChildren refuses a parameter that the operation does not have, or a repeated one.
func onlyChildren(e *yang.Element, names ...string) error {
	for _, c := range e.Elements {
		if !slices.Contains(names, c.Name) || e.Child(c.Name) != c {
			return &yang.Error{Tag: yang.UnknownElement, Path: c.Name, Message: e.Name + " takes only one each of " + strings.Join(names, ", ")}
		}
	}
	return nil
}

func (s *session) get(ctx context.Context, e *yang.Element) (result, error) {
	if err := onlyChildren(e, "filter"); err != nil {
		return result{}, err
	}
	filter, err := s.filter(e.Child("filter"))
	if err != nil {
		return result{}, err
	}
	root, err := s.server.API.Select(ctx, s.Session, filter)
	if err != nil {
		return result{}, err
	}
	return result{content: []*yang.Element{element("data", root.Element().Elements...)}}, nil
}

func (s *session) getConfig(e *yang.Element) (result, error) {
	if source := e.Child("source"); source == nil || source.Child("running") == nil {
		return result{}, refuse(yang.InvalidValue, "the only configuration datastore is running")
	}
	return result{content: []*yang.Element{element("data")}}, s.Caller.RequireRead()
}

// filter reads a subtree filter or an XPath filter (RFC 6241 §6, §8.9). Both e and the result may be nil.
func (s *session) filter(e *yang.Element) (yang.Filter, error) {
	if e == nil {
		return nil, nil
	}
	switch kind, _ := e.Attr("type"); kind {
	case "", "subtree":
		unname(e.Elements, e.Space)
		return yang.NewSubtree(e.Elements)
	case "xpath":
		expression, _ := e.Attr("select")
		return s.server.API.XPath(e.Resolve(expression))
	default:
		return nil, refuse(yang.InvalidValue, "the filter's type is %.40q; it may be subtree or xpath", kind)
	}
}

// unname lets elements that merely inherited the protocol's namespace match any.
func unname(elements []*yang.Element, inherited string) {
	for _, e := range elements {
		if e.Space == inherited {
			e.Space = ""
			unname(e.Elements, inherited)
		}
	}
}

// kill ends another session (RFC 6241 §7.9).
func (s *session) kill(e *yang.Element) error {
	if err := s.Caller.Require(pki.Admin); err != nil {
		return err
	}
	id, _ := strconv.ParseUint(text(e, "session-id"), 10, 32) // no session has the id 0
	other := s.server.find(uint32(id))
	if other == nil || other == s || s.Caller.Tenant != "" && s.Caller.Tenant != other.Caller.Tenant {
		return refuse(yang.InvalidValue, "session-id must name another session")
	}
	other.end()
	return nil
}

// text returns the trimmed text of a child, or "".
func text(e *yang.Element, child string) string {
	if c := e.Child(child); c != nil {
		return strings.TrimSpace(c.Text)
	}
	return ""
}
