// Package action writes and reads the parameters of the tools' actions.
package action

import (
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/asa/icon"
)

// New returns a call of a tool, with parameters of a type that always encodes.
func New(tool, op string, params any) icon.Action {
	// Only invalid UTF-8 could fail, and the tool refuses the name that results.
	data, _ := json.Marshal(params, jsontext.AllowInvalidUTF8(true))
	return icon.Action{Tool: tool, Op: op, Params: data}
}

// Params reads parameters of at most limit bytes. It refuses unknown members,
// since a misspelt one could widen an action: a route deletion without its table, say.
func Params[T any](a icon.Action, limit int) (v T, _ error) {
	if len(a.Params) > limit {
		return v, fmt.Errorf("%s: the parameters are over %d bytes", a.Op, limit)
	}
	if len(a.Params) > 0 {
		if err := json.Unmarshal(a.Params, &v, json.RejectUnknownMembers(true)); err != nil {
			return v, fmt.Errorf("%s: %w", a.Op, err)
		}
	}
	return v, nil
}
