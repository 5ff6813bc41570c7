package model

import (
	"strings"
	"testing"
)

func FuzzReply(f *testing.F) {
	f.Add(`data: {"choices": [{"delta": {"content": "a", "tool_calls": [{"index": 0, "id": "1", "function": {"name": "read", "arguments": "{}"}}]}}]}

data: {"choices": [{"finish_reason": "tool_calls"}], "usage": {"prompt_tokens": 1, "completion_tokens": 2}}

data: [DONE]

`)
	f.Fuzz(func(t *testing.T, stream string) {
		const limit = 64
		r, err := readReply(strings.NewReader(stream), limit)
		if err == nil && (r.size > limit || len(r.indexes) > maxToolCalls || r.usage.Input < 0 || r.usage.Output < 0) {
			t.Errorf("it took %+v", r)
		}
	})
}
