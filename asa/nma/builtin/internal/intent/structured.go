package intent

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/a2u"
)

// constraints holds every constraint of every skill.
type constraints struct {
	Node      string           `json:"node"`
	Nodes     []string         `json:"nodes"`
	Interface string           `json:"interface"`
	Prefix    string           `json:"prefix"`
	Source    string           `json:"source"`
	Family    string           `json:"family"`
	Since     uint32           `json:"since-seconds"`
	From      string           `json:"from"`
	To        string           `json:"to"`
	Protocol  string           `json:"protocol"`
	Port      uint16           `json:"port"`
	Size      uint16           `json:"size"`
	Avoid     []string         `json:"avoid"`
	Via       []string         `json:"via"`
	MaxLoss   float64          `json:"max-loss-percent"`
	MaxDelay  float64          `json:"max-delay-ms"`
	NextHop   string           `json:"next-hop"`
	Blackhole bool             `json:"blackhole"`
	Metric    uint32           `json:"metric"`
	State     string           `json:"state"`
	MTU       uint16           `json:"mtu"`
	Changes   []jsontext.Value `json:"changes"`

	given map[string]jsontext.Value
}

// FromStructured understands a structured intent, given the names of the known
// nodes. A constraint that does not apply is an error, never ignored. The
// error for an unknown node is a [*Question].
func FromStructured(in a2u.Structured, nodes []string) (Request, error) {
	c, err := decode(in)
	if err != nil {
		return Request{}, err
	}
	r := reader{nodes}
	target := strings.ToLower(strings.TrimSpace(in.Target))
	request := Request{Kind: Path}
	switch in.Type {
	case a2u.Query, a2u.Report:
		request.Kind = Query
		request.View, err = r.structuredView(target, c, in.Type == a2u.Report)
		return request, err
	case a2u.Diagnose:
		request.Kind = Diagnose
	case a2u.Remediate:
		request.Kind = Repair
	case a2u.Assure:
		request.Kind = Assure
	case a2u.Optimize:
		request.Kind = Optimize
	default:
		if target != "path" || in.Type == a2u.Delete {
			request.Kind = Change
			request.Edits, err = r.structuredEdits(in.Type, target, c)
			return request, err
		}
		if err := c.only("a path", "from", "to", "family", "avoid", "via"); err != nil {
			return request, err
		}
	}
	request.Traffic, err = r.structuredTraffic(target, c, request.Kind)
	return request, err
}

func decode(in a2u.Structured) (c constraints, err error) {
	if len(in.Constraints) == 0 || string(in.Constraints) == "{}" {
		return c, nil
	}
	all := skills()
	i := slices.IndexFunc(all, func(s skill) bool { return s.typ == in.Type })
	if i < 0 {
		return c, fmt.Errorf("%q is no type of intent", in.Type)
	}
	if err := json.Unmarshal(in.Constraints, &c.given); err != nil {
		return c, errors.New("constraints must be a JSON object")
	}
	if err := c.only(string(in.Type), all[i].constraints...); err != nil {
		return c, err
	}
	if err := json.Unmarshal(c.typed(), &c); err != nil {
		if bad, ok := errors.AsType[*json.SemanticError](err); ok {
			name, _, _ := strings.Cut(strings.TrimPrefix(string(bad.JSONPointer), "/"), "/")
			return c, c.invalid(name)
		}
		return c, err
	}
	c.Family, c.Protocol, c.State = strings.ToLower(c.Family), strings.ToLower(c.Protocol), strings.ToLower(c.State)
	for name, valid := range map[string]bool{
		"family":           c.Family == "ipv4" || c.Family == "ipv6",
		"protocol":         c.Protocol == "icmp" && c.Port == 0 || c.Protocol == "tcp" || c.Protocol == "udp",
		"state":            c.State == "up" || c.State == "down",
		"port":             c.Port > 0,
		"size":             c.Size >= minMTU,
		"mtu":              c.MTU >= minMTU,
		"metric":           c.Metric <= maxCount,
		"max-loss-percent": c.MaxLoss >= 0 && c.MaxLoss <= 100,
		"max-delay-ms":     c.MaxDelay >= 0 && c.MaxDelay <= maxCount,
	} {
		if c.given[name] != nil && !valid {
			return c, c.invalid(name)
		}
	}
	if c.Port != 0 {
		c.Protocol = cmp.Or(c.Protocol, "tcp")
	}
	return c, nil
}

