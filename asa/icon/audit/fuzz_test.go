package audit

import (
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/internal/must"
)

func FuzzParseThing(f *testing.F) {
	for _, text := range []string{"10.0.0.1/24 dev eth1 on R1", "alarm: loss to [2001:db8::1]:443", "r1:eth1", "task-1 default", "fe80::1%eth1"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		thing := parseThing(text, []string{"r1"})
		if len(thing.stems) > maxWords*(129+3)+1 || thing.node != "" && thing.node != "r1" {
			t.Errorf("%d stems on the node %q", len(thing.stems), thing.node)
		}
		for _, stem := range thing.stems {
			if stem == "" {
				t.Error("a stem matches every object")
			}
		}
	})
}

func FuzzOpenCheckpoint(f *testing.F) {
	authority := must.Get(pki.NewAuthority("example.net"))
	want := Checkpoint{"r1", 7, eventlog.Tree{}.Root()}
	genuine := must.Get(Sign(must.Get(authority.IssueNode("r1", false)).Node(), want.Size, want.Root))
	// The input is an edit, since each fuzzing process has a domain of its own.
	f.Add(uint(15), uint(1), []byte("8"))
	f.Fuzz(func(t *testing.T, at, drop uint, insert []byte) {
		at %= uint(len(genuine))
		signed := slices.Concat(genuine[:at], insert, genuine[at+min(drop, uint(len(genuine))-at):])
		if got, err := OpenCheckpoint(signed, authority.Certificate()); err == nil && got != want {
			t.Errorf("nobody signed %+v", got)
		}
	})
}

// Another node's event may hold any JSON.
func FuzzAnEventIsToldAndVeiled(f *testing.F) {
	kinds := []eventlog.Kind{kindIntent, kindOutcome, kindForeign, icon.KindChanged, icon.KindReviewed, icon.KindOrderAccepted, "confirmation.closed", "task.changed"}
	for i := range kinds {
		f.Add(uint(i), `{"after":{"text":"route 192.0.2.1/32 on r1"},"summary":"my prompt","node":["r1"],"a b":null}`)
	}
	v := must.Get(newVeil([]byte("key"), []string{"r1"}))
	f.Fuzz(func(t *testing.T, kind uint, body string) {
		e := eventlog.Event{Kind: kinds[kind%uint(len(kinds))], Object: "route", Body: jsontext.Value(body)}
		if !e.Body.IsValid() {
			return
		}
		for _, entry := range []Entry{entryOf(e), entryOf(v.event(e))} {
			if len(entry.Text) > 4*maxText+len("…") || strings.Contains(entry.Text, "\n") || len(entry.Body) > 0 && !entry.Body.IsValid() {
				t.Errorf("%s is told as %q, with %s", body, entry.Text, entry.Body)
			}
		}
		if veiled := string(v.event(e).Body); strings.Contains(veiled, "my prompt") && !strings.Contains(veiled, `"text"`) && !strings.Contains(veiled, `"object"`) {
			t.Errorf("%s is veiled as %s", body, veiled)
		}
	})
}
