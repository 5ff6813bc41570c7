package netconf

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/url"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/tendril/tendril/internal/framing"
	"github.com/tendril/tendril/internal/yang"
)

const (
	xmlHeader     = `<?xml version="1.0" encoding="UTF-8"?>`
	baseNamespace = "urn:ietf:params:xml:ns:netconf:base:1.0"
	base10        = "urn:ietf:params:netconf:base:1.0"
	base11        = "urn:ietf:params:netconf:base:1.1"
	capability    = "urn:ietf:params:netconf:capability:"

	maxReply = 16 << 20
	// replyTimeout bounds a login, and the wait for each reply.
	replyTimeout = 20 * time.Second
)

// A session is one NETCONF session over SSH (RFC 6242), for one goroutine at a time.
type session struct {
	conn         net.Conn
	in           *bufio.Reader
	out          io.Writer
	framing      framing.Framing
	capabilities map[string]bool   // without their parameters
	modules      map[string]string // their namespaces
	sent         int
}

func (d *device) dial(ctx context.Context) (*session, error) {
	conn, err := (&net.Dialer{Timeout: replyTimeout}).DialContext(ctx, "tcp", d.Address)
	if err != nil {
		return nil, err
	}
	s := &session{conn: conn, framing: framing.Delimited, capabilities: map[string]bool{}, modules: map[string]string{}}
	if err := s.within(ctx, func() error { return s.start(d) }); err != nil {
		return nil, err
	}
	maps.Copy(s.modules, d.Modules)
	return s, nil
}

// within runs an exchange, and hangs up if it fails or takes too long: SSH has no deadlines.
func (s *session) within(ctx context.Context, exchange func() error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, replyTimeout, fmt.Errorf("no answer within %s", replyTimeout))
	defer cancel()
	defer context.AfterFunc(ctx, s.close)()
	err := exchange()
	if err == nil {
		return nil
	}
	s.close()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// close hangs up, on which a device drops the session's locks and rolls back
// what it has not confirmed (RFC 6241 §7.5, §8.4.1).
func (s *session) close() { s.conn.Close() }

func (s *session) start(d *device) error {
	conn, channels, requests, err := ssh.NewClientConn(s.conn, d.Address, d.login)
	if err != nil {
		return err
	}
	channel, requests, err := ssh.NewClient(conn, channels, requests).OpenChannel("session", nil)
	if err != nil {
		return err
	}
	go ssh.DiscardRequests(requests)
	if ok, err := channel.SendRequest("subsystem", true, ssh.Marshal(struct{ Name string }{"netconf"})); err != nil || !ok {
		return errors.Join(errors.New("its SSH server has no netconf subsystem"), err)
	}
	s.in, s.out = bufio.NewReader(channel), channel
	return s.greet()
}

// greet exchanges capabilities (RFC 6241 §8.1).
func (s *session) greet() error {
	hello, err := s.exchange(`<hello xmlns="` + baseNamespace + `"><capabilities><capability>` + base10 +
		`</capability><capability>` + base11 + `</capability></capabilities></hello>`)
	if err != nil {
		return err
	}
	for _, c := range hello.child("capabilities").children {
		uri, query, _ := strings.Cut(strings.TrimSpace(c.text), "?")
		s.capabilities[uri] = true
		if parameters, _ := url.ParseQuery(query); parameters.Has("module") { // RFC 6020 §5.6.4
			s.modules[parameters.Get("module")] = uri
		}
	}
	if s.capabilities[base11] {
		s.framing = framing.Chunked
	} else if !s.capabilities[base10] {
		return errors.New("it offers neither NETCONF 1.0 nor 1.1")
	}
	return s.rouse()
}

// rouse asks for nothing until the device answers. No reply acknowledges a
// hello, and netconfd leaves a request that arrives together with one unread
// until more input comes.
func (s *session) rouse() error {
	answered := make(chan error, 1)
	go func() {
		_, err := s.receive()
		answered <- err
	}()
	for wait := 50 * time.Millisecond; ; wait *= 2 {
		if err := s.send(s.request("get-config", `<source><running/></source><filter type="subtree"/>`)); err != nil {
			s.close()
			return cmp.Or(<-answered, err)
		}
		select {
		case err := <-answered:
			for i := 1; i < s.sent && err == nil; i++ { // replies keep their order (RFC 6241 §4.5)
				_, err = s.receive()
			}
			return err
		case <-time.After(wait):
		}
	}
}

