package peer

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
	a2alog "github.com/a2aproject/a2a-go/v2/log"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// Config holds the parts of the node that a [Server] speaks for.
type Config struct {
	Keyring *pki.Keyring
	// Service runs the tasks.
	Service a2u.Service
	// Accept opens a delegated one.
	Accept func(context.Context, rpc.Caller, nma.Delegation) (a2u.Task, error)
	// Read reads this node through its gate, and returns its neighbours.
	Read func(context.Context, icon.Task, icon.Action) (jsontext.Value, []nma.Adjacency, error)
	// Clock is the node's logical clock, if it has one.
	Clock  rpc.Clock
	Logger *slog.Logger
}

// A Server serves A2A at [Path] and the agent's card at [CardPath], to clients
// whose TLS certificate is a credential of the domain.
type Server struct {
	cfg     Config
	jsonRPC http.Handler
}

// NewServer returns the A2A server of a node.
func NewServer(cfg Config) *Server {
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	return &Server{cfg, a2asrv.NewJSONRPCHandler(handler{cfg})}
}

type callerKey struct{}

func callerOf(ctx context.Context) rpc.Caller {
	caller, _ := ctx.Value(callerKey{}).(rpc.Caller)
	return caller
}

// ServeHTTP checks the client's certificate on every request, so that a
// revocation reaches connections and streams that are already open.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.TLS == nil || len(r.TLS.PeerCertificates) == 0 {
		http.Error(w, "use HTTPS with a client certificate", http.StatusUnauthorized)
		return
	}
	trust := s.cfg.Keyring.Trust()
	caller, err := rpc.Authenticate(trust, r.TLS.PeerCertificates, "a2a")
	if err != nil {
		http.Error(w, err.Error(), http.StatusUnauthorized)
		return
	}
	if err := caller.RequireRead(); err != nil {
		http.Error(w, err.Error(), http.StatusForbidden)
		return
	}
	ctx, cancel := context.WithCancelCause(a2alog.AttachLogger(context.WithValue(r.Context(), callerKey{}, caller), s.cfg.Logger))
	defer cancel(nil)
	defer trust.Watch(r.TLS.PeerCertificates[0], cancel)()
	r = r.WithContext(ctx)
	r.Body = http.MaxBytesReader(w, r.Body, a2u.MaxInputSize)
	if node, ok := caller.Home(); ok && observe(s.cfg.Clock, node, r.Header) {
		w = stamped{w, s.cfg.Clock}
	}
	switch r.URL.Path {
	case Path:
		s.jsonRPC.ServeHTTP(w, r)
	case CardPath:
		card := func(ctx context.Context) (*a2a.AgentCard, error) { return s.card(ctx, r.Host) }
		a2asrv.NewAgentCardHandler(a2asrv.AgentCardProducerFn(card)).ServeHTTP(w, r)
	default:
		http.NotFound(w, r)
	}
}

func (s *Server) card(ctx context.Context, host string) (*a2a.AgentCard, error) {
	c, err := s.cfg.Service.Capabilities(ctx, callerOf(ctx))
	if err != nil {
		return nil, err
	}
	const scheme = "certificate"
	card := &a2a.AgentCard{
		Name: c.AgentID, Version: c.Version,
		Description:         "Queries, diagnoses and changes the network from the node " + s.cfg.Keyring.Node().Name + ". Every change passes its gate.",
		SupportedInterfaces: []*a2a.AgentInterface{a2a.NewAgentInterface("https://"+host+Path, a2a.TransportProtocolJSONRPC)},
		Capabilities: a2a.AgentCapabilities{
			Streaming: true,
			Extensions: []a2a.AgentExtension{
				{URI: ReadExtension, Description: "Reads of the router, for the agents of other nodes."},
				{URI: DelegateExtension, Description: "Parts of the tasks of other nodes' agents."},
			},
		},
		DefaultInputModes:    []string{"text/plain", mediaJSON},
		DefaultOutputModes:   []string{"text/plain", mediaJSON},
		SecuritySchemes:      a2a.NamedSecuritySchemes{scheme: a2a.MutualTLSSecurityScheme{Description: "A credential of the domain."}},
		SecurityRequirements: a2a.SecurityRequirementsOptions{{scheme: {}}},
	}
	for _, skill := range c.Skills {
		card.Skills = append(card.Skills, a2a.AgentSkill{ID: skill.ID, Name: skill.Name, Description: skill.Description, Tags: skill.Tags})
	}
	return card, nil
}

// Serve answers on the channels of a rendezvous listener until ctx ends.
func (s *Server) Serve(ctx context.Context, l net.Listener) error {
	server := &http.Server{
		Handler: s, BaseContext: func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * idleTimeout,
		ErrorLog: slog.NewLogLogger(s.cfg.Logger.Handler(), slog.LevelDebug),
		TLSConfig: &tls.Config{
			MinVersion: tls.VersionTLS13, GetCertificate: s.cfg.Keyring.Certificate,
			ClientAuth: tls.RequireAnyClientCert, SessionTicketsDisabled: true, // ServeHTTP verifies it
		},
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { server.Close() })()
	err := server.ServeTLS(l, "", "")
	if errors.Is(err, http.ErrServerClosed) || errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}
