package conformance_test

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tmaxmax/go-sse"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/nma"
)

const (
	subscribed = "ietf-subscribed-notifications:"
	establish  = subscribed + "establish-subscription"
	stream     = "/restconf/streams/NETCONF/json"

	allEvents   = `"stream":"NETCONF"`
	operational = `"ietf-yang-push:datastore":"ietf-datastores:operational"`
	onChange    = `"ietf-yang-push:on-change":{}`
	completions = `"stream-subtree-filter":{"ietf-nma-a2u:a2u-task-notification":{"notification-type":"task-completed"}}`
)

func replayFrom(t time.Time) string { return member("replay-start-time", t.Format(time.RFC3339Nano)) }

func taskFilter(id string) string {
	return member("stream-xpath-filter", "/ietf-nma-a2u:a2u-task-notification[task-id='"+id+"']")
}

// A feed is messages as they arrive. Nothing is read until one is asked for.
type feed struct {
	t        *testing.T
	messages chan string
	close    func()
	id, uri  string
}

// listen reads a stream with an independent client of server-sent events.
func (c *client) listen(uri string) *feed {
	c.t.Helper()
	response := c.open(http.MethodGet, uri, "", "Accept", "text/event-stream") //nolint:bodyclose // the feed closes it
	if response.StatusCode != http.StatusOK || response.Header.Get("Content-Type") != "text/event-stream" {
		c.t.Fatalf("GET %s: %s %v", uri, response.Status, response.Header)
	}
	f := &feed{t: c.t, messages: make(chan string), close: func() { response.Body.Close() }, uri: uri}
	go func() {
		defer close(f.messages)
		defer f.close()
		for event, err := range sse.Read(response.Body, &sse.ReadConfig{MaxEventSize: 16 << 20}) {
			if err != nil || event.Type != "" || event.LastEventID != "" || !f.offer(event.Data) {
				return
			}
		}
	}()
	return f
}

func (f *feed) offer(message string) bool {
	select {
	case f.messages <- message:
		return true
	case <-f.t.Context().Done():
		return false
	}
}

func (c *client) subscribe(terms ...string) *feed {
	c.t.Helper()
	out := c.call(establish, `{"`+subscribed+`input":`+object(terms...)+`}`).ok().at(subscribed + "output")
	f := c.listen(out.text("ietf-restconf-subscribed-notifications:uri"))
	f.id = `"id":` + out.text("id")
	return f
}

// raw returns the next message, which is empty if the feed has ended.
func (f *feed) raw() document {
	f.t.Helper()
	select {
	case message := <-f.messages:
		return document{f.t, message}
	case <-time.After(patience):
		f.t.Fatal("no message came")
		return document{}
	}
}

// next returns the next message: if it is JSON, the content of its notification.
func (f *feed) next() document {
	f.t.Helper()
	message := f.raw()
	if strings.HasPrefix(message.body, "<") {
		return message
	}
	return message.contains(`"eventTime"`).at("ietf-restconf:notification")
}

// await skips to the next notification of a type, and returns its payload.
func (f *feed) await(kind string) document {
	f.t.Helper()
	for {
		if payload := f.next().at("a2u-task-notification/payload/" + kind); payload.body != "" {
			return payload
		}
	}
}

// completed checks that the next event is the completion of the task.
func (f *feed) completed(task document) document {
	f.t.Helper()
	return f.next().has("a2u-task-notification/task-id", task.text("task-id"), "a2u-task-notification/notification-type", "task-completed")
}

func (f *feed) ends() {
	f.t.Helper()
	f.raw().equals("")
}

func TestEveryAdvertisedStreamOpens(t *testing.T) {
	r := start(t)
	r.get(data+subscribed+"streams").ok().has("streams/stream/0/name", "NETCONF", "streams/stream/0/replay-support", "[null]")
	const access = data + "ietf-restconf-monitoring:restconf-state/streams/stream=NETCONF/access="
	asJSON, asXML := r.listen(r.get(access+"json").text("access/0/location")), r.listen(r.get(access+"xml").text("access/0/location"))
	before := time.Now()
	task := r.submit(query)
	asJSON.next().contains(task.text("task-id"))
	asXML.next().contains(`<notification xmlns="urn:ietf:params:xml:ns:netconf:notification:1.0"><eventTime>`, task.text("task-id"))

	east := time.FixedZone("", 2*60*60) // whose plus is sent as it is
	past := r.listen(stream + "?start-time=" + before.In(east).Format(time.RFC3339Nano) + "&stop-time=" + time.Now().In(east).Format(time.RFC3339Nano) +
		"&filter=" + escape("/ietf-nma-a2u:a2u-task-notification[notification-type = 'task-completed']"))
	past.completed(task)
	past.next().contains("replay-completed")
	past.ends()
	for _, bad := range []string{"?filter=/a[", "?stop-time=2999-01-01T00:00:00Z", "?start-time=2999-01-01T00:00:00Z", "?start-time=today", "?depth=1"} {
		r.get(stream + bad).is(400)
	}
}

