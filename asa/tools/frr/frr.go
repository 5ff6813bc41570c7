// Package frr is the gate's tool for the routing daemons of FRRouting: BGP,
// OSPFv2, OSPFv3 and static routes, in the default VRF.
//
// It talks to each daemon on the Unix socket that vtysh uses, and runs no
// program. A configuration is a list of [Statement]. The tool reads them all,
// with their secrets taken out, but changes only those of the forms that it
// knows, so no caller's text becomes a command. It changes the running
// configuration, and never writes frr.conf: that would save the unsaved work of others too.
package frr

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/tools/internal/action"
	"github.com/tendril/tendril/internal/store"
	"github.com/tendril/tendril/internal/wait"
)

// Name is the tool's name in an action.
const Name = "frr"

const (
	opState  = "state"
	opSet    = "set"
	opDelete = "delete"
	opHurry  = "hurry"
	opUp     = "session"
)

// ReadState is the action that reads a [State].
func ReadState() icon.Action { return icon.Action{Tool: Name, Op: opState} }

// Set is the action that puts a statement in the place of any other with its key.
func Set(s Statement) icon.Action { return action.New(Name, opSet, s) }

// Delete is the action that removes a statement.
func Delete(s Statement) icon.Action { return action.New(Name, opDelete, s) }

// Action returns the action that makes the change.
func (c Change) Action() icon.Action {
	if c.After.Line == "" {
		return Delete(c.Before)
	}
	return Set(c.After)
}

// CheckUp is the check that passes once a session is up. It names the session
// by Protocol and by Peer, Link or both.
func CheckUp(s Session) icon.Action {
	return action.New(Name, opUp, Session{Protocol: s.Protocol, Peer: s.Peer, Link: s.Link})
}

// Hurry is a check that always passes, to go before [CheckUp]. A BGP session
// that is down waits up to two minutes between attempts, and is made to try
// now. OSPF cannot be hurried, and is given time.
func Hurry(s Session) icon.Action {
	a := CheckUp(s)
	a.Op = opHurry
	return a
}

// State is what the daemons of one router say. It is empty if there are none.
type State struct {
	Config   Config    `json:"config,omitempty"`
	Sessions []Session `json:"session,omitempty"`
	// Drift leads from the baseline to Config.
	Drift []Change `json:"drift,omitempty"`
	// Stopped are the daemons that the baseline needs and that do not run.
	Stopped []Daemon `json:"stopped,omitempty"`
	// Truncated is set if there are more than maxListed prefixes, and some
	// were left out. Ask again with [ReadStateToward].
	Truncated bool `json:"truncated,omitzero"`
}

// Baseline returns the configuration that the daemons are meant to have.
func (s State) Baseline() Config {
	added := map[Statement]bool{}
	var removed Config
	for _, c := range s.Drift {
		if added[c.After] = true; c.Before.Line != "" {
			removed = append(removed, c.Before)
		}
	}
	return append(slices.DeleteFunc(slices.Clone(s.Config), func(s Statement) bool { return added[s] }), removed...)
}

// Tool is the icon.Tool for one router's FRR. It is safe for concurrent use.
type Tool struct {
	dir string
	db  *store.DB

	mu   sync.Mutex           // for the baseline and seen
	seen map[Change]time.Time // when each difference from it was first noticed
}

// Open returns the tool for the daemons whose sockets are in dir, now or later.
// The first routing configuration that it reads is stored in db as the baseline.
func Open(ctx context.Context, dir string, db *store.DB) (*Tool, error) {
	if err := db.Migrate(Name, schema); err != nil {
		return nil, err
	}
	t := &Tool{dir: dir, db: db}
	_, _ = t.state(ctx) // a daemon that fails must not keep the node from starting
	return t, nil
}

// Name returns [Name].
func (t *Tool) Name() string { return Name }

// running returns the daemons' statements, secrets and all, and who runs.
func (t *Tool) running(ctx context.Context) (c Config, up []Daemon, err error) {
	listed := map[Statement]bool{} // lists and maps are in every daemon
	for _, d := range daemons {
		text, err := t.talk(ctx, d, "show running-config")
		if errors.Is(err, errAbsent) {
			continue
		} else if err != nil {
			return nil, nil, err
		}
		up = append(up, d)
		for _, s := range parse(string(text)) {
			if !listed[s] {
				c, listed[s] = append(c, s), true
			}
		}
	}
	return c, up, nil
}

