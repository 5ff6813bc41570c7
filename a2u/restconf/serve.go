package restconf

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"github.com/tendril/tendril/acp/pki"
)

const (
	maxConnections = 8192
	maxHeaderBytes = 32 << 10
	// grace is how long a response that is under way may take once Serve is to end.
	grace = 100 * time.Millisecond
)

// Serve answers on l with the node's certificate, over TLS 1.2 or later and
// HTTP/1.1 or HTTP/2. When ctx ends it closes l, and returns once every
// handler has.
func Serve(ctx context.Context, l net.Listener, keyring *pki.Keyring, handler http.Handler, logger *slog.Logger) error {
	var serving sync.RWMutex // held for reading by each handler
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !serving.TryRLock() {
				panic(http.ErrAbortHandler)
			}
			defer serving.RUnlock()
			handler.ServeHTTP(w, r)
		}),
		TLSConfig: &tls.Config{
			MinVersion:     tls.VersionTLS12,
			GetCertificate: keyring.Certificate,
			// The handler checks the certificate, so that it can say what is wrong with it.
			ClientAuth: tls.RequestClientCert,
			ClientCAs:  keyring.Trust().Pool(),
		},
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       time.Minute,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(logger.Handler(), slog.LevelDebug),
	}
	drained := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(drained)
		patience, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
		defer cancel()
		_ = server.Shutdown(patience) // Close deals with whatever is left
	})
	err := server.ServeTLS(netutil.LimitListener(l, maxConnections), "", "")
	if !stop() {
		<-drained
		err = nil
	}
	_ = server.Close() // it can only fail to close the listener again
	serving.Lock()
	return err
}
