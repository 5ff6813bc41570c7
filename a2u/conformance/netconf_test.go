package conformance_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/internal/must"
)

const (
	baseNamespace      = "urn:ietf:params:xml:ns:netconf:base:1.0"
	submitXML          = `<submit-intent xmlns="` + draftNamespace + `">` + intentXML + `</submit-intent>`
	createSubscription = `<create-subscription xmlns="urn:ietf:params:xml:ns:netconf:notification:1.0"></create-subscription>`
	subscribedXMLNS    = `xmlns="urn:ietf:params:xml:ns:yang:ietf-subscribed-notifications"`
)

func (c *client) ssh(user string) (*ssh.Client, error) {
	hostKey := must.Get(ssh.NewSignerFromSigner(must.Get(pki.ReadKey(c.rig.dir.File("netconf-host.key")))))
	return ssh.Dial("tcp", c.rig.node().NETCONFAddr(), &ssh.ClientConfig{
		User:            user,
		Auth:            []ssh.AuthMethod{ssh.PublicKeys(must.Get(ssh.NewSignerFromSigner(c.credential.Key)))},
		HostKeyCallback: ssh.FixedHostKey(hostKey.PublicKey()),
	})
}

// A session speaks NETCONF 1.0. The test with ncclient covers 1.1.
type session struct {
	*feed
	in    io.Writer
	hello document
}

func (c *client) netconf() *session {
	c.t.Helper()
	connection := must.Get(c.ssh(c.credential.Name))
	c.t.Cleanup(func() { connection.Close() })
	channel := must.Get(connection.NewSession())
	s := &session{feed: &feed{t: c.t, messages: make(chan string)}, in: must.Get(channel.StdinPipe())}
	messages := bufio.NewScanner(must.Get(channel.StdoutPipe()))
	messages.Buffer(nil, 16<<20)
	messages.Split(func(data []byte, _ bool) (int, []byte, error) {
		if message, _, whole := bytes.Cut(data, []byte("]]>]]>")); whole {
			return len(message) + len("]]>]]>"), message, nil
		}
		return 0, nil, nil
	})
	check(c.t, channel.RequestSubsystem("netconf"))
	go func() {
		defer close(s.messages)
		for messages.Scan() {
			if !s.offer(messages.Text()) {
				return
			}
		}
	}()
	// Not by send: the server's hello is no answer, so the next message could overtake this one.
	must.Get(io.WriteString(s.in, `<hello xmlns="`+baseNamespace+`"><capabilities><capability>urn:ietf:params:netconf:base:1.0</capability></capabilities></hello>]]>]]>`))
	s.hello = s.raw()
	return s
}

func (s *session) send(message string) document {
	s.t.Helper()
	go fmt.Fprint(s.in, message, "]]>]]>\n") // the server may answer before it has read it all
	return s.raw()
}

func (s *session) call(operation string) document {
	s.t.Helper()
	return s.send(`<rpc message-id="7" xmlns="` + baseNamespace + `">` + operation + `</rpc>`).contains(`<rpc-reply xmlns="` + baseNamespace + `" message-id="7">`)
}

// leaf returns the text of the first XML element with that name.
func (d document) leaf(name string) string {
	d.t.Helper()
	d.contains("<" + name)
	return regexp.MustCompile(`<` + name + `(?: [^>]*)?>([^<]*)`).FindStringSubmatch(d.body)[1]
}

func TestNETCONFIsOffUnlessConfigured(t *testing.T) {
	if address := start(t, func(cfg *asa.Config) { cfg.API.NETCONF = "" }).node().NETCONFAddr(); address != "" {
		t.Errorf("NETCONF listens on %s", address)
	}
}

func TestNETCONFLoginNeedsTheNamesOwnKey(t *testing.T) {
	r := start(t)
	unlisted := r.connect(t, must.Get(must.Get(r.dir.Authority()).Issue(pki.Identity{Name: "unlisted", Kind: pki.System, Roles: []pki.Role{pki.ReadOnly}})))
	for user, c := range map[string]*client{"operator": r.as("reader", "", pki.ReadOnly), "unlisted": unlisted} {
		if connection, err := c.ssh(user); err == nil {
			connection.Close()
			t.Errorf("%s logs in as %s", c.credential.Name, user)
		}
	}
	connection := must.Get(r.ssh("operator"))
	defer connection.Close()
	if must.Get(connection.NewSession()).Run("true") == nil {
		t.Error("the server runs commands")
	}
}