func (t *Tool) state(ctx context.Context) (s State, err error) {
	c, up, err := t.running(ctx)
	if err != nil {
		return s, err
	}
	s.Config = c.hidden()
	if s.Drift, s.Stopped, err = t.drift(ctx, s.Config, up); err != nil {
		return s, err
	}
	for _, p := range []Protocol{BGP, OSPF, OSPF6} {
		if _, ok := c.Find("", p.Router()); ok {
			sessions, err := t.sessions(ctx, p)
			if err != nil {
				return s, err
			}
			s.Sessions = append(s.Sessions, sessions...)
		}
	}
	return s, nil
}

// maxListed is the most network statements and static routes, and the most drift, in one [State].
const maxListed = 2000

type stateParams struct {
	Toward []netip.Addr `json:"toward,omitempty"`
}

// ReadStateToward is [ReadState] with only those prefixes that hold one of the addresses.
func ReadStateToward(addrs ...netip.Addr) icon.Action {
	return action.New(Name, opState, stateParams{addrs})
}

// Read answers [ReadState].
func (t *Tool) Read(ctx context.Context, a icon.Action) (jsontext.Value, error) {
	if a.Op != opState {
		return nil, fmt.Errorf("the tool %s has no read called %.40q; it has %s", Name, a.Op, opState)
	}
	p, err := action.Params[stateParams](a, maxParams)
	if err != nil {
		return nil, err
	}
	s, err := t.state(ctx)
	if err != nil {
		return nil, err
	}
	aside := func(s Statement) bool {
		prefix := s.Prefix()
		return prefix.IsValid() && s.Under != OSPF.Router() && len(p.Toward) > 0 && !slices.ContainsFunc(p.Toward, prefix.Contains)
	}
	prefixes := 0
	s.Config = slices.DeleteFunc(s.Config, func(s Statement) bool {
		if !s.Prefix().IsValid() || aside(s) {
			return aside(s)
		}
		prefixes++
		return prefixes > maxListed
	})
	s.Drift = slices.DeleteFunc(s.Drift, func(c Change) bool { return aside(c.Statement()) })
	s.Truncated, s.Drift = max(prefixes, len(s.Drift)) > maxListed, s.Drift[:min(len(s.Drift), maxListed)]
	return json.Marshal(s)
}

const maxParams = 16 << 10

const (
	// checkPatience stays within the time that the gate gives a check.
	checkPatience = 25 * time.Second
	checkInterval = 100 * time.Millisecond
)

// Check runs [Hurry] or [CheckUp].
func (t *Tool) Check(ctx context.Context, a icon.Action) error {
	if a.Op != opUp && a.Op != opHurry {
		return fmt.Errorf("the tool %s has no check called %.40q; it has %s and %s", Name, a.Op, opUp, opHurry)
	}
	want, err := action.Params[Session](a, maxParams)
	if err != nil {
		return err
	}
	if !slices.Contains([]Protocol{BGP, OSPF, OSPF6}, want.Protocol) || want.Peer+want.Link == "" {
		return errors.New("name a session by its protocol (bgp, ospf or ospf6) and its peer or link")
	}
	deadline := time.Now().Add(checkPatience)
	if limit, ok := ctx.Deadline(); ok && limit.Add(-time.Second).Before(deadline) {
		deadline = limit.Add(-time.Second)
	}
	for {
		sessions, err := t.sessions(ctx, want.Protocol)
		sessions = slices.DeleteFunc(sessions, func(s Session) bool {
			return cmp.Or(want.Peer, s.Peer) != s.Peer || cmp.Or(want.Link, s.Link) != s.Link
		})
		switch late := time.Now().After(deadline); {
		case err != nil || slices.ContainsFunc(sessions, func(s Session) bool { return s.Up }):
			return err
		case a.Op == opHurry && want.Protocol == BGP && len(sessions) > 0:
			_, err := t.talk(ctx, Bgpd, "clear bgp "+sessions[0].Peer) // the name is bgpd's own
			return err
		case a.Op == opHurry && (late || want.Protocol == BGP):
			return nil
		case late && len(sessions) > 0:
			return fmt.Errorf("the session is not up: %s", sessions[0])
		case late:
			return fmt.Errorf("there is no %s neighbour %.80q", want.Protocol.Title(), cmp.Or(want.Peer, want.Link))
		}
		if err := wait.For(ctx, checkInterval); err != nil {
			return err
		}
	}
}
