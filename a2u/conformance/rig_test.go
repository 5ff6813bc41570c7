// Package conformance_test holds real nodes to the A2U draft and to the RFCs
// that carry it, through their public ports and with independent clients.
package conformance_test

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/membership"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/statedir"
	"github.com/tendril/tendril/testnet"
	"github.com/tendril/tendril/testnet/topology"
)

const (
	yangJSON = "application/yang-data+json"
	yangXML  = "application/yang-data+xml"

	data       = "/restconf/data/"
	state      = data + "ietf-nma-a2u:a2u"
	operations = "/restconf/operations/"

	draftNamespace = "urn:ietf:params:xml:ns:yang:ietf-nma-a2u"

	// patience is how long anything may take on a busy machine.
	patience = 30 * time.Second
)

// A rig is a line of routers whose first, r1, serves RESTCONF and NETCONF on loopback.
type rig struct {
	*client // the operator
	lab     *testnet.Memory
	dir     *statedir.Dir
}

func start(t *testing.T, configure ...func(*asa.Config)) *rig { return startLine(t, 1, configure...) }

func startLine(t *testing.T, routers int, configure ...func(*asa.Config)) *rig {
	t.Helper()
	plan := must.Get(topology.Generate("line:" + strconv.Itoa(routers)))
	lab, err := testnet.UpInMemory(t.Context(), plan, testnet.MemoryOptions{Configure: func(node string, cfg *asa.Config) {
		if node == "r1" {
			cfg.API.Listen, cfg.API.NETCONF = "127.0.0.1:0", "127.0.0.1:0"
			for _, change := range configure {
				change(cfg)
			}
		}
	}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { check(t, lab.Close()) })
	r := &rig{lab: lab, dir: must.Get(statedir.Open(lab.StateDir("r1")))}
	r.client = r.connect(t, must.Get(r.dir.Operator()))
	return r
}

func (r *rig) node() *asa.Node { return r.lab.Node("r1") }

// as issues a credential, lets it log in to NETCONF, and returns its client.
func (r *rig) as(name, tenant string, roles ...pki.Role) *client {
	credential := must.Get(must.Get(r.dir.Authority()).Issue(pki.Identity{Name: name, Kind: pki.Person, Roles: roles, Tenant: tenant}))
	clients := r.dir.File("netconf-clients")
	check(r.t, os.MkdirAll(clients, 0o700))
	check(r.t, os.WriteFile(filepath.Join(clients, name+".pem"), pki.EncodeCertificate(credential.Certificate), 0o600))
	return r.connect(r.t, credential)
}

func (r *rig) revoke(name string) {
	operator := r.node().Client(r.credential)
	defer operator.Close()
	must.Get(membership.OpRevoke.Call(r.t.Context(), operator, membership.RevokeInput{Name: name}))
}

// A client speaks RESTCONF with one credential.
type client struct {
	t          *testing.T
	rig        *rig
	credential pki.Credential
	transport  *http.Transport
}

func (r *rig) connect(t *testing.T, credential pki.Credential) *client {
	config := &tls.Config{RootCAs: must.Get(r.dir.Keyring()).Trust().Pool()}
	if credential.Certificate != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return new(credential.TLS()), nil }
	}
	c := &client{t: t, rig: r, credential: credential, transport: &http.Transport{TLSClientConfig: config}}
	t.Cleanup(c.transport.CloseIdleConnections)
	return c
}

// cbor returns a Go client with the same credential.
func (c *client) cbor() *a2u.Client {
	connection := c.rig.node().Client(c.credential)
	c.t.Cleanup(func() { connection.Close() })
	return a2u.NewClient(connection)
}

func (c *client) origin() string { return "https://" + c.rig.node().APIAddr() }

// open sends the target exactly as it is written. Headers are name, value, name, value.
func (c *client) open(method, target, body string, headers ...string) *http.Response {
	c.t.Helper()
	request := must.Get(http.NewRequestWithContext(c.t.Context(), method, c.origin(), strings.NewReader(body)))
	request.URL.Opaque = strings.TrimPrefix(target, c.origin())
	if body != "" {
		request.Header.Set("Content-Type", map[bool]string{false: yangJSON, true: yangXML}[body[0] == '<'])
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		c.t.Fatalf("%s %s: %v", method, target, err)
	}
	if response.Header.Get("Cache-Control") == "" {
		c.t.Errorf("%s %s has no Cache-Control", method, target)
	}
	return response
}

func (c *client) do(method, target, body string, headers ...string) reply {
	c.t.Helper()
	response := c.open(method, target, body, headers...)
	defer response.Body.Close()
	return reply{document{c.t, string(must.Get(io.ReadAll(response.Body)))}, method + " " + target, response.StatusCode, response.Header}
}

func (c *client) get(target string, headers ...string) reply {
	c.t.Helper()
	return c.do(http.MethodGet, target, "", headers...)
}

// call invokes an RPC, of ietf-nma-a2u unless its name says otherwise.
func (c *client) call(name, input string, headers ...string) reply {
	c.t.Helper()
	if !strings.Contains(name, ":") {
		name = a2u.DraftModule + ":" + name
	}
	return c.do(http.MethodPost, operations+name, input, headers...)
}

// The intents that the tests use, as members of the input of submit-intent.
const query = `"intent":{"mode":"structured","structured":{"type":"QUERY","target-resource":"interfaces","constraints":{}}}`

func words(text string) string {
	return fmt.Sprintf(`"intent":{"mode":"natural-language","natural-language":{"text":%q}}`, text)
}