// typed returns the constraints with each value in the form that its schema
// gives. XML cannot tell a list of one from its item, nor a number from a name,
// and RFC 7951 §6.1 quotes some numbers.
func (c constraints) typed() []byte {
	var members []string
	for name, value := range c.given {
		schema, text := schemaOf(name), string(value)
		switch kind := value.Kind(); {
		case strings.HasPrefix(schema, `{"type":"array"`) && kind != '[':
			text = "[" + text + "]"
		case strings.HasPrefix(schema, `{"type":"string"`) && kind == '0':
			text = `"` + text + `"`
		case strings.Contains(schema, "minimum") && kind == '"' && jsontext.Value(strings.Trim(text, `"`)).IsValid():
			text = strings.Trim(text, `"`)
		}
		members = append(members, fmt.Sprintf("%q:%s", name, text))
	}
	slices.Sort(members)
	return []byte("{" + strings.Join(members, ",") + "}")
}

func (c constraints) invalid(name string) error {
	return fmt.Errorf("the constraint %s is %.80s; it must match %s", name, c.given[name], schemaOf(name))
}

// only refuses any constraint but the given ones.
func (c constraints) only(what string, names ...string) error {
	for _, name := range slices.Sorted(maps.Keys(c.given)) {
		if !slices.Contains(names, name) {
			return fmt.Errorf("the constraint %.80q does not apply to %s, which takes %s", name, what, strings.Join(names, ", "))
		}
	}
	return nil
}

func (c constraints) family() int {
	return map[string]int{"ipv4": 4, "ipv6": 6}[c.Family]
}

func (r reader) structuredView(target string, c constraints, wide bool) (v View, err error) {
	v = View{Interface: c.Interface, Family: c.family(), Since: time.Duration(c.Since) * time.Second}
	if c.Node != "" {
		c.Nodes = append(c.Nodes, c.Node)
	}
	switch t := lexicon()[target]; {
	case t.is(topic):
		if v.Topics = []Topic{Topic(t.value)}; t.about(Sessions) {
			v.Routing = strings.TrimPrefix(scan(target, nil).routing(), AnyRouting)
		}
	case target == "" || t.is(report, network):
		v.Topics = []Topic{Summary}
	default:
		return v, fmt.Errorf("there is no target-resource %.80q to query; use interfaces, addresses, routes, neighbours, counters, rules, filters, sessions, topology, changes or summary", target)
	}
	if slices.Equal(c.Nodes, []string{"all"}) {
		c.Nodes, wide = nil, true
	}
	v.AllNodes = len(c.Nodes) == 0 && (wide || v.Topics[0] == Topology)
	if v.Prefix, err = optionalPrefix(c.Prefix); err != nil {
		return v, err
	}
	v.Nodes, err = r.names(c.Nodes)
	return v, err
}

func (r reader) structuredTraffic(target string, c constraints, kind Kind) (t Traffic, err error) {
	t = Traffic{
		Family: c.family(), Protocol: strings.TrimPrefix(c.Protocol, "icmp"), Port: c.Port, Size: int(c.Size),
		MaxLoss: c.MaxLoss, MaxDelay: time.Duration(c.MaxDelay * float64(time.Millisecond)),
	}
	_, isNode := findNode(target, r.nodes)
	if !isNode && lexicon()[target].about(Sessions) {
		t.Routing, target = scan(target, nil).routing(), "network"
	}
	general := !isNode && (target == "" || lexicon()[target].is(traffic, network))
	switch {
	case !general && c.To != "" && !strings.EqualFold(c.To, target):
		return t, fmt.Errorf("target-resource %.80q and the constraint to name different destinations; use connectivity as the target", target)
	case !general:
		c.To = target
	case c.To == "" && (!lexicon()[target].is(network) || kind != Diagnose && kind != Repair):
		return t, errors.New("the intent has no destination; name a node or an address as target-resource, or in the constraint to")
	}
	if t.From, err = r.end(c.From); err != nil {
		return t, err
	}
	if t.To, err = r.end(c.To); err != nil {
		return t, err
	}
	if t.Avoid, err = r.names(c.Avoid); err != nil {
		return t, err
	}
	t.Via, err = r.names(c.Via)
	return t, err
}

