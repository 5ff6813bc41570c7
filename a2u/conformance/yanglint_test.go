package conformance_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon/policy"
	"github.com/tendril/tendril/internal/need"
)

// linter returns a check of one body by yanglint, against the IETF's modules and our own.
func linter(t *testing.T) func(kind string, body document) {
	need.Program(t, "yanglint")
	need.Program(t, "python3")
	script, dir := need.Shared(t, "a2u/validate.sh"), t.TempDir()
	for _, m := range append(a2u.Modules(), policy.Module()) {
		if m.Source != "" {
			check(t, os.WriteFile(filepath.Join(dir, m.Name+".yang"), []byte(m.Source), 0o600))
		}
	}
	return func(kind string, body document) {
		t.Helper()
		file := filepath.Join(dir, "body")
		cmd := exec.CommandContext(t.Context(), "sh", script, kind, file)
		if operation, own := strings.CutPrefix(kind, "output:tendril-"); own && body.body[0] == '<' {
			module, rpc, _ := strings.Cut("tendril-"+operation, ":")
			// The script knows only the IETF's namespaces at the top of an XML reply.
			body.body = strings.NewReplacer("<output ", "<"+rpc+" ", "</output>", "</"+rpc+">").Replace(body.body)
			file += ".xml"
			cmd = exec.CommandContext(t.Context(), "yanglint", "-p", need.Shared(t, "yang"), "-t", "reply", filepath.Join(dir, module+".yang"), file)
		}
		check(t, os.WriteFile(file, []byte(body.body), 0o600))
		cmd.Env = append(os.Environ(), "YANG_EXTRA="+dir)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("not valid as %s: %s%.3000s", kind, out, body)
		}
	}
}

func TestEveryKindOfReplyIsValid(t *testing.T) {
	for encoding, accept := range map[string]string{"json": yangJSON, "xml": yangXML} {
		t.Run(encoding, func(t *testing.T) {
			t.Parallel()
			lint, r, since := linter(t), startLine(t, 2), time.Now()
			call := func(name, input string) {
				t.Helper()
				lint("output:"+name, r.call(name, input, "Accept", accept).ok().document)
			}
			call("submit-intent", object(`"tendril-a2u:wait-seconds":30`, inIntent(words("report"), `"submitter":{"id":"claimed"}`)))
			check(t, r.lab.Configure(t.Context(), "r1", "ip route del 10.0.0.2/32"))
			repair := r.submit(member("correlation-id", "c"), words("fix connectivity from r1 to 10.0.0.2"))
			call("resolve-confirmation", object(member("confirmation-id", repair.text("confirmation-id")), `"action":"approve","resolved-by":"claimed"`))
			r.await(repair.text("task-id"), a2u.Completed)
			question := member("task-id", r.submit(words("frobnicate")).text("task-id"))
			call("tendril-a2u:clarify-task", object(question, member("answer", "frobnicate")))
			call("abort-task", object(question))
			for _, list := range []string{"intents", "tasks", "confirmations"} {
				call("tendril-a2u:list-"+list, `{"limit":3}`)
			}
			call("tendril-icon:undo", object(member("task-id", repair.text("task-id"))))
			call(establish, object(allEvents, member("replay-start-time", "2001-01-01T00:00:00Z")))
			lintNotifications(r, lint, encoding, since)

			lint("data", r.get(data, "Accept", accept).ok().document)
			lint("data", r.get(state+"/task="+repair.text("task-id"), "Accept", accept).ok().document)
			lint("partial", r.get(state+"?depth=3", "Accept", accept).ok().document)
			lint("partial", r.get(state+"?fields=task/plan/status", "Accept", accept).ok().document)
			lint("errors", r.call("abort-task", "{}", "Accept", accept).is(400).document)
		})
	}
}

// lintNotifications checks one notification of each kind.
func lintNotifications(r *rig, lint func(string, document), encoding string, since time.Time) {
	r.t.Helper()
	asked := member("encoding", "encode-"+encoding)
	await := func(f *feed, kinds ...string) {
		r.t.Helper()
		for len(kinds) > 0 {
			message := f.raw().contains("eventTime")
			if i := slices.IndexFunc(kinds, func(kind string) bool { return strings.Contains(message.body, kind) }); i >= 0 {
				lint("notification", message)
				kinds = slices.Delete(kinds, i, i+1)
			}
		}
	}
	events := r.subscribe(allEvents, asked, replayFrom(since))
	await(events, "plan-generated", "confirmation-required", "step-completed", "task-completed", "task-failed", "clarification-required", "replay-completed")
	r.call(subscribed+"modify-subscription", object(events.id, taskFilter("none"))).is(204)
	await(events, "subscription-modified")
	r.call(subscribed+"kill-subscription", object(events.id)).is(204)
	await(events, "subscription-terminated")

	changes := r.subscribe(operational, asked, onChange, selecting("task"))
	await(changes, "push-update")
	r.submit(query)
	await(changes, "push-change-update")
}