// change adds a route, and so needs a confirmation.
func change(n int) string {
	return fmt.Sprintf(`"intent":{"mode":"structured","structured":{"type":"CREATE","target-resource":"route",`+
		`"constraints":{"node":"r1","prefix":"192.0.2.%d/32","interface":"lo"}}}`, n)
}

func object(members ...string) string { return "{" + strings.Join(members, ",") + "}" }

func member(name, value string) string {
	return `"` + name + `":` + string(must.Get(json.Marshal(value)))
}

// inIntent adds members to an intent.
func inIntent(intent string, members ...string) string {
	return strings.Replace(intent, "{", "{"+strings.Join(members, ",")+",", 1)
}

// submit returns the task once it has settled.
func (c *client) submit(members ...string) document {
	c.t.Helper()
	task := c.call("submit-intent", object(append(members, `"tendril-a2u:wait-seconds":30`)...)).ok().at("output/task")
	if !a2u.TaskState(task.text("state")).Settled() {
		c.t.Fatalf("the task has not settled: %s", task)
	}
	return task
}

// propose returns a task that waits, and its confirmation.
func (c *client) propose(n int) (task, confirmation string) {
	c.t.Helper()
	waiting := c.submit(change(n)).has("state", "AWAITING_CONFIRMATION")
	return waiting.text("task-id"), waiting.text("confirmation-id")
}

func (c *client) resolve(confirmation, action string, members ...string) reply {
	c.t.Helper()
	return c.call("resolve-confirmation", object(append(members, member("confirmation-id", confirmation), member("action", action))...))
}

func (c *client) abort(task string) reply {
	c.t.Helper()
	return c.call("abort-task", object(member("task-id", task)))
}

// entry reads one intent, task or confirmation.
func (c *client) entry(list, key string) document {
	c.t.Helper()
	return c.get(state + "/" + list + "=" + escape(key)).ok().at(list + "/0")
}

func escape(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "+", "%20") }

// await returns the task once it is in that state.
func (c *client) await(id string, want a2u.TaskState) document {
	c.t.Helper()
	var task document
	eventually(c.t, func() bool {
		task = c.entry("task", id)
		return task.text("state") == string(want) || a2u.TaskState(task.text("state")).Final()
	})
	return task.has("state", string(want))
}

func (c *client) tasks() int {
	c.t.Helper()
	return len(c.get(state + "?fields=task/task-id").ok().list("a2u/task"))
}

type reply struct {
	document
	request string
	status  int
	header  http.Header
}

func (r reply) is(status int) reply {
	r.t.Helper()
	if r.status != status {
		r.t.Fatalf("%.200s: status %d, want %d: %.2000s", r.request, r.status, status, r.body)
	}
	return r
}

func (r reply) ok() reply {
	r.t.Helper()
	return r.is(http.StatusOK)
}

// refused checks the standard error body, and returns its one error.
func (r reply) refused(status int, tag string) document {
	r.t.Helper()
	e := r.is(status).at("ietf-restconf:errors/error/0").has("error-tag", tag)
	if e.text("error-message") == "" || e.text("error-info/ietf-nma-a2u:error/error-type") == "" {
		r.t.Errorf("%.200s: the error lacks its message or its A2U error: %s", r.request, r.body)
	}
	return e
}

// A document is JSON, read with no help from the types under test.
type document struct {
	t    *testing.T
	body string
}

func (d document) String() string { return d.body }

// at follows member names, whose modules may be left out, and array indexes.
// The result is empty if there is nothing there.
func (d document) at(path string) document {
	for name := range strings.SplitSeq(path, "/") {
		var members map[string]jsontext.Value
		var items []jsontext.Value
		next := ""
		if i, err := strconv.Atoi(name); err == nil && json.Unmarshal([]byte(d.body), &items) == nil && i < len(items) {
			next = string(items[i])
		} else if json.Unmarshal([]byte(d.body), &members) == nil {
			for full, value := range members {
				if full == name || strings.HasSuffix(full, ":"+name) {
					next = string(value)
				}
			}
		}
		d.body = next
	}
	return d
}

// text returns a string's content, or any other value as JSON.
func (d document) text(path string) string {
	var s string
	if value := d.at(path).body; json.Unmarshal([]byte(value), &s) != nil {
		return value
	}
	return s
}

func (d document) list(path string) (items []document) {
	d = d.at(path)
	for i := 0; d.at(strconv.Itoa(i)).body != ""; i++ {
		items = append(items, d.at(strconv.Itoa(i)))
	}
	return items
}

// has checks pairs of a path and its text.
func (d document) has(pairs ...string) document {
	d.t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		if got := d.text(pairs[i]); got != pairs[i+1] {
			d.t.Fatalf("%s is %s, want %s, in %.3000s", pairs[i], cmp.Or(got, "absent"), cmp.Or(pairs[i+1], "absent"), d.body)
		}
	}
	return d
}

func (d document) contains(parts ...string) document {
	d.t.Helper()
	for _, part := range parts {
		if !strings.Contains(d.body, part) {
			d.t.Fatalf("%s is missing from %.3000s", part, d.body)
		}
	}
	return d
}

func (d document) lacks(part string) document {
	d.t.Helper()
	if strings.Contains(d.body, part) {
		d.t.Fatalf("%s is in %.3000s", part, d.body)
	}
	return d
}

func (d document) equals(want string) {
	d.t.Helper()
	if got := strings.TrimSpace(d.body); got != want {
		d.t.Errorf("got  %.3000s\nwant %s", got, want)
	}
}

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the condition never held")
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
