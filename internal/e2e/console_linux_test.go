package e2e_test

import (
	"bufio"
	"io"
	"net/http"
	"net/http/cookiejar"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/tendril/tendril/internal/need"
)

// readOverview starts a command that relays a console, signs in by its link,
// and returns the overview. It ends the command as Ctrl-C does.
func readOverview(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() {
		_ = cmd.Process.Signal(syscall.SIGINT)
		if err := cmd.Wait(); err != nil {
			t.Errorf("%v: %v", cmd.Args, err)
		}
	}()
	var origin, token string
	for lines := bufio.NewScanner(stdout); token == "" && lines.Scan(); {
		origin, token, _ = strings.Cut(lines.Text(), "/#login=")
	}
	jar, _ := cookiejar.New(nil)
	post := func(call, key, input string) string {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, origin+"/api/"+call, strings.NewReader(input))
		request.Header.Set("Tendril-Key", strings.Trim(key, `"`))
		response, err := (&http.Client{Jar: jar}).Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return string(body)
	}
	return post("overview", post("login", "", strconv.Quote(token)), "{}")
}

func TestTheQueueAndTheConsoleOfALab(t *testing.T) {
	need.Program(t, "curl")
	u := newUser(t)
	u.run("lab", "up", "line:3")
	wantInOrder(t, u.run(in("r2", "tendril", "queue")...), "Nothing waits")
	task := taskID.FindString(u.run(in("r3", "tendril", "ask", "make it purple")...))
	wantInOrder(t, u.run(in("r2", "tendril", "queue")...), task, "r3", "AWAITING_CLARIFICATION")
	wantInOrder(t, readOverview(t, u.command("lab", "console", "r2")), task)

	const fetch = `curl -sS --noproxy '*' "$link"`
	inside := u.succeeded(u.try(in("r2", "sh", "-c", `link=$(tendril console) && `+fetch)...), nil)
	wantInOrder(t, inside.stdout, "<title>Tendril</title>")
	wantInOrder(t, inside.stderr, "works once", "tendril lab console")
	const remote = `mkfifo link; tendril console --server 127.0.0.1:8443 >link & read link <link; ` + fetch + `; kill $!`
	wantInOrder(t, u.run(in("r2", "sh", "-c", `cd "$TENDRIL_STATE_DIR"; `+remote)...), "<title>Tendril</title>")

	u.run("lab", "kill", "r3")
	if got := u.try(in("r2", "tendril", "queue")...); got.code != 1 || !strings.Contains(got.stderr, "r3 is missing") {
		t.Errorf("without r3: %+v", got)
	}
}

func TestTheDemoHandsOverToTheConsole(t *testing.T) {
	u := newUser(t)
	wantInOrder(t, readOverview(t, u.demo("--console")), "AWAITING_CONFIRMATION", `"touches":["r3"]`)
	u.wantNothingLeft()
}

func TestTheDemoPrintsOnlyJSON(t *testing.T) {
	u := newUser(t)
	got := u.succeeded(u.finish(u.demo("--json", "--yes", "--in-memory")), nil).stdout
	wantInOrder(t, got, `"break","reachable":false`, `"approve","reachable":true`, "COMPLETED", `"undo","reachable":false`)
	for line := range strings.Lines(got) {
		if !strings.HasPrefix(line, `{"scene":`) {
			t.Errorf("not a scene: %s", line)
		}
	}
}
