package northbound

import (
	"net/http"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/internal/yang"
)

// minPeriod is the shortest period of a periodic subscription.
const minPeriod centiseconds = 10

// terms are what a subscription delivers: the input of establish-subscription.
// Either Stream or Datastore is set.
type terms struct {
	Stream      string    `json:"stream,omitempty"`
	ReplayStart time.Time `json:"replay-start-time,omitzero"`
	Encoding    yang.Name `json:"encoding,omitempty"`
	modifiable
}

// modifiable are the terms that modify-subscription can name.
type modifiable struct {
	StreamSubtree jsontext.Value `json:"stream-subtree-filter,omitzero"`
	StreamXPath   *yang.Name     `json:"stream-xpath-filter,omitzero"`
	StopTime      time.Time      `json:"stop-time,omitzero"`

	Datastore        yang.Name      `json:"ietf-yang-push:datastore,omitempty"`
	DatastoreSubtree jsontext.Value `json:"ietf-yang-push:datastore-subtree-filter,omitzero"`
	DatastoreXPath   *yang.Name     `json:"ietf-yang-push:datastore-xpath-filter,omitzero"`
	Periodic         *periodic      `json:"ietf-yang-push:periodic,omitzero"`
	OnChange         *onChange      `json:"ietf-yang-push:on-change,omitzero"`
}

type centiseconds uint32

func (c centiseconds) duration() time.Duration { return time.Duration(c) * 10 * time.Millisecond }

type periodic struct {
	Period centiseconds `json:"period" yang:"mandatory"`
	Anchor time.Time    `json:"anchor-time,omitzero"`
}

type onChange struct {
	Dampening   centiseconds `json:"dampening-period,omitzero"`
	SyncOnStart *bool        `json:"sync-on-start,omitzero"`
	Excluded    []changeType `json:"excluded-change,omitempty"`
}

func (o *onChange) syncs() bool { return o.SyncOnStart == nil || *o.SyncOnStart }

type changeType string

func (changeType) Values() []changeType {
	return []changeType{"create", "delete", "insert", "move", "replace"}
}

// A policy is a subscription as its client is told of it.
type policy struct {
	ID uint32 `json:"id" yang:"key"`
	terms
	URI string `json:"ietf-restconf-subscribed-notifications:uri,omitempty"`
}

// The encodings of a subscription.
const (
	encodeJSON yang.Name = subscribedModule + ":encode-json"
	encodeXML  yang.Name = subscribedModule + ":encode-xml"
)

func badTerms(identity, format string, args ...any) *Error {
	return subscriptionError(http.StatusBadRequest, yang.InvalidValue, identity, format, args...)
}

// settleEncoding defaults the encoding to that of the request (RFC 8639 §4).
func (t *terms) settleEncoding(session Session) error {
	module, name := yang.SplitName(string(t.Encoding), subscribedModule)
	switch asked := yang.Name(module + ":" + name); {
	case asked == encodeXML, name == "" && session.XML:
		t.Encoding = encodeXML
	case session.ID != 0:
		return badTerms(subscribedModule+":encoding-unsupported", "NETCONF carries only encode-xml")
	case asked == encodeJSON, name == "":
		t.Encoding = encodeJSON
	default:
		return badTerms(subscribedModule+":encoding-unsupported", "the encoding %.80q is neither encode-json nor encode-xml", t.Encoding)
	}
	return nil
}

// check holds the terms to the rules that their schema does not express.
func (t terms) check(now time.Time) error {
	switch {
	case (t.Stream == "") == (t.Datastore == ""):
		return badTerms("", "give either stream, which is %s, or ietf-yang-push:datastore", Stream)
	case t.ReplayStart.After(now):
		return badTerms("", "replay-start-time is in the future")
	case t.StopTime.IsZero():
	case t.ReplayStart.IsZero() && !t.StopTime.After(now):
		return badTerms("", "stop-time is in the past")
	case !t.StopTime.After(t.ReplayStart):
		return badTerms("", "stop-time is not after replay-start-time")
	}
	if t.Stream != "" {
		return t.checkStream()
	}
	return t.checkDatastore()
}

