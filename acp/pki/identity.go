package pki

import (
	"crypto/x509"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// A Role is one thing that a credential may do.
type Role string

// The first five roles are the separate duties of ICON CTL-6.
const (
	ReadOnly   Role = "read-only"
	Propose    Role = "propose"
	Validate   Role = "validate"
	Approve    Role = "approve"
	Execute    Role = "execute"
	Intervene  Role = "intervene"  // pause, kill, isolate and undo
	Dial       Role = "dial"       // open a stream to a port that a node exposes
	Audit      Role = "audit"      // read the record with pseudonyms, and nothing else
	Admin      Role = "admin"      // membership, credentials and policy
	Supervisor Role = "supervisor" // only nodes: the registrar and management plane
)

// Duties returns the roles that no identity holds together without a recorded
// authorisation (ICON CTL-6).
func Duties() []Role { return []Role{ReadOnly, Propose, Validate, Approve, Execute} }

// Roles returns the roles that a person, system or agent can be given.
func Roles() []Role { return append(Duties(), Intervene, Dial, Audit, Admin) }

// A Kind says what holds a credential. ICON's order of precedence (CTL-12)
// comes from it.
type Kind string

// The kinds of identity.
const (
	Node            Kind = "node"
	Person          Kind = "person"
	System          Kind = "system"
	SupervisorAgent Kind = "supervisor-agent"
	Orchestrator    Kind = "orchestrator"
	Agent           Kind = "agent"
)

// Kinds returns every kind but [Node].
func Kinds() []Kind { return []Kind{Person, System, SupervisorAgent, Orchestrator, Agent} }

// An Identity is what a certificate says about its holder. A name belongs to
// one holder, who may have several credentials with different roles.
type Identity struct {
	Name    string     `json:"name"`
	Kind    Kind       `json:"kind"`
	Roles   []Role     `json:"role,omitempty"`   // shared with a cache: do not modify
	Tenant  string     `json:"tenant,omitempty"` // empty: all tenants
	Address netip.Addr `json:"address,omitzero"` // a node's ACP address
}

// Operator returns the identity of a new domain's first person.
func Operator() Identity {
	return Identity{Name: "operator", Kind: Person, Roles: []Role{Admin, Approve, Dial, Intervene, Propose, ReadOnly}}
}

const agentPrefix = "agent@"

// AgentOf returns the identity of a node's built-in agent, named "agent@NODE".
func AgentOf(node string) Identity {
	return Identity{Name: agentPrefix + node, Kind: Agent, Roles: []Role{Propose, ReadOnly}}
}

// Home returns the node whose built-in agent id is, if it is one.
func (id Identity) Home() (node string, ok bool) {
	if node, ok = strings.CutPrefix(id.Name, agentPrefix); !ok {
		return "", false
	}
	return node, true
}

// Has reports whether id holds the role. No role implies another.
func (id Identity) Has(r Role) bool { return slices.Contains(id.Roles, r) }

// MayRead reports whether id holds a role whose work includes reading, which
// is any but [Dial] and [Audit]. An ordinary node holds none: membership grants nothing.
func (id Identity) MayRead() bool {
	return slices.ContainsFunc(id.Roles, func(r Role) bool { return r != Dial && r != Audit })
}

// maxName leaves room for agentPrefix in a common name of 64 characters (RFC 5280, ub-common-name).
const maxName = 58

// CheckName returns an error unless name can name a node, a credential or a
// tenant. Such a name is also safe as a file name and on a terminal.
func CheckName(name string) error {
	good := name != "" && len(name) <= maxName && isAlphanumeric(rune(name[0])) &&
		!strings.ContainsFunc(name, func(r rune) bool { return !isAlphanumeric(r) && !strings.ContainsRune("-._|@", r) })
	if !good {
		return fmt.Errorf("%.80q is not a valid name: use 1 to %d letters, digits and - . _ @, starting with a letter or digit", name, maxName)
	}
	if strings.HasPrefix(strings.ToLower(name), agentPrefix) {
		return fmt.Errorf("names that start with %q belong to the nodes' own agents: choose another", agentPrefix)
	}
	return nil
}

func isAlphanumeric(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}

// Check returns an error unless id can be issued to a person, system or agent.
func (id Identity) Check() error {
	if err := CheckName(id.Name); err != nil {
		return err
	}
	if !slices.Contains(Kinds(), id.Kind) {
		return fmt.Errorf("unknown kind %.40q: use one of %s", id.Kind, List(Kinds()))
	}
	if len(id.Roles) == 0 {
		return fmt.Errorf("%s needs at least one role: use %s", id.Name, List(Roles()))
	}
	for _, role := range id.Roles {
		if !slices.Contains(Roles(), role) {
			return fmt.Errorf("unknown role %.40q: use %s", role, List(Roles()))
		}
	}
	if id.Tenant == "" {
		return nil
	}
	if err := CheckName(id.Tenant); err != nil {
		return fmt.Errorf("tenant: %w", err)
	}
	if id.Has(Admin) {
		return fmt.Errorf("the role %s covers the whole domain, so it cannot be held within tenant %s", Admin, id.Tenant)
	}
	return nil
}

// List joins roles or kinds with commas, for messages and tables.
func List[T Role | Kind](values []T) string {
	words := make([]string, len(values))
	for i, v := range values {
		words[i] = string(v)
	}
	return strings.Join(words, ", ")
}

const uriScheme = "tendril"

func (id Identity) uri(domain string) string {
	query := url.Values{}
	for _, role := range id.Roles {
		query.Add("role", string(role))
	}
	if id.Tenant != "" {
		query.Set("tenant", id.Tenant)
	}
	u := url.URL{Scheme: uriScheme, Host: domain, Path: "/" + string(id.Kind) + "/" + id.Name, RawQuery: query.Encode()}
	return u.String()
}

// IdentityOf reads what a certificate claims, without verifying it. Use it on
// a certificate that a handshake has already passed through a [Trust].
func IdentityOf(cert *x509.Certificate) (Identity, error) {
	id, _, err := describe(cert)
	return id, err
}

// DomainOf returns the domain that a certificate claims, or "" if none.
func DomainOf(cert *x509.Certificate) string {
	_, domain, _ := describe(cert)
	return domain
}

func describe(cert *x509.Certificate) (id Identity, domain string, err error) {
	i := slices.IndexFunc(cert.URIs, func(u *url.URL) bool { return u.Scheme == uriScheme })
	if i < 0 {
		return Identity{}, "", fmt.Errorf("the certificate of %q is not a Tendril credential: get one with `tendril credential issue`", cert.Subject.CommonName)
	}
	u := cert.URIs[i]
	kind, name, _ := strings.Cut(strings.TrimPrefix(u.Path, "/"), "/")
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil || CheckName(strings.TrimPrefix(name, agentPrefix)) != nil || Kind(kind) != Node && !slices.Contains(Kinds(), Kind(kind)) {
		return Identity{}, "", fmt.Errorf("the certificate has a malformed identity %.200q", u)
	}
	id = Identity{Name: name, Kind: Kind(kind), Tenant: query.Get("tenant")}
	for _, role := range query["role"] {
		id.Roles = append(id.Roles, Role(role))
	}
	id.Roles = slices.Clip(id.Roles)
	if id.Kind != Node {
		return id, strings.ToLower(u.Host), nil
	}
	nodeName, err := nodeNameOf(cert)
	if err != nil {
		return Identity{}, "", err
	}
	id.Address = nodeName.Address
	return id, nodeName.Domain, nil
}
