package netconf

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tendril/tendril/a2u/northbound"
	"github.com/tendril/tendril/internal/framing"
	"github.com/tendril/tendril/internal/yang"
)

const (
	baseNamespace = "urn:ietf:params:xml:ns:netconf:base:1.0"
	base10        = "urn:ietf:params:netconf:base:1.0"
	base11        = "urn:ietf:params:netconf:base:1.1"

	writeTimeout = time.Minute
)

// A session is one SSH channel that speaks NETCONF.
type session struct {
	northbound.Session
	server  *Server
	end     context.CancelFunc // ends this session
	hangUp  context.CancelFunc // ends its whole connection
	greeted func() bool        // stops the clock on the login

	framing framing.Framing
	writing sync.Mutex
	out     io.Writer

	closing bool
	notifying
}

func (s *session) run(ctx context.Context, channel io.ReadWriter) error {
	defer s.deliveries.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	in := bufio.NewReader(channel)
	s.out, s.framing = channel, framing.Delimited
	if err := s.greet(in); err != nil {
		return err
	}
	for !s.closing {
		message, err := s.framing.Read(in, yang.MaxSize)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, framing.ErrTooBig):
			return errors.Join(err, s.reply(nil, s.refusal(refuse(yang.TooBig, "the message is over %d bytes", yang.MaxSize))))
		case err != nil:
			return err
		}
		if err := s.answer(ctx, message); err != nil {
			return err
		}
	}
	return nil
}

func element(name string, children ...*yang.Element) *yang.Element {
	return &yang.Element{Space: baseNamespace, Name: name, Elements: children}
}

func leaf(name, text string) *yang.Element {
	return &yang.Element{Space: baseNamespace, Name: name, Text: text}
}

// greet exchanges capabilities (RFC 6241 §8.1).
func (s *session) greet(in *bufio.Reader) error {
	const prefix = "urn:ietf:params:netconf:capability:"
	capabilities := element("capabilities")
	for _, uri := range []string{
		base10, base11, prefix + "xpath:1.0", prefix + "notification:1.0", prefix + "interleave:1.0",
		prefix + "yang-library:1.0?revision=" + northbound.LibraryRevision + "&module-set-id=" + s.server.API.LibraryID(),
	} {
		capabilities.Elements = append(capabilities.Elements, leaf("capability", uri))
	}
	hello := element("hello", capabilities, leaf("session-id", strconv.FormatUint(uint64(s.ID), 10)))
	if err := s.send(hello, writeTimeout); err != nil {
		return err
	}
	message, err := s.framing.Read(in, yang.MaxSize)
	if err != nil {
		return err
	}
	if hello, err = yang.ReadXML(message); err != nil {
		return err
	}
	offered := hello.Child("capabilities")
	offers := func(uri string) bool {
		return slices.ContainsFunc(offered.Elements, func(e *yang.Element) bool { return strings.TrimSpace(e.Text) == uri })
	}
	switch {
	case hello.Space != baseNamespace || hello.Name != "hello" || offered == nil || hello.Child("session-id") != nil:
		return errors.New("the first message is not a client's hello")
	case offers(base11):
		s.framing = framing.Chunked
	case !offers(base10):
		return errors.New("the client has neither NETCONF 1.0 nor 1.1")
	}
	s.greeted()
	return nil
}

// send writes one message. SSH has no deadlines, so a client that takes nothing is hung up on.
func (s *session) send(message *yang.Element, timeout time.Duration) error {
	framed := s.framing.Frame(message.Append(nil, ""))
	s.writing.Lock()
	defer s.writing.Unlock()
	defer time.AfterFunc(timeout, s.hangUp).Stop()
	_, err := s.out.Write(framed)
	return err
}

// reply echoes the request's attributes (RFC 6241 §4.2).
func (s *session) reply(attrs []yang.Attr, content ...*yang.Element) error {
	if len(content) == 0 {
		content = []*yang.Element{element("ok")}
	}
	reply := element("rpc-reply", content...)
	reply.Attrs = attrs
	return s.send(reply, writeTimeout)
}

func (s *session) answer(ctx context.Context, message []byte) error {
	request, err := yang.ReadXML(message)
	if err != nil {
		return s.reply(nil, s.refusal(err))
	}
	result, err := s.call(ctx, request)
	if err != nil {
		return s.reply(request.Attrs, s.refusal(err))
	}
	err = s.reply(request.Attrs, result.content...)
	if result.then != nil {
		result.then()
	}
	return err
}

func refuse(tag, format string, args ...any) error {
	return northbound.Refuse(http.StatusBadRequest, tag, format, args...)
}

// refusal returns the rpc-error for err (RFC 6241 §4.3).
func (s *session) refusal(err error) *yang.Element {
	e := s.server.API.Explain(err)
	info := element("error-info")
	switch e.Tag { // appendix A says what these carry
	case "missing-attribute":
		info.Elements = append(info.Elements, leaf("bad-attribute", "message-id"), leaf("bad-element", "rpc"))
	case yang.MissingElement, yang.UnknownElement:
		info.Elements = append(info.Elements, leaf("bad-element", path.Base("rpc/"+e.A2U.Target)))
	}
	info.Elements = append(info.Elements, yang.Elements(e.Info(), baseNamespace)...)
	refusal := element("rpc-error", leaf("error-type", e.Layer), leaf("error-tag", e.Tag), leaf("error-severity", "error"))
	if e.A2U.Code != "" {
		refusal.Elements = append(refusal.Elements, leaf("error-app-tag", e.A2U.Code))
	}
	refusal.Elements = append(refusal.Elements, leaf("error-message", e.A2U.Message), info)
	return refusal
}