func (s *session) has(name string) bool {
	return s.capabilities[capability+name+":1.0"] || s.capabilities[capability+name+":1.1"]
}

func (s *session) request(operation, content string) string {
	s.sent++
	return fmt.Sprintf(`<rpc message-id="%d" xmlns="%s"><%s>%s</%[3]s></rpc>`, s.sent, baseNamespace, operation, content)
}

func (s *session) exchange(message string) (*element, error) {
	if err := s.send(message); err != nil {
		return nil, err
	}
	return s.receive()
}

func (s *session) send(message string) error {
	if _, err := s.out.Write(s.framing.Frame([]byte(xmlHeader + message))); err != nil {
		return fmt.Errorf("the session has ended: %w", err)
	}
	return nil
}

func (s *session) receive() (*element, error) {
	reply, err := s.framing.Read(s.in, maxReply)
	if errors.Is(err, framing.ErrTooBig) {
		return nil, fmt.Errorf("its reply is over the limit of %d MiB", maxReply>>20)
	} else if err != nil {
		return nil, fmt.Errorf("no reply came: %w", err)
	}
	return parseXML(reply, "")
}

// A refusal is an rpc-error. The session goes on after one.
type refusal struct{ tag, message string }

func (r refusal) Error() string { return fmt.Sprintf("refused with %.40q: %.300q", r.tag, r.message) }

// call sends one operation, and returns the <data> or <ok> of its reply.
func (s *session) call(ctx context.Context, operation, content string) (*element, error) {
	var reply *element
	if err := s.within(ctx, func() (err error) {
		reply, err = s.exchange(s.request(operation, content))
		return err
	}); err != nil {
		return nil, fmt.Errorf("%s: %w", operation, err)
	}
	var result *element
	for _, c := range reply.children {
		switch field := func(name string) string { return strings.TrimSpace(c.child(name).text) }; {
		case c.name.Local == "rpc-error" && field("error-severity") != "warning":
			return nil, fmt.Errorf("%s: %w", operation, refusal{field("error-tag"), field("error-message")})
		case c.name.Local == "ok", c.name.Local == "data":
			result = c
		}
	}
	if result == nil {
		return nil, fmt.Errorf("%s: the reply has neither <ok> nor <data>", operation)
	}
	return result, nil
}

func (s *session) do(ctx context.Context, operation, content string) error {
	_, err := s.call(ctx, operation, content)
	return err
}

// The sources of a read.
const (
	running   = "running"
	candidate = "candidate"
	withState = "" // running and state data
)

// read returns the part of a source that holds p, or all of it for a nil path.
func (s *session) read(ctx context.Context, source string, p path) (*element, error) {
	var filter string
	if p != nil {
		filter = `<filter type="subtree">` + p.around(p.last().element().xml("")) + `</filter>`
	}
	if source == withState {
		return s.call(ctx, "get", filter)
	}
	return s.call(ctx, "get-config", "<source><"+source+"/></source>"+filter)
}

// get returns the node at p, or nil.
func (s *session) get(ctx context.Context, source string, p path) (*element, error) {
	data, err := s.read(ctx, source, p)
	if err != nil {
		return nil, err
	}
	return p.find(data)
}

// resolve reads a path and gives its names their namespaces on this device.
func (s *session) resolve(text string) (path, error) {
	p, err := parsePath(text)
	for i, segment := range p {
		space, known := s.modules[segment.module]
		if author, _, _ := strings.Cut(segment.module, "-"); !known && (author == "ietf" || author == "iana" || author == "tendril") {
			space = yang.Namespace(segment.module)
		} else if !known {
			return nil, fmt.Errorf("it does not announce the module %.60q: give its namespace under the device's modules", segment.module)
		}
		p[i].name.Space = space
	}
	return p, err
}
