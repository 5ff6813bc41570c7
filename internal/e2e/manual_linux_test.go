package e2e_test

import (
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tendril/tendril/internal/manual"
	"github.com/tendril/tendril/internal/need"
)

// walkThroughPrelude stops at the first failure, and keeps what is printed,
// so that the word TASK can stand for the last task in it.
const walkThroughPrelude = `set -eo pipefail
exec >>"$HOME/printed"
trap '{ cat "$HOME/printed"; echo "failed: $BASH_COMMAND"; } >&2' ERR
trap 'kill $(jobs -p) 2>/dev/null || true' EXIT
last_task() { grep -oE 'task-[a-z0-9]{14}' "$HOME/printed" | tail -n 1; }
`

func TestTheManualsWalkThroughsRun(t *testing.T) {
	scripts := map[string]string{}
	for _, block := range manual.Blocks(t) {
		for _, command := range block.Commands {
			if !block.Run {
				break
			}
			line := regexp.MustCompile(`\bTASK\b`).ReplaceAllLiteralString(command.Text, "$(last_task)")
			if command.Node != "" {
				quoted := "'" + strings.ReplaceAll(command.Text, "'", `'\''`) + "'"
				quoted = regexp.MustCompile(`\bTASK\b`).ReplaceAllLiteralString(quoted, `'"$(last_task)"'`)
				line = "tendril lab exec " + command.Node + " -- bash -eo pipefail -c " + quoted + "\n"
			}
			scripts[block.Page] += line
		}
	}
	if scripts["README.md"] == "" {
		t.Fatal("the README has no walk-through")
	}
	for page, script := range scripts {
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			for _, program := range []string{"ip", "ping", "curl", "jq", "vtysh"} {
				if regexp.MustCompile(`\b` + program + ` `).MatchString(script) {
					need.Program(t, program)
				}
			}
			u := newUser(t)
			shell := u.command(u.save("walk-through", []byte(walkThroughPrelude+script)))
			shell.Path = need.Program(t, "bash")
			shell.Env = append(shell.Env, "PATH="+filepath.Dir(u.binary)+":"+os.Getenv("PATH"))
			u.succeeded(u.finish(shell), []string{"in", page})
		})
	}
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	pages := manual.Pages(t)
	anchor := func(heading string) string {
		return strings.ReplaceAll(regexp.MustCompile(`[^a-z0-9 -]`).ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
	}
	anchors := map[string]bool{}
	for page, text := range pages {
		for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(text, -1) {
			anchors[page+"#"+anchor(heading[1])] = true
		}
	}
	for page, text := range pages {
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(#[^)]*)?\)`).FindAllStringSubmatch(text, -1) {
			target := page
			if link[1] != "" {
				target = path.Join(path.Dir(page), link[1])
			}
			if _, err := os.Stat(filepath.Join(need.Repository(t), target)); err != nil || link[2] != "" && !anchors[target+link[2]] {
				t.Errorf("%s links to %s%s, which is not there", page, link[1], link[2])
			}
		}
	}
}

func TestEveryTestThatTheManualNamesExists(t *testing.T) {
	defined := map[string]bool{}
	err := filepath.WalkDir(need.Repository(t), func(file string, _ os.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(file, "_test.go") {
			return err
		}
		text, err := os.ReadFile(file)
		for _, match := range regexp.MustCompile(`(?m)^func (\w+)\(`).FindAllSubmatch(text, -1) {
			defined[string(match[1])] = true
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for page, text := range manual.Pages(t) {
		for _, name := range regexp.MustCompile("`((?:Test|Fuzz)[A-Z]\\w+)`").FindAllStringSubmatch(text, -1) {
			if !defined[name[1]] {
				t.Errorf("%s names %s, which does not exist", page, name[1])
			}
		}
	}
}