func (r reader) structuredEdits(typ a2u.IntentType, target string, c constraints) ([]Edit, error) {
	if target != "changes" {
		e, err := r.structuredEdit(typ, Object(strings.Replace(target, "interface", "link", 1)), c)
		return []Edit{e}, err
	}
	if err := c.only("changes", "changes"); err != nil || len(c.Changes) == 0 {
		return nil, cmp.Or(err, errors.New("the constraint changes lists no change"))
	}
	edits := make([]Edit, len(c.Changes))
	for i, raw := range c.Changes {
		in := a2u.Structured{Type: typ}
		if err := json.Unmarshal(raw, &in, json.RejectUnknownMembers(true)); err != nil {
			return nil, fmt.Errorf("change %d must hold a target-resource, its constraints, and a type if it differs", i+1)
		}
		one, err := decode(in)
		if err == nil {
			edits[i], err = r.structuredEdit(in.Type, Object(in.Target), one)
		}
		if err != nil {
			return nil, fmt.Errorf("change %d: %w", i+1, err)
		}
	}
	return edits, nil
}

func (r reader) structuredEdit(typ a2u.IntentType, object Object, c constraints) (e Edit, err error) {
	e = Edit{
		Verb: Verb(strings.ToLower(string(typ))), Object: object, Interface: c.Interface, Blackhole: c.Blackhole,
		Metric: int(c.Metric), State: c.State, MTU: int(c.MTU), Family: c.family(), Protocol: c.Protocol, Port: c.Port,
	}
	var takes []string
	switch adding := e.Verb == Create || e.Verb == Delete; {
	case object == Route && (adding || e.Verb == Modify):
		takes = []string{"node", "prefix", "next-hop", "interface", "metric", "blackhole"}
	case object == Address && adding:
		takes = []string{"node", "interface", "prefix"}
	case object == Filter && adding:
		takes = []string{"node", "source", "prefix", "protocol", "port"}
	case object == Link && e.Verb == Modify:
		takes = []string{"node", "interface", "state", "mtu"}
	case object == Forwarding && e.Verb == Modify:
		takes = []string{"node", "state", "family"}
	default:
		return e, fmt.Errorf("%s does not apply to target-resource %.80q; create or delete an address, route or filter, or modify a route, link or forwarding", typ, object)
	}
	if err := c.only("a "+string(object), takes...); err != nil {
		return e, err
	}
	if c.Node != "" {
		names, err := r.names([]string{c.Node})
		if err != nil {
			return e, err
		}
		e.Node = names[0]
	}
	if e.Prefix, err = optionalPrefix(c.Prefix); err != nil {
		return e, err
	}
	if e.Source, err = optionalPrefix(c.Source); err != nil {
		return e, err
	}
	if e.Via, err = r.end(c.NextHop); err != nil {
		return e, err
	}
	if err := e.complete(); err != nil {
		return e, fmt.Errorf("the constraints do not describe a %s (it takes %s): %s", object, strings.Join(takes, ", "), err.Error())
	}
	return e, nil
}

func optionalPrefix(s string) (netip.Prefix, error) {
	p, err := parsePrefix(s)
	if err != nil && s != "" {
		return p, fmt.Errorf("%.80q is not a prefix; write it like 192.0.2.0/24 or 2001:db8::/64", s)
	}
	return p, nil
}

// end reads a node's name or an address.
func (r reader) end(s string) (End, error) {
	if name, ok := findNode(s, r.nodes); ok || s == "" {
		return End{Node: name}, nil
	}
	if p, err := parsePrefix(s); err == nil && (p.IsSingleIP() || p != p.Masked()) {
		return End{Addr: p.Addr()}, nil
	}
	return End{}, r.unknownName(s)
}

func (r reader) names(words []string) (names []string, err error) {
	for _, word := range words {
		name, ok := findNode(word, r.nodes)
		if !ok {
			return nil, r.unknownName(word)
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names, nil
}

// Intent returns the structured intent of a type, REMEDIATE or OPTIMIZE, for the traffic.
func (t Traffic) Intent(typ a2u.IntentType) (a2u.Intent, error) {
	if typ == a2u.Optimize { // a route is for every protocol
		t.Protocol, t.Port, t.Size = "", 0, 0
	}
	c := struct {
		From     string   `json:"from,omitzero"`
		To       string   `json:"to"`
		Family   string   `json:"family,omitzero"`
		Protocol string   `json:"protocol,omitzero"`
		Port     uint16   `json:"port,omitzero"`
		Size     int      `json:"size,omitzero"`
		Avoid    []string `json:"avoid,omitempty"`
		Via      []string `json:"via,omitempty"`
	}{t.From.String(), t.To.String(), map[int]string{4: "ipv4", 6: "ipv6"}[t.Family], t.Protocol, t.Port, t.Size, t.Avoid, t.Via}
	in := a2u.Goal(typ, "connectivity")
	var err error
	in.Structured.Constraints, err = json.Marshal(c)
	return in, err
}
