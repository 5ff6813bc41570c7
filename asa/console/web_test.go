package console_test

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/console"
	"github.com/tendril/tendril/asa/membership"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// A visitor calls the console as its page does.
type visitor struct {
	t                  *testing.T
	origin, token, key string
	client             *http.Client
}

func visit(t *testing.T, link string) *visitor {
	origin, token, _ := strings.Cut(link, "/#login=")
	return &visitor{t: t, origin: origin, token: strconv.Quote(token), client: &http.Client{Jar: must.Get(cookiejar.New(nil))}}
}

func (v *visitor) login() *visitor {
	v.key = must.Get(strconv.Unquote(v.want(http.StatusOK, "login", v.token)))
	return v
}

func (v *visitor) post(call, input string, headers ...string) (status int, body string) {
	r := must.Get(http.NewRequestWithContext(v.t.Context(), http.MethodPost, v.origin+"/api/"+call, strings.NewReader(input)))
	r.Header.Set("Tendril-Key", v.key)
	for i := 0; i < len(headers); i += 2 {
		if r.Header.Set(headers[i], headers[i+1]); headers[i] == "Host" {
			r.Host = headers[i+1]
		}
	}
	response, err := v.client.Do(r)
	check(v.t, err)
	defer response.Body.Close()
	return response.StatusCode, string(must.Get(io.ReadAll(response.Body)))
}

func (v *visitor) want(status int, call, input string, headers ...string) string {
	v.t.Helper()
	got, body := v.post(call, input, headers...)
	if got != status {
		v.t.Fatalf("%s %v: got %d, want %d: %s", call, headers, got, status, body)
	}
	return body
}

func (v *visitor) awaitEnd() {
	for status := http.StatusOK; status != http.StatusUnauthorized; time.Sleep(20 * time.Millisecond) {
		status, _ = v.post("overview", "{}")
	}
}

func TestOnlyThePageOfASessionGetsIn(t *testing.T) {
	r := start(t, "line:2")
	link := r.link(r.operator("r1"))
	v := visit(t, link)
	v.want(http.StatusUnauthorized, "overview", "{}")
	v.want(http.StatusUnauthorized, "login", `""`)
	v.want(http.StatusForbidden, "login", v.token, "Sec-Fetch-Site", "cross-site")
	v.login().want(http.StatusOK, "overview", "{}", "Origin", v.origin)
	visit(t, link).want(http.StatusUnauthorized, "login", v.token)

	const stop = `{"all": true}`
	v.want(http.StatusUnauthorized, "pause", stop, "Tendril-Key", "")
	visit(t, link).want(http.StatusUnauthorized, "pause", stop, "Tendril-Key", v.key)
	v.want(http.StatusForbidden, "pause", stop, "Origin", "https://other.example")
	v.want(http.StatusForbidden, "pause", stop, "Sec-Fetch-Site", "same-site")
	v.want(http.StatusMisdirectedRequest, "pause", stop, "Host", "other.example")
	v.want(http.StatusBadRequest, "pause", `{"all": true, "typo": 1}`)
	v.want(http.StatusBadRequest, "pause", strings.Repeat(" ", 1<<20)+stop)
	v.want(http.StatusNotFound, "isolate", stop)
	if got := v.want(http.StatusOK, "overview", "{}"); strings.Contains(got, `"hold"`) {
		t.Errorf("a refused stop took effect: %s", got)
	}

	api := must.Get(url.Parse(v.origin + "/api/"))
	kept := v.client.Jar.Cookies(api)
	v.want(http.StatusOK, "logout", "{}")
	v.client.Jar.SetCookies(api, kept)
	v.want(http.StatusUnauthorized, "session", "{}")
}

func TestRolesAndTenantsApply(t *testing.T) {
	r := start(t, "line:2")
	task := r.ask(r.person("r1", "ann", "acme", pki.Propose), "frobnicate")
	acme := visit(t, r.link(r.person("r2", "vic", "acme", pki.ReadOnly))).login()
	blue := visit(t, r.link(r.person("r2", "ben", "blue", pki.Approve))).login()

	if got := acme.want(http.StatusOK, "overview", `{"live": true}`); !strings.Contains(got, task.ID) {
		t.Errorf("acme does not see its task: %s", got)
	}
	if got := blue.want(http.StatusOK, "overview", `{"live": true}`); strings.Contains(got, task.ID) {
		t.Errorf("blue sees acme's task: %s", got)
	}
	acme.want(http.StatusOK, "task?node=r1", strconv.Quote(task.ID))
	blue.want(http.StatusNotFound, "task?node=r1", strconv.Quote(task.ID))
	acme.want(http.StatusForbidden, "abort?node=r1", `{"task-id": "`+task.ID+`"}`)
	acme.want(http.StatusForbidden, "pause", `{"all": true}`)

	if _, err := console.Open(t.Context(), r.person("r2", "dan", "", pki.Dial), time.Hour); !rpc.Is(err, rpc.Forbidden) {
		t.Errorf("a person who may not read got %v", err)
	}
}

func TestASessionEnds(t *testing.T) {
	r := start(t, "line:2")
	operator := r.operator("r1")
	t.Run("with its credential", func(t *testing.T) {
		v := visit(t, r.link(r.person("r2", "ann", "", pki.ReadOnly))).login()
		v.want(http.StatusOK, "overview", "{}")
		must.Get(membership.OpRevoke.Call(t.Context(), operator, membership.RevokeInput{Name: "ann"}))
		v.awaitEnd()
	})
	t.Run("when its person has opened 16 more", func(t *testing.T) {
		v := visit(t, r.link(operator)).login()
		for range 16 {
			v.want(http.StatusOK, "session", "{}")
			r.link(operator)
		}
		v.want(http.StatusUnauthorized, "session", "{}")
	})
}
