package restconf

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/tendril/tendril/a2u/northbound"
)

const eventStream = "text/event-stream"

// stream finds the location of an event stream, NAME/ENCODING (§6.3).
func (x *exchange) stream(path string) (resource, error) {
	name, encoding, _ := strings.Cut(path, "/")
	if name != northbound.Stream || encoding != "json" && encoding != "xml" {
		return resource{}, notFound("the streams are %s%s/json and %[1]s%s/xml", northbound.StreamPath, northbound.Stream)
	}
	res := x.events(func() (_ *northbound.Subscription, err error) {
		request := northbound.StreamRequest{Stream: name, Start: x.query.start, Stop: x.query.stop}
		if x.query.filter != "" {
			if request.Filter, err = x.api.XPath(x.query.filter); err != nil {
				return nil, err
			}
		}
		x.session.XML = encoding == "xml"
		return x.api.Subscribe(x.r.Context(), x.session, request)
	})
	res.parameters = []string{"filter", "start-time", "stop-time"}
	return res, nil
}

// subscription finds the URI of a dynamic subscription (RFC 8650 §3.4).
func (x *exchange) subscription(token string) (resource, error) {
	sub, err := x.api.Find(x.session, token)
	return x.events(func() (*northbound.Subscription, error) { return sub, sub.Claim() }), err
}

func (x *exchange) events(open func() (*northbound.Subscription, error)) resource {
	return resource{method: http.MethodGet, ownFormat: true, lasting: true, serve: func() error {
		if x.quality(eventStream) == 0 {
			return notAcceptable(eventStream)
		}
		x.w.Header().Set("Content-Type", eventStream)
		if x.r.Method == http.MethodHead {
			return nil
		}
		sub, err := open()
		if err == nil {
			x.deliver(sub)
		}
		return err
	}}
}

// deliver writes each record as one data line, with no event or id field (§6.4).
func (x *exchange) deliver(sub *northbound.Subscription) {
	ctx, cancel := context.WithCancel(x.r.Context())
	defer cancel()
	defer x.trust.Watch(x.r.TLS.PeerCertificates[0], func(error) { cancel() })()

	control := http.NewResponseController(x.w)
	write := func(text []byte) error {
		if err := control.SetWriteDeadline(time.Now().Add(sub.WriteTimeout())); err != nil {
			return err
		}
		if _, err := x.w.Write(text); err != nil {
			return err
		}
		if err := control.Flush(); err != nil {
			return err
		}
		return control.SetWriteDeadline(time.Time{}) // HTTP/2 would enforce it on an idle stream too
	}
	if write(nil) != nil {
		cancel()
	}
	encode := northbound.Record.AppendJSON
	if sub.XML() {
		encode = northbound.Record.AppendXML
	}
	// The client has been told why the subscription ended, if it can be.
	_ = sub.Run(ctx, func(r northbound.Record) error {
		return write(append(encode(r, append(make([]byte, 0, 1024), "data: "...)), "\n\n"...))
	})
}
