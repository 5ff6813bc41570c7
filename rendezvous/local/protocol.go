// Package local lets an agent in another process use a node's GRASP engines
// through a Unix socket. The socket offers GRASP and rendezvous and nothing
// else, so an agent needs no credential and no access to the node's state.
//
// [Server] is the node's side and [Client] the agent's. Agents in other
// languages follow docs/grasp-socket.md.
package local

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/grasp/wire"
	"github.com/tendril/tendril/internal/statedir"
	"github.com/tendril/tendril/rendezvous"
)

// maxMessageSize bounds a request or an event. Items on a channel are neither.
const maxMessageSize = 1 << 20

// The names of a node's networks.
const (
	ACP   = "acp"
	Plain = "plain"
)

// PathFor returns where the node with a state directory has its socket, unless
// it was told otherwise.
func PathFor(stateDir string) string {
	if abs, err := filepath.Abs(stateDir); err == nil {
		stateDir = abs
	}
	if stateDir == "/var/lib/tendril" {
		return "/run/tendril/grasp.sock"
	}
	dir, name := filepath.Split(stateDir)
	if len(name) > longestSocketName {
		name = fmt.Sprintf("%.8x", sha256.Sum256([]byte(name)))
	}
	return dir + name + ".grasp.sock"
}

// longestSocketName bounds the last part of a state directory's path that its
// socket is named for. The parts before it may have any length.
const longestSocketName = 64

// DefaultPath returns $TENDRIL_GRASP_SOCKET, or else the socket of the node
// that the tendril command would use.
func DefaultPath() string {
	return cmp.Or(os.Getenv("TENDRIL_GRASP_SOCKET"), PathFor(cmp.Or(os.Getenv("TENDRIL_STATE_DIR"), statedir.Default())))
}

// A request is what an agent sends.
type request struct {
	Op      string `cbor:"op"`
	Network string `cbor:"network,omitzero"`

	Name             string `cbor:"name,omitzero"`
	LoopCount        uint8  `cbor:"loop-count,omitzero"`
	DryRun           bool   `cbor:"dry-run,omitzero"`
	Rapid            bool   `cbor:"rapid,omitzero"`
	Bulk             bool   `cbor:"bulk,omitzero"`
	MaxSize          uint16 `cbor:"max-size,omitzero"`
	Timeout          millis `cbor:"timeout,omitzero"`
	DiscoveryTimeout millis `cbor:"discovery-timeout,omitzero"`

	Value   grasp.Value `cbor:"value,omitzero"`
	Locator string      `cbor:"locator,omitzero"`
	TTL     millis      `cbor:"ttl,omitzero"`
	Reason  string      `cbor:"reason,omitzero"`
	ID      string      `cbor:"id,omitzero"`

	Negotiate   bool     `cbor:"negotiate,omitzero"`
	Channel     bool     `cbor:"channel,omitzero"`
	NoHandshake bool     `cbor:"no-handshake,omitzero"`
	Locators    []string `cbor:"locators,omitzero"`
	LinkLocal   bool     `cbor:"link-local,omitzero"`
	Overlap     bool     `cbor:"overlap,omitzero"`
}

// An event is what the node sends.
type event struct {
	Event   string `cbor:"event"`
	Network string `cbor:"network,omitzero"`

	Value     grasp.Value `cbor:"value,omitzero"`
	Locator   string      `cbor:"locator,omitzero"`
	TTL       millis      `cbor:"ttl,omitzero"`
	Diverted  bool        `cbor:"diverted,omitzero"`
	Initiator string      `cbor:"initiator,omitzero"`
	Link      grasp.Link  `cbor:"link,omitzero"`

	ID          string `cbor:"id,omitzero"`
	DryRun      bool   `cbor:"dry-run,omitzero"`
	LoopCount   uint8  `cbor:"loop-count,omitzero"`
	Peer        string `cbor:"peer,omitzero"`
	Certificate []byte `cbor:"certificate,omitzero"`

	Time      int64           `cbor:"time,omitzero"` // microseconds since 1970
	Direction grasp.Direction `cbor:"direction,omitzero"`
	Address   string          `cbor:"address,omitzero"`
	Data      []byte          `cbor:"data,omitzero"`

	Code    string `cbor:"code,omitzero"`
	Message string `cbor:"message,omitzero"`
	Reason  string `cbor:"reason,omitzero"`
}

type millis uint32

func millisOf(d time.Duration) millis {
	return millis(min(max(d+time.Millisecond-1, 0)/time.Millisecond, math.MaxUint32))
}