func TestFiltersByTaskAndType(t *testing.T) {
	r := start(t)
	task, confirmation := r.propose(1)
	byTask, byType := r.subscribe(allEvents, taskFilter(task)), r.subscribe(allEvents, completions)
	other := r.submit(query)
	r.resolve(confirmation, "approve").ok()
	byTask.next().has("a2u-task-notification/task-id", task)
	byType.completed(other)
	byType.completed(r.await(task, a2u.Completed))

	input := `<input xmlns="urn:ietf:params:xml:ns:yang:ietf-subscribed-notifications"><stream>NETCONF</stream>` +
		`<stream-xpath-filter xmlns:n="` + draftNamespace + `">/n:a2u-task-notification/n:payload/n:task-completed</stream-xpath-filter></input>`
	inXML := r.listen(r.call(establish, input, "Accept", yangJSON).ok().text("output/uri")) // the encoding is that of the request
	r.submit(query)
	inXML.next().contains("<notification-type>task-completed</notification-type>")
}

func TestAClientThatReconnectsMissesNothing(t *testing.T) {
	r := start(t)
	events := r.subscribe(allEvents, completions)
	seen := r.submit(query)
	last := events.completed(seen).text("eventTime")
	events.close()
	missed := r.submit(query)
	check(t, r.lab.Restart(t.Context(), "r1"))

	events = r.subscribe(allEvents, completions, member("replay-start-time", last))
	live := r.submit(query)
	events.completed(seen)
	events.completed(missed)
	events.next().at(subscribed + "replay-completed").equals(object(events.id))
	events.completed(live)

	since := r.get(state + "/agent-capabilities").text("agent-capabilities/history-since")
	r.call(establish, object(allEvents, member("replay-start-time", "2001-01-01T00:00:00Z"))).ok().has("output/replay-start-time-revision", since)
}

func TestOnlyItsOwnerUsesASubscription(t *testing.T) {
	r := start(t)
	owner, other := r.as("owner", "", pki.ReadOnly), r.as("other", "", pki.ReadOnly)
	events := owner.subscribe(allEvents, taskFilter("none"))
	owner.get(events.uri).refused(409, "in-use")
	other.get(events.uri).refused(404, "invalid-value")
	for _, op := range []string{"delete-subscription", "modify-subscription"} {
		other.call(subscribed+op, object(events.id)).refused(404, "invalid-value").has("error-app-tag", subscribed+"no-such-subscription")
	}
	other.call(subscribed+"kill-subscription", object(events.id)).refused(403, "access-denied")
	const table = data + subscribed + "subscriptions"
	owner.get(table).has("subscriptions/subscription/0/uri", events.uri, "subscriptions/subscription/0/receivers/receiver/0/state", "active")
	other.get(table).lacks("owner")
	r.get(table).contains("owner").lacks(events.uri)

	owner.call(subscribed+"modify-subscription", object(events.id, member("stream-xpath-filter", "]"))).refused(400, "invalid-value")
	owner.call(subscribed+"modify-subscription", object(events.id, completions)).is(204)
	events.next().at("subscription-modified").contains("task-completed").lacks("none")
	events.completed(r.submit(query))
	owner.call(subscribed+"delete-subscription", object(events.id)).is(204).equals("")
	events.ends()
	owner.get(events.uri).refused(404, "invalid-value")

	events = owner.subscribe(allEvents)
	r.call(subscribed+"kill-subscription", object(events.id)).is(204)
	events.next().has("subscription-terminated/reason", subscribed+"no-such-subscription")
	events.ends()

	events = owner.subscribe(allEvents)
	events.close()
	eventually(t, func() bool { return owner.get(table).text("subscriptions") == "{}" })
}

func TestTermsThatCannotBeMet(t *testing.T) {
	r := start(t)
	const push = "ietf-yang-push:"
	for terms, appTag := range map[string]string{
		``:                            "",
		`"stream":"other"`:            subscribed + "stream-unavailable",
		allEvents + "," + onChange:    "",
		allEvents + "," + operational: "",
		allEvents + `,"stream-xpath-filter":"/a["`:              subscribed + "filter-unsupported",
		allEvents + `,"stream-xpath-filter":""`:                 subscribed + "filter-unsupported",
		allEvents + `,"stream-xpath-filter":"/unknown:event"`:   subscribed + "filter-unsupported",
		allEvents + "," + completions + "," + taskFilter("a"):   subscribed + "filter-unsupported",
		allEvents + `,"encoding":"encode-cbor"`:                 subscribed + "encoding-unsupported",
		allEvents + `,"stop-time":"2001-01-01T00:00:00Z"`:       "",
		allEvents + "," + replayFrom(time.Now().Add(time.Hour)): "",
		operational: "",
		operational + `,"ietf-yang-push:periodic":{"period":1}`:            push + "period-unsupported",
		onChange + `,"ietf-yang-push:datastore":"ietf-datastores:running"`: push + "datastore-not-subscribable",
	} {
		r.call(establish, object(terms)).refused(400, "invalid-value").has("error-app-tag", appTag)
	}
	r.call(establish, object(operational, onChange, selecting("agent-capabilities"))).refused(501, "operation-not-supported")
	r.get(data+subscribed+"subscriptions").has("subscriptions", "{}")

	for range 1024 {
		r.call(establish, object(allEvents)).ok()
	}
	r.call(establish, object(allEvents)).refused(409, "resource-denied").has("error-app-tag", subscribed+"insufficient-resources")
	r.as("other", "", pki.ReadOnly).subscribe(allEvents)
}