func TestNETCONFGet(t *testing.T) {
	r := start(t)
	task, other := r.submit(query).text("task-id"), r.submit(query).text("task-id")
	s := r.netconf()
	s.hello.contains("base:1.1", "notification:1.0", "yang-library:1.0?revision=2019-01-04")
	want := `<data><a2u xmlns="` + draftNamespace + `"><task><task-id>` + task + `</task-id><state>COMPLETED</state></task></a2u></data>`
	for _, filter := range []string{
		`<filter type="subtree"><a2u xmlns="` + draftNamespace + `"><task><task-id>` + task + `</task-id><state/></task></a2u></filter>`,
		`<filter><a2u><task><task-id>` + task + `</task-id><state/></task></a2u></filter>`,
		`<filter type="xpath" xmlns:n="` + draftNamespace + `" select="/n:a2u/n:task[n:task-id='` + task + `']/n:state"/>`,
	} {
		s.call(`<get>` + filter + `</get>`).contains(want)
	}
	s.call(`<get/>`).contains(task, other, "<yang-library")
	s.call(`<get><filter/></get>`).contains("<data/>")
	s.call(`<get-config><source><running/></source></get-config>`).contains("<data/>")
}

func TestNETCONFErrors(t *testing.T) {
	r := start(t)
	s := r.netconf()
	for operation, tag := range map[string]string{
		`<edit-config/>`:                               "operation-not-supported",
		`<get><fliter/></get>`:                         "unknown-element",
		`<get><filter type="regexp"/></get>`:           "invalid-value",
		`<get/><get/>`:                                 "malformed-message",
		`<abort-task xmlns="` + draftNamespace + `"/>`: "missing-element",
		`<abort-task xmlns="` + draftNamespace + `"><task-id>x</task-id></abort-task>`: "invalid-value",
	} {
		s.call(operation).contains("<error-tag>"+tag+"</error-tag>", `<error xmlns="`+draftNamespace+`">`)
	}
	s.send(`<rpc xmlns="`+baseNamespace+`"><get/></rpc>`).contains("missing-attribute", "<bad-attribute>message-id")
	s.send(`<rpc`).contains("malformed-message")
	s.send(`<rpc message-id="&quot;" xmlns:x="urn:x" x:user="fred" xmlns="`+baseNamespace+`"><close-session/></rpc>`).
		contains(`message-id="&#34;"`, `="urn:x"`, `:user="fred"`, "<ok/>")
	s.ends()

	s = r.netconf()
	s.send(strings.Repeat("a", 2<<20)).contains("too-big")
	s.ends()

	s = r.netconf()
	kill := `<kill-session><session-id>` + s.hello.leaf("session-id") + `</session-id></kill-session>`
	r.as("reader", "", pki.ReadOnly).netconf().call(kill).contains("access-denied")
	s.call(kill).contains("invalid-value")
	r.netconf().call(kill).contains("<ok/>")
	s.ends()
}

func TestNETCONFSubscriptions(t *testing.T) {
	r := start(t)
	before := time.Now().Format(time.RFC3339Nano)
	task := r.submit(query).text("task-id")
	const filter = `<a2u-task-notification xmlns="` + draftNamespace + `"><notification-type>task-completed</notification-type></a2u-task-notification>`
	s := r.netconf()
	s.call(strings.Replace(createSubscription, "><", `><filter>`+filter+`</filter><startTime>`+before+`</startTime><stopTime>`+time.Now().Format(time.RFC3339Nano)+`</stopTime><`, 1)).contains("<ok/>")
	s.next().contains(task, "task-completed")
	s.next().contains("<replayComplete")
	s.next().contains("<notificationComplete")

	id := s.call(`<establish-subscription ` + subscribedXMLNS + `><stream>NETCONF</stream><stream-subtree-filter>` + filter + `</stream-subtree-filter></establish-subscription>`).leaf("id")
	s.call(createSubscription).contains("operation-not-supported")
	task = r.submit(query).text("task-id")
	s.next().contains(task, "task-completed")
	remove := `<delete-subscription ` + subscribedXMLNS + `><id>` + id + `</id></delete-subscription>`
	r.netconf().call(remove).contains("no-such-subscription") // it is its session's own
	s.call(remove).contains("<ok/>")

	s.call(`<establish-subscription ` + subscribedXMLNS + ` xmlns:yp="urn:ietf:params:xml:ns:yang:ietf-yang-push">` +
		`<yp:datastore xmlns:ds="urn:ietf:params:xml:ns:yang:ietf-datastores">ds:operational</yp:datastore><yp:on-change/></establish-subscription>`).leaf("id")
	s.next().contains("<push-update", `<a2u xmlns="`+draftNamespace+`">`, task)
}
