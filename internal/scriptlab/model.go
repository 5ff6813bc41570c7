package scriptlab

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/tendril/tendril/asa/nma/model"
)

// The counts of tokens that a [Model] reports for each request.
const (
	InputTokens  = 100
	OutputTokens = 11
)

// A Model is a chat endpoint on loopback that always answers in plain words.
type Model struct {
	Config model.Config

	mu       sync.Mutex
	requests []string
}

// NewModel returns a model that waits before its first token, and between the others.
func NewModel(t *testing.T, first, between time.Duration) *Model {
	m := &Model{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request, _ := io.ReadAll(r.Body) // the test sees what is missing
		m.mu.Lock()
		m.requests = append(m.requests, string(request))
		m.mu.Unlock()
		for i, pause := 0, first; i < OutputTokens; i, pause = i+1, between {
			time.Sleep(pause)
			fmt.Fprint(w, `data: {"choices":[{"delta":{"content":"word "}}]}`+"\n\n")
			w.(http.Flusher).Flush()
		}
		fmt.Fprintf(w, `data: {"choices":[{"delta":{},"finish_reason":"stop"}],"usage":{"prompt_tokens":%d,"completion_tokens":%d}}`+"\n\ndata: [DONE]\n\n", InputTokens, OutputTokens)
	}))
	t.Cleanup(server.Close)
	m.Config = model.Config{URL: server.URL + "/v1", Name: "scripted"}
	return m
}

// LastRequest returns the body of the latest request.
func (m *Model) LastRequest() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.requests[len(m.requests)-1]
}
