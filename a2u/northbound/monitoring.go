package northbound

import (
	"time"

	"github.com/tendril/tendril/internal/yang"
)

// Stream is the name of the one event stream.
const Stream = "NETCONF"

// streamInfo is what both lists of streams say of one.
type streamInfo struct {
	Name        string    `json:"name" yang:"key"`
	Description string    `json:"description"`
	LogCreated  time.Time `json:"replay-log-creation-time"`
}

func describeStream(since time.Time) streamInfo {
	return streamInfo{Stream, "The notifications of every task that the client may see.", since}
}

// restconfState is the container restconf-state of RFC 8040 §9.
type restconfState struct {
	Capabilities struct {
		Capability []string `json:"capability"`
	} `json:"capabilities"`
	Streams struct {
		Stream []restconfStream `json:"stream"`
	} `json:"streams"`
}

type restconfStream struct {
	streamInfo
	Replay bool           `json:"replay-support"`
	Access []streamAccess `json:"access"`
}

type streamAccess struct {
	Encoding string `json:"encoding" yang:"key"`
	Location string `json:"location"`
}

func describeRESTCONF(origin string, since time.Time) restconfState {
	var state restconfState
	for _, capability := range []string{"defaults:1.0?basic-mode=explicit", "depth:1.0", "fields:1.0", "filter:1.0", "replay:1.0"} {
		state.Capabilities.Capability = append(state.Capabilities.Capability, "urn:ietf:params:restconf:capability:"+capability)
	}
	if origin != "" {
		stream := restconfStream{streamInfo: describeStream(since), Replay: true}
		for _, encoding := range []string{"json", "xml"} {
			stream.Access = append(stream.Access, streamAccess{encoding, origin + StreamPath + Stream + "/" + encoding})
		}
		state.Streams.Stream = []restconfStream{stream}
	}
	return state
}

// streams is the container streams of RFC 8639 §3.1.
type streams struct {
	Stream []stream `json:"stream"`
}

type stream struct {
	streamInfo
	Replay yang.Empty `json:"replay-support"`
}

// subscriptionsState is the container subscriptions of RFC 8639 §3.3.
type subscriptionsState struct {
	Subscriptions []subscriptionState `json:"subscription,omitempty"`
}

type subscriptionState struct {
	policy
	Receivers struct {
		Receiver []receiver `json:"receiver"`
	} `json:"receivers"`
}

type receiver struct {
	Name     string `json:"name" yang:"key"`
	Sent     uint64 `json:"sent-event-records,string"`
	Excluded uint64 `json:"excluded-event-records,string"`
	State    string `json:"state"`
}
