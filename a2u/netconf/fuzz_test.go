package netconf

import (
	"bufio"
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tendril/tendril/a2u/internal/a2utest"
	"github.com/tendril/tendril/a2u/northbound"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/framing"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/yang"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// A lingering client stays for a second once it has no more to say.
type lingering struct{}

func (lingering) Read([]byte) (int, error) {
	time.Sleep(time.Second)
	return 0, io.EOF
}

// FuzzSession holds that each message of a client gets one reply, that all the
// server sends is XML, and that no subscription outlives its session.
func FuzzSession(f *testing.F) {
	const (
		draft      = ` xmlns="urn:ietf:params:xml:ns:yang:ietf-nma-a2u"`
		subscribed = ` xmlns="urn:ietf:params:xml:ns:yang:ietf-subscribed-notifications"`
		push       = ` xmlns:p="urn:ietf:params:xml:ns:yang:ietf-yang-push" xmlns:d="urn:ietf:params:xml:ns:yang:ietf-datastores"`
		datastore  = `<establish-subscription` + subscribed + push + `><p:datastore>d:operational</p:datastore>`
		id         = `<id>2147483649</id>`
	)
	for i, operations := range [][]string{
		{`<get><filter><a2u><task><task-id>1</task-id></task></a2u></filter></get>`, `<get><filter type="xpath" select="//state"/></get>`},
		{`<get-config><source><running/></source></get-config>`, `<kill-session><session-id>2</session-id></kill-session>`, `<close-session/>`},
		{`<submit-intent` + draft + `><intent><mode>structured</mode><structured><type>QUERY</type><constraints><a>1</a></constraints></structured></intent></submit-intent>`},
		{`<abort-task` + draft + `><task-id>1</task-id></abort-task>`, `<list-tasks xmlns="urn:tendril:yang:tendril-a2u"><limit>1</limit></list-tasks>`},
		{`<create-subscription xmlns="` + northbound.NotificationNamespace + `"><startTime>1999-01-01T00:00:00Z</startTime><stopTime>2000-01-01T00:00:00.5Z</stopTime></create-subscription>`},
		{`<establish-subscription` + subscribed + `><stream>NETCONF</stream><stream-subtree-filter><a/></stream-subtree-filter></establish-subscription>`, `<get/>`, `<kill-subscription` + subscribed + `>` + id + `</kill-subscription>`},
		{datastore + `<p:periodic><p:period>90</p:period></p:periodic></establish-subscription>`, `<modify-subscription` + subscribed + push + `>` + id + `<p:datastore-xpath-filter>/p:a</p:datastore-xpath-filter></modify-subscription>`},
		{datastore + `<p:on-change/></establish-subscription>`, `<p:resync-subscription` + push + `><p:id>2147483649</p:id></p:resync-subscription>`},
	} {
		const open = `<rpc xmlns="` + baseNamespace + `" xmlns:x="urn:x" message-id="1" x:y="z">`
		f.Add(open+strings.Join(operations, "</rpc>\n"+open)+"</rpc>", i%2 == 0)
	}
	f.Add(`<rpc message-id="1" message-id="2"/>`, false)
	f.Fuzz(func(t *testing.T, lines string, chunked bool) {
		version, frames := base10, framing.Delimited
		if chunked {
			version, frames = base11, framing.Chunked
		} else if strings.Contains(lines, "]]>") {
			t.Skip("only chunks can carry that")
		}
		input := framing.Delimited.Frame(element("hello", element("capabilities", leaf("capability", version))).Append(nil, ""))
		unanswered := 0
		for line := range strings.Lines(lines) {
			input, unanswered = append(input, frames.Frame([]byte(line))...), unanswered+1
		}
		synctest.Test(t, func(t *testing.T) {
			s := &session{server: &Server{API: a2utest.Service(2).Server()}, hangUp: t.Fail, greeted: func() bool { return true }}
			s.Session = northbound.Session{Caller: rpc.Caller{Identity: pki.Operator()}, XML: true, ID: 1}
			var output bytes.Buffer
			must.Do(s.run(t.Context(), struct {
				io.Reader
				io.Writer
			}{io.MultiReader(bytes.NewReader(input), lingering{}), &output}))

			sent := bufio.NewReader(&output)
			must.Get(framing.Delimited.Read(sent, yang.MaxSize))
			for message, err := frames.Read(sent, math.MaxInt32); !errors.Is(err, io.EOF); message, err = frames.Read(sent, math.MaxInt32) {
				if wantXML(t, must.Get(message, err)); bytes.HasPrefix(message, []byte("<rpc-reply")) {
					unanswered--
				}
			}
			if unanswered < 0 || unanswered > 0 && !s.closing {
				t.Errorf("%d messages were not answered", unanswered)
			}
			left := must.Get(s.server.API.Select(t.Context(), s.Session, yang.Subtree{{Name: "subscriptions"}}))
			if text := yang.AppendJSON(nil, left.Nodes...); bytes.Contains(text, []byte(`"id"`)) {
				t.Errorf("the session left %s", text)
			}
		})
	})
}

func wantXML(t *testing.T, message []byte) {
	for decoder := xml.NewDecoder(bytes.NewReader(message)); ; {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			t.Fatalf("%v in %s", err, message)
		}
		// The decoder lets an attribute repeat, and XML does not.
		start, _ := token.(xml.StartElement)
		for i, a := range start.Attr {
			if slices.ContainsFunc(start.Attr[:i], func(b xml.Attr) bool { return a.Name == b.Name }) {
				t.Fatalf("%v is repeated in %s", a.Name, message)
			}
		}
	}
}
