package netconf

import (
	"net"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/must"
)

func TestASilentClientIsHungUpOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &Server{HostKey: must.Get(ssh.NewSignerFromSigner(must.Get(pki.NewKey())))}
		_, conn := net.Pipe()
		start := time.Now()
		if err := server.serveConn(t.Context(), conn); err == nil || time.Since(start) != 30*time.Second {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}