func (t terms) checkStream() error {
	switch {
	case t.Stream != Stream:
		return badTerms(subscribedModule+":stream-unavailable", "there is no stream %.80q; the only one is %s", t.Stream, Stream)
	case t.DatastoreSubtree != nil, t.DatastoreXPath != nil, t.Periodic != nil, t.OnChange != nil:
		return badTerms("", "the terms of ietf-yang-push go with a datastore, not with a stream")
	}
	return nil
}

func (t terms) checkDatastore() error {
	switch {
	case t.Datastore != Operational:
		return badTerms(pushModule+":datastore-not-subscribable", "only %s can be subscribed to", Operational)
	case t.StreamSubtree != nil, t.StreamXPath != nil, !t.ReplayStart.IsZero():
		return badTerms("", "stream filters and replay go with a stream, not with a datastore")
	case (t.Periodic == nil) == (t.OnChange == nil):
		return badTerms("", "give either ietf-yang-push:periodic or ietf-yang-push:on-change")
	case t.Periodic != nil && t.Periodic.Period < minPeriod:
		return badTerms(pushModule+":period-unsupported", "the period is %d centiseconds; the least is %d", t.Periodic.Period, minPeriod)
	}
	return nil
}

// accept checks the terms and returns their filter, which is nil if they have none.
func (s *Server) accept(t terms) (yang.Filter, error) {
	if err := t.check(time.Now()); err != nil {
		return nil, err
	}
	subtree, xpath := t.StreamSubtree, t.StreamXPath
	if t.Datastore != "" {
		subtree, xpath = t.DatastoreSubtree, t.DatastoreXPath
	}
	filter, err := s.compile(subtree, xpath)
	if err != nil {
		return nil, badTerms(subscribedModule+":filter-unsupported", "%v", err)
	}
	if t.OnChange != nil && filter != nil && !watchesChanges(filter.Reach) {
		return nil, subscriptionError(http.StatusNotImplemented, "operation-not-supported", pushModule+":on-change-unsupported",
			"only intents, tasks and confirmations report their changes; subscribe to the rest periodically")
	}
	return filter, nil
}

func (s *Server) compile(subtree jsontext.Value, xpath *yang.Name) (yang.Filter, error) {
	switch {
	case subtree != nil && xpath != nil:
		return nil, badTerms("", "give a subtree filter or an XPath filter, not both")
	case subtree != nil:
		return yang.NewSubtree(yang.Elements(subtree, ""))
	case xpath != nil:
		return s.XPath(string(*xpath))
	}
	return nil, nil
}

// modified returns the terms with the changes made. What a change does not
// name stays as it was (RFC 8641 §4.4.2).
func (t terms) modified(change modifiable) (terms, error) {
	if change.StreamSubtree != nil || change.StreamXPath != nil {
		t.StreamSubtree, t.StreamXPath = change.StreamSubtree, change.StreamXPath
	}
	if change.DatastoreSubtree != nil || change.DatastoreXPath != nil {
		t.DatastoreSubtree, t.DatastoreXPath = change.DatastoreSubtree, change.DatastoreXPath
	}
	if change.Datastore != "" {
		t.Datastore = change.Datastore
	}
	if !change.StopTime.IsZero() {
		t.StopTime = change.StopTime
	}
	if change.Periodic != nil {
		t.Periodic = change.Periodic
	}
	if o := change.OnChange; o != nil {
		if t.OnChange == nil || o.SyncOnStart != nil || o.Excluded != nil {
			return t, badTerms("", "of on-change, only the dampening-period of an on-change subscription can be modified")
		}
		t.OnChange = &onChange{o.Dampening, t.OnChange.SyncOnStart, t.OnChange.Excluded}
	}
	return t, nil
}
