package console

import (
	"embed"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/rendezvous/rpc"
)

//go:embed page
var files embed.FS

const (
	keyHeader = "Tendril-Key"
	maxBody   = 1 << 20

	// With Trusted Types required and no policy allowed, the browser itself
	// refuses to turn any string into markup or script.
	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)

func (s *Server) handler() http.Handler {
	page, _ := fs.Sub(files, "page") // the name is valid
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(page))
	mux.Handle("POST /api/login", api(s.login))
	mux.Handle("POST /api/session", s.signedIn(s.describe))
	mux.Handle("POST /api/logout", s.signedIn(s.logout))
	mux.Handle("POST /api/{call}", s.signedIn(s.call))
	guarded := http.NewCrossOriginProtection().Handler(mux)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentPolicy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("Cross-Origin-Opener-Policy", "same-origin")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		// Any other name may be one that a foreign site has pointed at loopback.
		if name := host(r).Hostname(); name != "127.0.0.1" && name != "::1" && name != "localhost" {
			http.Error(w, "the console answers only as 127.0.0.1 or localhost", http.StatusMisdirectedRequest)
			return
		}
		guarded.ServeHTTP(w, r)
	})
}

func host(r *http.Request) *url.URL { return &url.URL{Host: r.Host} }

// An exchange is one request of the page.
type exchange struct {
	w       http.ResponseWriter
	r       *http.Request
	input   []byte
	session *session
}

// api answers with the JSON of what serve returns, or of its [rpc.Error].
func api(serve func(exchange) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var out any
		input, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
		if err != nil {
			err = rpc.Errorf(rpc.InvalidRequest, "the request was cut short, or is over %d bytes", maxBody)
		} else {
			out, err = serve(exchange{w: w, r: r, input: input})
		}
		w.Header().Set("Content-Type", "application/json")
		if refusal := rpc.AsError(err); refusal != nil {
			out = refusal
			w.WriteHeader(status(refusal.Type))
		}
		_ = json.MarshalWrite(w, out, jsontext.AllowInvalidUTF8(true)) // the page takes a broken answer as none
	}
}

func status(t rpc.Type) int {
	switch t {
	case rpc.Unauthorized:
		return http.StatusUnauthorized
	case rpc.Forbidden:
		return http.StatusForbidden
	case rpc.NotFound:
		return http.StatusNotFound
	case rpc.Conflict:
		return http.StatusConflict
	case rpc.InternalError:
		return http.StatusInternalServerError
	default:
		return http.StatusBadRequest
	}
}

func decode[In any](input []byte) (in In, err error) {
	if err := json.Unmarshal(input, &in, json.RejectUnknownMembers(true)); err != nil {
		return in, rpc.Errorf(rpc.InvalidRequest, "the request: %w", err)
	}
	return in, nil
}

// cookie is named for the port, so that consoles of several nodes can be open at once.
func (x exchange) cookie() *http.Cookie {
	return &http.Cookie{Name: "tendril-" + host(x.r).Port(), Path: "/api", HttpOnly: true, SameSite: http.SameSiteStrictMode} //nolint:gosec // loopback has no TLS
}

func (s *Server) signedIn(serve func(exchange) (any, error)) http.HandlerFunc {
	return api(func(x exchange) (any, error) {
		cookie, err := x.r.Cookie(x.cookie().Name)
		if err != nil {
			cookie = x.cookie() // which matches no session
		}
		if x.session, err = s.sessions.find(cookie.Value, x.r.Header.Get(keyHeader)); err != nil {
			return nil, err
		}
		return serve(x)
	})
}

func (s *Server) login(x exchange) (any, error) {
	token, err := decode[string](x.input)
	if err != nil {
		return nil, err
	}
	session, err := s.sessions.login(token)
	if err != nil {
		return nil, err
	}
	cookie := x.cookie()
	cookie.Value = session.cookie
	http.SetCookie(x.w, cookie)
	return session.key, nil
}

func (s *Server) logout(x exchange) (any, error) {
	s.sessions.logout(x.session)
	cookie := x.cookie()
	cookie.MaxAge = -1
	http.SetCookie(x.w, cookie)
	return struct{}{}, nil
}

func (s *Server) describe(x exchange) (any, error) {
	return struct {
		Person  pki.Identity `json:"person"`
		Node    string       `json:"node"`
		Domain  string       `json:"domain"`
		Expires time.Time    `json:"expires"`
	}{x.session.person, s.peers.Self(), s.peers.Keyring().Trust().Domain(), x.session.expires}, nil
}

// call runs one of the calls on the node that the query names, or on this one.
func (s *Server) call(x exchange) (any, error) {
	c, ok := calls()[x.r.PathValue("call")]
	if !ok {
		return nil, rpc.Errorf(rpc.NotFound, "the console has no call %.40q", x.r.PathValue("call"))
	}
	return c.run(x.r.Context(), s.peers.Client(x.r.URL.Query().Get("node")).Under(x.session.delegation), x.input)
}
