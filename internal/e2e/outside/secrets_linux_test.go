package outside_test

import (
	"bytes"
	"encoding/base64"
	"encoding/xml"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/internal/need"
	"github.com/tendril/tendril/internal/vault"
)

// shown returns all that the API says of the tasks.
func (s *site) shown(tasks ...string) []byte {
	s.t.Helper()
	intents, err := s.client.Intents(s.t.Context(), a2u.Page{})
	check(s.t, err)
	confirmations, err := s.client.Confirmations(s.t.Context(), a2u.Page{})
	check(s.t, err)
	replies := []any{intents, confirmations}
	for _, id := range tasks {
		replies = append(replies, s.task(id), s.trajectory(id))
	}
	text, err := json.Marshal(replies)
	check(s.t, err)
	return text
}

// absent fails if any 8 characters in a row of a secret are in text, as they are or in base64.
func absent(t *testing.T, where string, text []byte, secrets ...string) {
	t.Helper()
	for _, secret := range secrets {
		pieces := []string{secret}
		for i := 0; i+8 <= len(secret); i++ {
			if piece := secret[i : i+8]; strings.Trim(piece, "0A1") != "" { // a run of these is anywhere
				pieces = append(pieces, piece)
			}
		}
		for i := 0; i < 3 && i+9 <= len(secret); i++ {
			pieces = append(pieces, base64.StdEncoding.EncodeToString([]byte(secret[i:i+9])))
		}
		for _, piece := range pieces {
			if i := bytes.Index(text, []byte(piece)); i >= 0 {
				t.Errorf("%q is in %s: %q", secret, where, text[max(0, i-150):min(len(text), i+50)])
				break
			}
		}
	}
}

// ICON OBS-6: a key goes from an intent on r1, through a sandboxed agent and two restarts, to r3's device.
func TestOnlyTheDeviceGetsTheKey(t *testing.T) {
	s := newSite(t, true, map[string]string{"rekey": `
key = re.search(r"\[REDACTED:\w+\]", task["text"])[0]
call("note", observation=call("read", **sw("get-config", "/sw:ports"))["output"]["xml"])
report("propose", **plan(leaf("a", "note", key)))
call("propose", **plan(leaf("a", "key-string", key), leaf("b", "key-string", "madeUpByAgent"), checks=[sw("equals", "/sw:ports/port[name='a']/key-string", value=key)]))
`, "overlong": `call("propose", **plan(leaf("a", "key-string", "madeUpTooLong" + "-x9" * 20)))`})
	const key = `madeUp&New"Key`
	before := s.running()
	task := s.ask("rekey: port a gets key-string "+key, a2u.AwaitingConfirmation, "<key-string>[REDACTED]</key-string>", "only where it is known for one")
	_, err := s.client.Resolve(t.Context(), a2u.ResolveInput{
		ConfirmationID: task.ConfirmationID, Action: a2u.ModifyAndApprove, ModifiedParams: []byte(`{"step":[{"params":{"password":"madeUpModified"}}]}`),
	})
	contains(t, fmt.Sprint(err), "cannot bring a new secret")
	s.restart("r1", "r3")
	s.approve(task)
	contains(t, s.running(), `<key-string>madeUp&amp;New&#34;Key</key-string>`, "<key-string>madeUpByAgent</key-string>")

	s.restart("r3")
	report := s.send(icon.Undo, icon.Order{Target: icon.Target{Task: task.ID}})
	same(t, "the device after the undo", s.running(), before)

	refused := s.ask("overlong", a2u.AwaitingConfirmation)
	check(t, s.resolve(refused.ID, a2u.Approve))
	s.await(refused.ID, a2u.Failed)

	secrets := []string{key, "madeUpOldKey", "madeUpByAgent", "madeUpTooLong", "madeUpModified"}
	encoded, err := json.Marshal(report)
	check(t, err)
	absent(t, "a reply", append(s.shown(task.ID, refused.ID), encoded...), secrets...)
	absent(t, "a file", s.files(), secrets...)
	info, err := os.Stat(filepath.Join(s.StateDir("r3"), vault.KeyFile))
	check(t, err)
	same(t, "the key's mode", info.Mode(), 0o600)
}

// ICON OBS-6: each sample is an intent, an answer to a question, a thought, a tool's argument and output, and an error.
func TestNoSampleSecretIsStoredOrShown(t *testing.T) {
	lines, err := os.ReadFile(need.Shared(t, "icon/redaction.jsonl"))
	check(t, err)
	var texts, hide, keep []string
	for line := range bytes.Lines(lines) {
		var sample struct {
			Text string   `json:"text"`
			Hide []string `json:"hide"`
			Keep []string `json:"keep"`
		}
		check(t, json.Unmarshal(line, &sample))
		texts, hide, keep = append(texts, sample.Text), append(hide, sample.Hide...), append(keep, sample.Keep...)
	}
	s := newSite(t, true, map[string]string{"leak": `
if not task["answers"]:
    call("ask", question="Anything else?")
samples = [json.loads(line)["text"] for line in open("samples")]
for text in samples:
    call("note", action="think", observation=text, why=text)
    refusal("read", node="r3", op="interfaces", params={"unknown": text})
call("read", **sw("get-config", "/sw:ports"))
call("answer", failed=True, summary="\n".join(samples), data={"samples": samples})
`})
	write(t, filepath.Join(s.programs, "samples"), string(lines))
	all := strings.Join(texts, "\n")
	var escaped bytes.Buffer
	check(t, xml.EscapeText(&escaped, []byte(all)))
	s.device.Change(t, "set", "/sw:ports/port[name='b']/note", "<note>"+escaped.String()+"</note>")
	task := s.ask("leak:\n"+all, a2u.AwaitingClarification)
	_, err = s.client.Clarify(t.Context(), a2u.ClarifyInput{TaskID: task.ID, Answer: all})
	check(t, err)
	contains(t, s.await(task.ID, a2u.Failed).Result.Summary, keep...)
	s.trajectory(task.ID, "task.task-failed")
	absent(t, "a reply", s.shown(task.ID), hide...)
	absent(t, "a file", s.files(), hide...)
}
