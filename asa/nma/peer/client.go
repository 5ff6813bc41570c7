package peer

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/rendezvous/rpc"
)

const (
	// readTimeout is how long a node has to answer a read, probes included.
	readTimeout = 6 * time.Second
	// maxReply is the largest answer that is taken from another node.
	maxReply = rpc.MaxMessage
)

// A client reaches the agents of other nodes. The host in its URLs is a node's name.
type client struct {
	peers     *rpc.Peers
	transport *http.Transport
}

func newClient(peers *rpc.Peers) *client {
	c := &client{peers: peers}
	// HTTP/1.1, since the ACP's QUIC already multiplexes the channels.
	c.transport = &http.Transport{DialTLSContext: c.dial, IdleConnTimeout: idleTimeout, MaxIdleConnsPerHost: 4}
	return c
}

// RoundTrip carries the node's clock, and limits the size of each reply.
func (c *client) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	stamp(c.peers.Clock(), r.Header)
	response, err := c.transport.RoundTrip(r)
	if err == nil {
		observe(c.peers.Clock(), r.URL.Hostname(), response.Header)
		response.Body = http.MaxBytesReader(nil, response.Body, maxReply)
	}
	return response, err
}

func (c *client) dial(ctx context.Context, _, address string) (net.Conn, error) {
	node, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout) // the transport lets a dial outlive its request
	defer cancel()
	channel, err := c.peers.Dial(ctx, node, Objective())
	if err != nil {
		return nil, err
	}
	conn := tls.Client(channel.Conn(), &tls.Config{
		MinVersion: tls.VersionTLS13,
		// The ACP's own encryption is beneath, so the cheapest exchange will do.
		CurvePreferences: []tls.CurveID{tls.X25519},
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return new(c.peers.Keyring().Agent().TLS()), nil
		},
		InsecureSkipVerify: true, //nolint:gosec // VerifyConnection does the whole check
		VerifyConnection: func(state tls.ConnectionState) error {
			id, err := c.peers.Keyring().Trust().VerifyMember(state.PeerCertificates)
			if err == nil && id.Name != node {
				err = fmt.Errorf("%s answered in the place of %s", id.Name, node)
			}
			return err
		},
	})
	if err := conn.HandshakeContext(ctx); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func (c *client) agent(ctx context.Context, node string) (*a2aclient.Client, error) {
	return a2aclient.NewFromEndpoints(ctx,
		[]*a2a.AgentInterface{a2a.NewAgentInterface("https://"+node+Path, a2a.TransportProtocolJSONRPC)},
		a2aclient.WithDefaultsDisabled(), a2aclient.WithJSONRPCTransport(&http.Client{Transport: c}))
}

// read asks a node's agent to read its router for a task. It also returns that
// node's neighbours.
func (c *client) read(ctx context.Context, task icon.Task, node string, a icon.Action) (jsontext.Value, []nma.Adjacency, error) {
	if err := pki.CheckName(node); err != nil {
		return nil, nil, err
	}
	message, err := jsonMessage(a2a.MessageRoleUser, question{task, a})
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	agent, err := c.agent(ctx, node)
	if err != nil {
		return nil, nil, err
	}
	request := &a2a.SendMessageRequest{Message: message}
	result, err := agent.SendMessage(ctx, request)
	if err != nil && ctx.Err() == nil {
		// The connection may date from before a restart or a renewal, and a read is safe to repeat.
		c.transport.CloseIdleConnections()
		result, err = agent.SendMessage(ctx, request)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		c.transport.CloseIdleConnections()
		return nil, nil, fmt.Errorf("no answer within %s", readTimeout)
	} else if err != nil {
		return nil, nil, err
	}
	var r reading
	reply, _ := result.(*a2a.Message)
	if err := readJSON(reply, &r); err != nil {
		return nil, nil, fmt.Errorf("the answer of %s: %w", node, err)
	}
	if r.Refusal != "" {
		return nil, nil, errors.New(r.Refusal)
	}
	return r.Output, r.Adjacent, nil
}

// jsonMessage wraps a value as JSON text. A data part would be decoded into
// maps and floats on the way.
func jsonMessage(role a2a.MessageRole, v any) (*a2a.Message, error) {
	text, err := json.Marshal(v)
	return jsonText(role, ReadExtension, text), err
}

func jsonText(role a2a.MessageRole, extension string, text []byte) *a2a.Message {
	part := a2a.NewTextPart(string(text))
	part.MediaType = mediaJSON
	message := a2a.NewMessage(role, part)
	message.Extensions = []string{extension}
	return message
}

func readJSON(m *a2a.Message, v any) error {
	if m == nil || len(m.Parts) != 1 || m.Parts[0] == nil {
		return io.ErrUnexpectedEOF
	}
	return json.Unmarshal([]byte(m.Parts[0].Text()), v)
}
