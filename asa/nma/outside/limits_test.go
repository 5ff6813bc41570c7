package outside

import (
	"context"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/asa/nma/toolbox"
	"github.com/tendril/tendril/internal/must"
)

func TestOnlySoManyCallsOfAConnectionRunAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var begun atomic.Int64
		release := make(chan struct{})
		hold := func(ctx context.Context, _ string, _ jsontext.Value) (jsontext.Value, error) {
			begun.Add(1)
			<-release
			return jsontext.Value("{}"), ctx.Err()
		}
		program, node := net.Pipe()
		defer program.Close()
		tools := []toolbox.Tool{{Name: "hold", Schema: jsontext.Value(`{"type":"object"}`)}}
		go func() { _ = serveMCP(t.Context(), node, node, "", tools, hold) }()
		go func() { _, _ = io.Copy(io.Discard, program) }()

		const message = `{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}` + "\n"
		must.Get(fmt.Fprintf(program, message, 0, "initialize", `{"protocolVersion":"2025-06-18"}`))
		for id := range 100 {
			must.Get(fmt.Fprintf(program, message, id+1, "tools/call", `{"name":"hold"}`))
		}
		if synctest.Wait(); begun.Load() != 16 {
			t.Errorf("%d calls run at once", begun.Load())
		}
		close(release)
		if synctest.Wait(); begun.Load() != 100 {
			t.Errorf("%d calls ran in the end", begun.Load())
		}
	})
}
