package model

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tmaxmax/go-sse"

	"github.com/tendril/tendril/asa/icon/redact"
	"github.com/tendril/tendril/asa/nma/toolbox"
	"github.com/tendril/tendril/internal/wait"
)

const (
	maxTries     = 4  // of one request that is answered with 429 or 5xx
	maxToolCalls = 32 // in one reply
	maxChunk     = 1 << 20
)

var errTooLong = errors.New("the reply is too long")

type message struct {
	Role       string     `json:"role"`
	Content    string     `json:"content"`
	ToolCalls  []toolCall `json:"tool_calls,omitempty"`
	ToolCallID string     `json:"tool_call_id,omitzero"`
}

type toolCall struct {
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
}

type usage struct {
	Input  int `json:"prompt_tokens"`
	Output int `json:"completion_tokens"`
}

type delta struct {
	Content          string `json:"content"`
	Reasoning        string `json:"reasoning"`
	ReasoningContent string `json:"reasoning_content"`
	ToolCalls        []struct {
		Index int `json:"index"`
		toolCall
	} `json:"tool_calls"`
}

type chunk struct {
	Choices []struct {
		Delta        delta  `json:"delta"`
		FinishReason string `json:"finish_reason"`
	} `json:"choices"`
	Usage *usage         `json:"usage"`
	Error jsontext.Value `json:"error"`
}

func encodeRequest(model string, messages []message, tools []toolbox.Tool) ([]byte, error) {
	type function struct {
		Name        string         `json:"name"`
		Description string         `json:"description"`
		Parameters  jsontext.Value `json:"parameters"`
	}
	type offer struct {
		Type     string   `json:"type"`
		Function function `json:"function"`
	}
	request := struct {
		Model    string         `json:"model"`
		Messages []message      `json:"messages"`
		Tools    []offer        `json:"tools"`
		Stream   bool           `json:"stream"`
		Options  jsontext.Value `json:"stream_options"`
	}{Model: model, Messages: messages, Stream: true, Options: jsontext.Value(`{"include_usage":true}`)}
	for _, t := range tools {
		request.Tools = append(request.Tools, offer{"function", function{t.Name, t.Description, t.Schema}})
	}
	return json.Marshal(request, jsontext.AllowInvalidUTF8(true))
}

// A client talks to one URL: it uses no proxy and follows no redirect.
type client struct {
	url, key string
	http     http.Client
}