func (m millis) duration() time.Duration { return time.Duration(m) * time.Millisecond }

// ttlOf refuses what millisOf would bring into range, since a ttl of zero is for ever.
func ttlOf(d time.Duration) (millis, error) {
	if err := wire.CheckDuration(d); err != nil {
		return 0, badRequest("ttl: %w", err)
	}
	return millisOf(d), nil
}

// ttlUntil is zero only for a time that never comes.
func ttlUntil(t time.Time) millis {
	if t.IsZero() {
		return 0
	}
	return max(millisOf(time.Until(t)), 1)
}

func (m millis) expiry() time.Time {
	if m == 0 {
		return time.Time{}
	}
	return time.Now().Add(m.duration())
}

func requestFor(op string, o grasp.Objective, at grasp.Locator) request {
	return request{
		Op: op, Name: o.Name, LoopCount: o.LoopCount, DryRun: o.DryRun, Rapid: o.Rapid, Bulk: o.Class == grasp.Bulk,
		MaxSize: uint16(min(o.MaxSize, math.MaxUint16)), Timeout: millisOf(o.Timeout), DiscoveryTimeout: millisOf(o.DiscoveryTimeout),
		Locator: textOf(at),
	}
}

// objective leaves the urgent class to the node: an agent that is being
// stopped must not be able to crowd out the order.
func (r *request) objective() grasp.Objective {
	o := grasp.Objective{
		Name: r.Name, LoopCount: r.LoopCount, DryRun: r.DryRun, Rapid: r.Rapid, MaxSize: int(r.MaxSize),
		Timeout: r.Timeout.duration(), DiscoveryTimeout: r.DiscoveryTimeout.duration(),
	}
	if r.Bulk {
		o.Class = grasp.Bulk
	}
	return o
}

func (r *request) channel() rendezvous.Objective {
	o := r.objective()
	return rendezvous.Objective{Name: o.Name, NoHandshake: r.NoHandshake, Class: o.Class, LoopCount: o.LoopCount, DiscoveryTimeout: o.DiscoveryTimeout}
}

func textOf(l grasp.Locator) string {
	text, _ := l.MarshalText()
	return string(text)
}

func locatorOf(text string) (grasp.Locator, error) {
	if text == "" {
		return grasp.Locator{}, nil
	}
	return wire.ParseLocator(text)
}

// Errors of the socket itself. A Client also returns those of package grasp.
var (
	ErrReserved   = errors.New("reserved for the node's own services")
	ErrBadRequest = errors.New("bad request")
)

type errorCode struct {
	code string
	err  error
}

var errorCodes = [...]errorCode{
	{"not-found", grasp.ErrNotFound},
	{"unreachable", grasp.ErrUnreachable},
	{"refused", grasp.ErrRefused},
	{"timeout", grasp.ErrTimeout},
	{"declined", grasp.ErrDeclined},
	{"invalid", grasp.ErrInvalid},
	{"loop-exhausted", grasp.ErrLoopExhausted},
	{"ended", grasp.ErrEnded},
	{"too-large", grasp.ErrTooLarge},
	{"registered", grasp.ErrRegistered},
	{"overrun", grasp.ErrOverrun},
	{"stopped", grasp.ErrStopped},
	{"reserved", ErrReserved},
	{"bad-request", ErrBadRequest},
}

func badRequest(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrBadRequest, fmt.Errorf(format, args...))
}

func eventFor(err error) event {
	e := event{Event: "error", Code: "failed", Message: err.Error()}
	for _, c := range errorCodes {
		if errors.Is(err, c.err) {
			e.Code = c.code
			break
		}
	}
	if declined, ok := errors.AsType[*grasp.DeclinedError](err); ok {
		e.Reason = declined.Reason
	} else if invalid, ok := errors.AsType[*grasp.InvalidError](err); ok {
		e.Value = invalid.Info.Item()
	}
	return e
}

// A nodeError is an error as the node worded it.
type nodeError struct {
	message string
	cause   error
}

func (e *nodeError) Error() string { return e.message }
func (e *nodeError) Unwrap() error { return e.cause }

// err returns the error that an event reports, if any.
func (e *event) err() error {
	if e.Event != "error" {
		return nil
	}
	failure := &nodeError{message: e.Message}
	for _, c := range errorCodes {
		if c.code == e.Code {
			failure.cause = c.err
		}
	}
	if e.Code == "declined" {
		failure.cause = &grasp.DeclinedError{Reason: e.Reason}
	} else if e.Code == "invalid" && e.Value != nil {
		failure.cause = &grasp.InvalidError{Info: e.Value}
	}
	return failure
}
