package audit_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/audit"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/asa/overview"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/need"
	"github.com/tendril/tendril/rendezvous/rpc"
)

func TestOBS6NoSecretReachesAnySink(t *testing.T) {
	samples := must.Get(os.ReadFile(need.Shared(t, "icon/redaction.jsonl")))
	inLab(t, func(l *lab) {
		var hidden []string
		for line := range strings.Lines(string(samples)) {
			var sample struct {
				Text string   `json:"text"`
				Hide []string `json:"hide"`
				Keep []string `json:"keep"`
			}
			l.Check(json.Unmarshal([]byte(line), &sample))
			hidden = append(hidden, sample.Hide...)
			run := l.submit(l.Alice, "r2", "\n"+sample.Text, func(_ context.Context, job nma.Job) (nma.Outcome, error) {
				job.Desk.Note(nma.Finding{Action: "think", Observation: sample.Text})
				call := map[string]any{"arguments": map[string]string{"config": sample.Text}, "output": sample.Text}
				return nma.Outcome{}, errors.Join(errors.New(sample.Text), l.Node("r2").Log().Post(eventlog.Event{Kind: "agent.call", Task: job.Task.ID}, call))
			}).ends(a2u.Failed)

			told := run.trajectory(l.Alice, "r1")
			var kept struct {
				Output string `json:"output"`
			}
			for _, e := range told.Entries {
				if e.Kind == "agent.call" {
					l.Check(json.Unmarshal(e.Body, &kept))
				}
			}
			for _, keep := range sample.Keep {
				l.inOrder(kept.Output, keep)
			}
		}
		const said = "madeUp42x"
		hidden = append(hidden, said)
		l.order(l.bob, icon.Pause, icon.Order{Target: icon.Target{All: true}, Reason: "the password " + said + " has leaked"})
		must.Get(icon.OpLock.Call(l.Context(), l.As(l.bob, "r2"), icon.LockInput{Reason: "to set password " + said}))
		time.Sleep(time.Second)
		sinks := map[string]string{"the export": l.export(l.Alice, audit.ExportInput{})}
		for _, path := range []string{l.database("r1"), l.database("r1") + "-wal", l.database("r2"), l.database("r2") + "-wal"} {
			sinks[path] = string(must.Get(os.ReadFile(path)))
		}
		l.mu.Lock()
		sinks["the daemon's log"] = l.logged.String()
		l.mu.Unlock()
		for name, sink := range sinks {
			for _, secret := range hidden {
				if strings.Contains(sink, secret) {
					t.Errorf("%s has %q", name, secret)
				}
			}
		}
	})
}

func TestOBS6AReaderWithoutTheRightGetsPseudonymsAndNoPrompts(t *testing.T) {
	inLab(t, func(l *lab) {
		run := l.change("r2", "Zanzibar", route("r4", "198.51.100.0/24"), route("r3", "2001:db8:5::/48"))
		l.Check(l.Configure(l.Context(), "r5", "ip route add 198.51.100.0/24 via 10.45.0.4"))
		l.order(l.bob, icon.Undo, icon.Order{Target: icon.Target{Task: run.ID}, Reason: "Zanzibar"})
		time.Sleep(5 * time.Second)
		l.inOrder(l.export(l.Alice, audit.ExportInput{}), "Zanzibar", "198.51.100.0/24")

		// Whoever may read the task sees no less in its history.
		l.inOrder(story(run.trajectory(l.reader, "r5")), "Zanzibar", "r4: + route 198.51.100.0/24")
		must.Get(audit.OpWhy.Call(l.Context(), l.As(l.reader, "r2"), audit.WhyInput{Thing: "198.51.100.0/24"}))

		auditor := l.issue("auditor", "", pki.Audit)
		client := l.As(auditor, "r2")
		_, readTask := a2u.NewClient(client).Task(l.Context(), run.ID)
		_, readDomain := overview.OpGet.Call(l.Context(), client, overview.Input{})
		_, readNames := audit.OpVerify.Call(l.Context(), client, audit.Selection{})
		_, askWhy := audit.OpWhy.Call(l.Context(), client, audit.WhyInput{Thing: "198.51.100.0/24"})
		guess := func(node string) error {
			return audit.Export(l.Context(), client, audit.ExportInput{Selection: audit.Selection{Nodes: []string{node}}}, io.Discard)
		}
		for i, err := range []error{readTask, readDomain, readNames, askWhy, guess("r4"), guess("r9")} {
			if !rpc.Is(err, rpc.Forbidden) {
				t.Errorf("way %d around the pseudonyms: %v", i, err)
			}
		}

		trajectory := run.trajectory(auditor, "r5")
		pseudonym := regexp.MustCompile(`\+ route (addr-\w+)/24`).FindStringSubmatch(story(trajectory))
		if pseudonym == nil || !trajectory.Pseudonymous {
			t.Fatal(story(trajectory))
		}
		l.inOrder(story(trajectory), "alice asks", "bob decides: approve", "step s1 applies linux", "COMPLETED", "bob undoes")
		l.restart("r1")
		views := map[string]string{"trajectory": string(must.Get(json.Marshal(trajectory)))}
		for name, bundle := range map[string]string{
			"an auditor's export": l.export(auditor, audit.ExportInput{}),
			"a reader's export":   l.export(l.reader, audit.ExportInput{}), "one made for a vendor": l.export(l.Alice, audit.ExportInput{Pseudonyms: true}),
		} {
			if b, err := audit.VerifyBundle(strings.NewReader(bundle), l.ca); err != nil || !b.Pseudonymous {
				t.Errorf("%s: %+v, %v", name, b, err)
			}
			views[name], _, _ = strings.Cut(bundle, `{"seal"`)
		}
		telling := regexp.MustCompile(`Zanzibar|inferred|\br[1-5]\b|\d+\.\d+\.\d+\.\d+|2001:|[\w+/]{200}`)
		for name, view := range views {
			if at := telling.FindStringIndex(view); at != nil {
				t.Errorf("%s gives away %s", name, view[max(at[0]-80, 0):at[1]])
			}
			l.inOrder(view, fmt.Sprintf("route %s/24", pseudonym[1]))
		}
	})
}
