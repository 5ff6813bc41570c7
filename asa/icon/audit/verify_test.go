package audit_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon/audit"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/statedir"
	"github.com/tendril/tendril/internal/store"
)

func (l *lab) database(node string) string {
	return must.Get(statedir.Open(l.StateDir(node))).Database()
}

// backUp stops a node, and returns the bytes of its database.
func (l *lab) backUp(node string) []byte {
	l.Check(l.Kill(l.Context(), node))
	return must.Get(os.ReadFile(l.database(node)))
}

func (l *lab) edit(path, statement string) {
	db := must.Get(store.Open(path))
	defer db.Close()
	l.Check(db.Write(l.Context(), func(tx *store.Tx) error { _, err := tx.Exec(statement); return err }))
}

// rewrite blames Alice's deeds on Bob, and has every hash worked out again.
func (l *lab) rewrite(path string) {
	l.edit(path, `UPDATE events SET actor = 'bob' WHERE actor = 'alice'`)
	l.edit(path, `DELETE FROM events WHERE seq >= 1 << 44`)
	l.edit(path, `UPDATE events SET hashes = NULL`)
	db := must.Get(store.Open(path))
	defer db.Close()
	l.Check(must.Get(eventlog.Open(db, "any")).Close())
}

func TestOBS5EveryKindOfTamperingShows(t *testing.T) {
	inLab(t, func(l *lab) {
		l.change("r2", "first", route("r2", "192.0.2.1/32"))
		older := l.backUp("r2")
		l.restart("r2")
		l.change("r2", "second", route("r2", "192.0.2.2/32"))
		time.Sleep(5 * time.Second)
		l.record("r2", 3, "too late to be sent")
		intact := l.backUp("r2")
		held := must.Get(audit.OpCheckpoints.Call(l.Context(), l.As(l.Alice, "r4"), audit.Selection{Nodes: []string{"r2"}})).Held

		by := func(statement string) func(string) { return func(path string) { l.edit(path, statement) } }
		for want, tamper := range map[string]func(path string){
			"":                     func(string) {},
			"event 1 was altered":  by(`UPDATE events SET body = replace(body, 'first', 'First') WHERE kind = 'intent.received'`),
			"event 6 was altered":  by(`UPDATE events SET time = time + 1 WHERE seq = 6`),
			"event 7 is missing":   by(`DELETE FROM events WHERE seq = 7`),
			"1 to 4 are missing":   by(`DELETE FROM events WHERE seq <= 4`),
			"no record of their":   by(`INSERT INTO event_edges SELECT 1, 0, hashes FROM events WHERE seq = 1; DELETE FROM events WHERE seq = 1`),
			"it ends at event 12,": by(`DELETE FROM events WHERE seq > 12`),
			"before the first":     by(`CREATE TEMP TABLE planted AS SELECT * FROM events WHERE seq = 1; UPDATE planted SET seq = 0; INSERT INTO events SELECT * FROM planted`),
			"older copy put back":  func(path string) { l.Check(os.WriteFile(path, older, 0o600)) },
			"it was rewritten":     l.rewrite,
		} {
			path := filepath.Join(l.TempDir(), "copy.db")
			l.Check(os.WriteFile(path, intact, 0o600))
			tamper(path)
			r := must.Get(audit.VerifyStore(l.Context(), path, "r2", held, l.ca))
			if want == "" && (r.Problems != nil || r.Newer != 3 || r.Holder != "r1") || !strings.Contains(strings.Join(r.Problems, ""), want) {
				l.Errorf("want %q, got %+v", want, r)
			}
		}
	})
}

func TestVerifyingLeavesTheEvidenceAsItWas(t *testing.T) {
	inLab(t, func(l *lab) {
		l.change("r2", "first", route("r2", "192.0.2.1/32"))
		time.Sleep(5 * time.Second)
		held := must.Get(audit.OpCheckpoints.Call(l.Context(), l.As(l.Alice, "r4"), audit.Selection{Nodes: []string{"r2"}})).Held
		path, files := filepath.Join(l.TempDir(), "seized.db"), map[string][]byte{}
		for _, suffix := range []string{"", "-wal"} { // as a crash leaves them
			files[path+suffix] = must.Get(os.ReadFile(l.database("r2") + suffix))
			l.Check(os.WriteFile(path+suffix, files[path+suffix], 0o400))
		}
		if r := must.Get(audit.VerifyStore(l.Context(), path, "r2", held, l.ca)); r.Problems != nil || r.Vouched == 0 {
			l.Errorf("got %+v", r)
		}
		for name, before := range files {
			if after, err := os.ReadFile(name); !slices.Equal(before, after) {
				l.Errorf("%s has changed: %v", name, err)
			}
		}
	})
}

