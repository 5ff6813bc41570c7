package outside

import (
	"context"
	stdjson "encoding/json"
	"io"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/tendril/tendril/asa/nma/toolbox"
	"github.com/tendril/tendril/internal/version"
)

// maxCallsAtOnce is how many calls of one connection run together.
const maxCallsAtOnce = 16

type caller func(ctx context.Context, tool string, arguments jsontext.Value) (jsontext.Value, error)

// serveMCP offers tools on one stream, a JSON-RPC message a line, until either
// it or ctx ends. It closes the stream.
func serveMCP(ctx context.Context, from io.ReadCloser, to io.WriteCloser, instructions string, tools []toolbox.Tool, call caller) error {
	running := make(chan struct{}, maxCallsAtOnce)
	handle := func(request context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		running <- struct{}{}
		defer func() { <-running }()
		request, cancel := context.WithCancel(request)
		defer cancel()
		defer context.AfterFunc(ctx, cancel)()
		output, err := call(request, r.Params.Name, jsontext.Value(r.Params.Arguments))
		result := &mcp.CallToolResult{}
		if err != nil {
			result.SetError(err)
		} else {
			result.Content, result.StructuredContent = []mcp.Content{&mcp.TextContent{Text: string(output)}}, stdjson.RawMessage(output)
		}
		return result, nil
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "tendril", Version: version.String()}, &mcp.ServerOptions{Instructions: instructions})
	offered := map[string]bool{}
	for _, t := range tools {
		offered[t.Name] = true
		server.AddTool(&mcp.Tool{
			Name: t.Name, Description: t.Description, InputSchema: stdjson.RawMessage(t.Schema),
			Annotations: &mcp.ToolAnnotations{ReadOnlyHint: t.Kind == toolbox.Reads},
		}, handle)
	}
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, r mcp.Request) (mcp.Result, error) {
			// The SDK would turn away a call of an unknown tool, and leave no record of it.
			if call, ok := r.(*mcp.CallToolRequest); ok && call.Params != nil && !offered[call.Params.Name] {
				_, _ = handle(ctx, call)
			}
			return next(ctx, method, r)
		}
	})
	// A peer that has stopped reading must not hold up the end.
	hangUp := sync.OnceFunc(func() { _, _ = from.Close(), to.Close() })
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()
	return server.Run(ctx, &mcp.IOTransport{Reader: from, Writer: to, MaxLineLength: 2 * toolbox.MaxArguments})
}
