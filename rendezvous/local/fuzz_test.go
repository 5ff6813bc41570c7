package local_test

import (
	"context"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tendril/tendril/grasp/grasptest"
	"github.com/tendril/tendril/internal/cborjson"
	"github.com/tendril/tendril/rendezvous/local"
)

// FuzzSocket holds that whatever an agent sends, the node lives, and that nothing
// of the connection outlives it.
func FuzzSocket(f *testing.F) {
	for _, request := range []string{
		`{"op": "sync", "name": "a", "locator": "[fd00::2]:7017/tcp", "timeout": 5}`,
		`{"op": "flood", "name": "a", "value": [1], "ttl": 5, "loop-count": 2}`,
		`{"op": "serve", "name": "a", "value": 1, "rapid": true}`,
		`{"op": "negotiate", "name": "a", "value": 1, "max-size": 4096}`,
		`{"op": "connect", "name": "a", "discovery-timeout": 1}`,
		`{"op": "watch", "name": "a"}`,
	} {
		item, err := cborjson.FromJSON([]byte(request))
		if err != nil {
			f.Fatal(err)
		}
		f.Add(item)
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		synctest.Test(t, func(t *testing.T) {
			ctx, stop := context.WithTimeout(t.Context(), time.Minute)
			defer stop()
			near, far := net.Pipe()
			go local.NewServer(grasptest.Chain(ctx, 2)[0], nil).ServeConn(ctx, far)
			go near.Write(input) //nolint:errcheck // the node may hang up first
			_, _ = io.Copy(io.Discard, near)
		})
	})
}