func TestARowPlantedInACopyIsNotTold(t *testing.T) {
	inLab(t, func(l *lab) {
		run := l.change("r2", "first", route("r2", "192.0.2.1/32"))
		time.Sleep(5 * time.Second)
		l.edit(l.database("r1"), `CREATE TEMP TABLE planted AS SELECT * FROM events WHERE kind = 'intent.received';
			UPDATE planted SET seq = seq + 1000, actor = 'mallory'; INSERT INTO events SELECT * FROM planted`)
		if told := story(run.trajectory(l.Alice, "r1")); strings.Contains(told, "mallory") {
			l.Error(told)
		}
	})
}

func TestANodeThatRewritesItsLogAndSignsItIsCaught(t *testing.T) {
	t.Run("an ordinary node", func(t *testing.T) { testRewrite(t, "r3", "r1") })
	t.Run("the supervisor", func(t *testing.T) { testRewrite(t, "r1", "r2") })
}

func testRewrite(t *testing.T, node, holder string) {
	inLab(t, func(l *lab) {
		run := l.change(node, "first", route(node, "192.0.2.1/32"))
		time.Sleep(30 * time.Second)
		if r := l.verify("r4", node)[0]; r.Problems != nil || r.Holder != holder || r.Newer != 0 {
			l.Fatalf("before: %+v", r)
		}
		l.backUp(node)
		l.rewrite(l.database(node))
		l.restart(node)
		l.record(node, 5, "life goes on")
		time.Sleep(time.Minute)

		l.inOrder(fmt.Sprint(l.verify("r4", node)[0].Problems), holder+" holds: it was rewritten")
		if !slices.ContainsFunc(l.events(holder, audit.KindForked), func(e eventlog.Event) bool { return e.Node == holder && e.Object == node }) {
			l.Errorf("%s has raised no alarm", holder)
		}
		if node == "r3" {
			l.inOrder(story(run.trajectory(l.Alice, "r1")), "alice asks")
		} else if b := must.Get(audit.VerifyBundle(strings.NewReader(l.export(l.Alice, audit.ExportInput{})), l.ca)); b.Logs[0].Problems == nil {
			l.Errorf("the supervisor's own export passes: %+v", b.Logs[0])
		}

		accepted := must.Get(audit.OpAccept.Call(l.Context(), l.As(l.Alice, "r4"), audit.AcceptInput{Node: node, Reason: "restored"}))
		time.Sleep(time.Minute)
		if r := l.verify("r4", node)[0]; r.Problems != nil || r.Holder == "" {
			l.Errorf("once accepted: %+v", r)
		}
		if node == "r3" {
			earlier := l.export(l.Alice, audit.ExportInput{Selection: audit.Selection{Nodes: []string{accepted.KeptAs}}})
			l.inOrder(earlier, `"actor":"alice"`)
			if b := must.Get(audit.VerifyBundle(strings.NewReader(earlier), l.ca)); len(b.Logs) != 1 || b.Logs[0].Problems != nil {
				l.Errorf("the earlier log: %+v", b)
			}
		}
	})
}