func newClient(url, key string) *client {
	return &client{url, key, http.Client{
		Transport:     &http.Transport{DisableKeepAlives: true}, // so there is nothing to close
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// complete returns the reply to a request, unless its text is over limit bytes.
func (c *client) complete(ctx context.Context, body []byte, limit int) (*reply, error) {
	for try := 1; ; try++ {
		r, pause, err := c.try(ctx, body, limit, time.Duration(try*try)*250*time.Millisecond)
		if err != nil && c.key != "" && strings.Contains(err.Error(), c.key) {
			err = errors.New(strings.ReplaceAll(err.Error(), c.key, redact.Mask))
		}
		if deadline, ok := ctx.Deadline(); pause < 0 || try == maxTries || ok && pause > time.Until(deadline) {
			return r, err
		}
		if err := wait.For(ctx, pause); err != nil {
			return nil, err
		}
	}
}

// try also returns how long to wait before another try, which is negative if none is due.
func (c *client) try(ctx context.Context, body []byte, limit int, backoff time.Duration) (*reply, time.Duration, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(body))
	if err != nil {
		return nil, -1, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "text/event-stream")
	if c.key != "" {
		request.Header.Set("Authorization", "Bearer "+c.key)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, -1, err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		r, err := readReply(response.Body, limit)
		return r, -1, err
	}
	// Part of a longer text might hold part of the key.
	const longest = 1024
	text, _ := io.ReadAll(io.LimitReader(response.Body, longest))
	if len(text) == longest {
		text = nil
	}
	err = errors.New(strings.TrimSpace(fmt.Sprintf("the endpoint answered %d %s", response.StatusCode, text)))
	if response.StatusCode != http.StatusTooManyRequests && response.StatusCode < 500 {
		return nil, -1, err
	}
	if seconds, bad := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 31); bad == nil {
		backoff = time.Duration(seconds) * time.Second
	}
	return nil, backoff, err
}

// A reply is one message of the model, put together from its chunks.
type reply struct {
	text, reasoning strings.Builder
	toolCalls       []toolCall
	indexes         map[int]int // from the endpoint's index to a place in toolCalls
	usage           usage
	size            int // of all its text, in bytes
	finish          string
	began, ended    time.Time // when its first and last text came
}

func readReply(stream io.Reader, limit int) (*reply, error) {
	r, finish := &reply{indexes: map[int]int{}}, ""
	for event, err := range sse.Read(stream, &sse.ReadConfig{MaxEventSize: maxChunk}) {
		if err != nil {
			return nil, fmt.Errorf("its reply broke off: %w", err)
		}
		if event.Data == "[DONE]" {
			finish = cmp.Or(finish, "stop")
			break
		} else if event.Data == "" {
			continue
		}
		var c chunk
		if err := json.Unmarshal([]byte(event.Data), &c, jsontext.AllowInvalidUTF8(true)); err != nil {
			return nil, errors.New("the endpoint sent something that is no chunk of a chat completion")
		}
		if len(c.Error) > 0 && c.Error.Kind() != 'n' {
			return nil, fmt.Errorf("the endpoint reported %s", c.Error)
		}
		if c.Usage != nil {
			const most = 1 << 29 // so that no sum overflows
			r.usage = usage{min(max(c.Usage.Input, 0), most), min(max(c.Usage.Output, 0), most)}
		}
		before := r.size
		for _, choice := range c.Choices {
			finish = cmp.Or(choice.FinishReason, finish)
			if err := r.add(choice.Delta); err != nil {
				return nil, err
			}
		}
		if r.size > before { // an endpoint may open with a chunk that holds only the role
			r.ended = time.Now()
			r.began = cmp.Or(r.began, r.ended)
		}
		if r.size > limit {
			return nil, errTooLong
		}
	}
	switch finish {
	case "":
		return nil, errors.New("its reply broke off, or was no stream")
	case "length", "content_filter":
		return nil, fmt.Errorf("the endpoint cut its reply short (%s)", finish)
	}
	if r.finish = finish; r.size == 0 {
		r.began = time.Now()
		r.ended = r.began
	}
	return r, nil
}

func (r *reply) add(d delta) error {
	thought := cmp.Or(d.Reasoning, d.ReasoningContent)
	r.text.WriteString(d.Content)
	r.reasoning.WriteString(thought)
	r.size += len(d.Content) + len(thought)
	for _, part := range d.ToolCalls {
		// A new id starts a new call, since some endpoints give every call the index 0.
		i, known := r.indexes[part.Index]
		if !known || part.ID != "" && part.ID != r.toolCalls[i].ID {
			if i = len(r.toolCalls); i == maxToolCalls {
				return fmt.Errorf("it made more than %d calls at once", maxToolCalls)
			}
			r.indexes[part.Index] = i
			r.toolCalls = append(r.toolCalls, toolCall{ID: part.ID, Type: "function"})
		}
		f := &r.toolCalls[i].Function
		f.Name = cmp.Or(f.Name, part.Function.Name)
		f.Arguments += part.Function.Arguments
		r.size += len(part.ID) + len(part.Function.Name) + len(part.Function.Arguments)
	}
	return nil
}

// calls returns what the reply asks for, to compare with another.
func (r *reply) calls() string {
	var all strings.Builder
	for _, c := range r.toolCalls {
		all.WriteString(c.Function.Name + c.Function.Arguments)
	}
	return all.String()
}