func selecting(path string) string {
	return member("ietf-yang-push:datastore-xpath-filter", "/ietf-nma-a2u:a2u/"+path)
}

func TestPeriodicPush(t *testing.T) {
	r := start(t)
	task, confirmation := r.propose(1)
	updates := r.subscribe(operational, `"ietf-yang-push:periodic":{"period":10}`,
		`"ietf-yang-push:datastore-subtree-filter":{"ietf-nma-a2u:a2u":{"task":[{"task-id":"`+task+`","state":{}}]}}`)
	contents := func(state string) string {
		return `{"ietf-nma-a2u:a2u":{"task":[{"task-id":"` + task + `","state":"` + state + `"}]}}`
	}
	for range 2 {
		updates.next().has("ietf-yang-push:push-update/datastore-contents", contents("AWAITING_CONFIRMATION"))
	}
	r.resolve(confirmation, "reject").ok()
	eventually(t, func() bool { return updates.next().text("push-update/datastore-contents") == contents("ABORTED") })

	r.call(subscribed+"modify-subscription", object(updates.id, member("stop-time", time.Now().Add(2*time.Second).Format(time.RFC3339Nano)))).is(204)
	eventually(t, func() bool { return updates.raw().body == "" })
}

func TestOnChangePush(t *testing.T) {
	r := start(t)
	task, first := r.propose(1)
	pending := r.subscribe(operational, onChange, selecting("confirmation[status='pending']/task-id"))
	states := r.subscribe(operational, `"ietf-yang-push:on-change":{"sync-on-start":false,"excluded-change":["create"]}`, selecting("task/state"))
	damped := r.subscribe(operational, `"ietf-yang-push:on-change":{"dampening-period":1000000}`, selecting("confirmation/status"))
	pending.next().has("push-update/datastore-contents/a2u/confirmation/0/confirmation-id", first)
	damped.next()
	edit := func(f *feed, patch int, operation, target string) document {
		t.Helper()
		return f.next().at("push-change-update/datastore-changes/yang-patch").has("patch-id", strconv.Itoa(patch), "edit/1", "",
			"edit/0/operation", operation, "edit/0/target", "/ietf-nma-a2u:a2u/"+target).at("edit/0/value")
	}

	r.resolve(first, "reject").ok()
	edit(pending, 0, "delete", "confirmation="+first).equals("")
	edit(states, 0, "replace", "task="+task).equals(`{"ietf-nma-a2u:task":[{"task-id":"` + task + `","state":"ABORTED"}]}`)
	edit(damped, 0, "replace", "confirmation="+first)
	task, second := r.propose(2)
	edit(pending, 1, "create", "confirmation="+second).has("confirmation/0/task-id", task)

	// The dampening period has held the second change back, so the resync comes first.
	r.call("ietf-yang-push:resync-subscription", object(damped.id)).is(204)
	damped.next().at("push-update").contains(first, second)
}

func TestASlowReaderIsToldAndHoldsUpNoTask(t *testing.T) {
	r := start(t, func(cfg *asa.Config) { cfg.API.SubscriberPatience = 200 * time.Millisecond },
		thinker(func(context.Context, nma.Job) nma.Outcome {
			return nma.Outcome{Summary: strings.Repeat("long ", 10_000)}
		}).install)
	// HTTP/2 lets the client say how little it will buffer.
	slow := r.as("slow", "", pki.ReadOnly)
	slow.transport.ForceAttemptHTTP2, slow.transport.HTTP2 = true, &http.HTTP2Config{MaxReceiveBufferPerStream: 1 << 10}
	events := slow.subscribe(allEvents)
	for range 40 {
		r.submit(query).has("state", "COMPLETED")
	}
	time.Sleep(time.Second) // the reader's slowness
	var last [2]string
	for message := events.raw(); message.body != ""; message = events.raw() {
		last = [2]string{last[1], message.body}
	}
	document{t, fmt.Sprint(last)}.contains("subscription-suspended", "unsupportable-volume", "subscription-terminated")
}