func TestABundleVerifiesOfflineUnlessItIsChanged(t *testing.T) {
	inLab(t, func(l *lab) {
		l.change("r2", "first <&> \u2028 \t naïve", route("r4", "192.0.2.1/32"))
		time.Sleep(time.Minute)
		since := time.Now()
		l.change("r2", "second", route("r4", "192.0.2.2/32"))
		whole, recent := l.export(l.Alice, audit.ExportInput{}), l.export(l.Alice, audit.ExportInput{Since: since})
		if strings.Contains(recent, "first") || !strings.Contains(recent, "second") {
			l.Errorf("since a minute: %s", recent)
		}
		for name, bundle := range map[string]string{"whole": whole, "recent": recent, "saved on Windows": "\ufeff" + strings.ReplaceAll(whole, "\n", "\r\n\r\n")} {
			b, err := audit.VerifyBundle(strings.NewReader(bundle), l.ca)
			i := slices.IndexFunc(b.Logs, func(r audit.Report) bool { return r.Node == "r4" })
			if err != nil || b.By != "r1" || i < 0 || b.Logs[i].Checked == 0 || slices.ContainsFunc(b.Logs, func(r audit.Report) bool { return r.Problems != nil }) {
				l.Errorf("%s: %+v, %v", name, b, err)
			}
		}
		lines := strings.SplitAfter(whole, "\n")
		for want, bundle := range map[string]string{
			"changed after r1 sealed": strings.Replace(whole, "alice", "carol", 1),
			"was changed":             strings.Join(slices.Delete(slices.Clone(lines), 8, 9), ""),
			"cut short":               strings.Join(lines[:len(lines)-2], ""),
			"damaged":                 whole[:len(whole)-20],
			"follows the seal":        whole + lines[3],
			"not a bundle":            "name: ring\n",
			"UTF-16":                  "\xff\xfe{\x00",
		} {
			if _, err := audit.VerifyBundle(strings.NewReader(bundle), l.ca); err == nil || !strings.Contains(err.Error(), want) {
				l.Errorf("want %q, got %v", want, err)
			}
		}
		if _, err := audit.VerifyBundle(strings.NewReader(whole), must.Get(pki.NewAuthority("other.example")).Certificate()); err == nil {
			l.Error("it verifies for another domain")
		}
	})
}

func TestOnlyTheNodeThatACheckpointNamesCanSignIt(t *testing.T) {
	authority := must.Get(pki.NewAuthority("example.net"))
	r1, r2 := must.Get(authority.IssueNode("r1", false)), must.Get(authority.IssueNode("r2", false))
	root := eventlog.Tree{}.Root()
	wrongKey, wrongName := r1.Node(), r2.Node()
	wrongKey.Key, wrongName.Name = r2.Node().Key, "r1"
	for name, signed := range map[string][]byte{
		"another key":   must.Get(audit.Sign(wrongKey, 7, root)),
		"another node":  must.Get(audit.Sign(wrongName, 7, root)),
		"its agent":     must.Get(audit.Sign(r1.Agent(), 7, root)),
		"a size edited": []byte(strings.Replace(string(must.Get(audit.Sign(r1.Node(), 7, root))), "\n7\n", "\n8\n", 1)),
	} {
		if c, err := audit.OpenCheckpoint(signed, authority.Certificate()); err == nil {
			t.Errorf("%s: %+v", name, c)
		}
	}
}

func ExampleOpenCheckpoint() {
	authority, _ := pki.NewAuthority("example.net")
	r2, _ := authority.IssueNode("r2", false)

	var tree eventlog.Tree
	tree.Add((&eventlog.Event{Seq: 1, Kind: "step.applied"}).Hash())
	signed, _ := audit.Sign(r2.Node(), tree.Size, tree.Root())

	c, err := audit.OpenCheckpoint(signed, authority.Certificate())
	fmt.Println(c.Node, c.Size, c.Root == tree.Root(), err)
	// Output: r2 1 true <nil>
}

func FuzzVerifyBundle(f *testing.F) {
	ca := must.Get(pki.NewAuthority("example.net")).Certificate()
	f.Add(`{"bundle":{"format":1}}` + "\n" + `{"log":{"node":"r1"}}` + "\n" + `{"skip":{"size":"1","edge":["` + eventlog.Tree{}.Root().String() + `"]}}` +
		"\n" + `{"event":{"seq":"2"}}` + "\n" + `{"seal":"a\nb\nc\nd\n"}`)
	f.Fuzz(func(t *testing.T, bundle string) {
		if b, err := audit.VerifyBundle(strings.NewReader(bundle), ca); err == nil {
			t.Errorf("a bundle that no node sealed verifies: %+v", b)
		}
	})
}
