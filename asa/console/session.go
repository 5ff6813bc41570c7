package console

import (
	"crypto/rand"
	"crypto/subtle"
	"slices"
	"sync"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// A person's oldest session makes room for a new one.
const (
	maxSessions     = 256
	maxSessionsEach = 16
)

// A session begins as a token, which a browser trades for a cookie and a key.
// It takes both to use it. Scripts cannot read the cookie, and other ports of
// the same host, to which browsers send cookies too, never get the key.
type session struct {
	person     pki.Identity
	delegation rpc.Delegation
	expires    time.Time

	invited            time.Time
	token, cookie, key string
}

func (s *session) over() bool {
	return time.Now().After(s.expires) || s.token != "" && time.Since(s.invited) > LinkLifetime
}

type sessions struct {
	mu  sync.Mutex
	all []*session // oldest first
}

func (ss *sessions) invite(s *session) (token string, err error) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	ss.all = slices.DeleteFunc(ss.all, (*session).over)
	own := slices.DeleteFunc(slices.Clone(ss.all), func(other *session) bool { return other.person.Name != s.person.Name })
	if len(own) == maxSessionsEach {
		ss.drop(own[0])
	} else if len(ss.all) == maxSessions {
		return "", rpc.Errorf(rpc.Conflict, "this node's console has %d sessions: use another node's", maxSessions).WithCode(rpc.CodeBusy)
	}
	s.invited, s.token = time.Now(), rand.Text()
	ss.all = append(ss.all, s)
	return s.token, nil
}

func (ss *sessions) login(token string) (*session, error) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	for _, s := range ss.all {
		if same(s.token, token) && !s.over() {
			s.token, s.cookie, s.key = "", rand.Text(), rand.Text()
			return s, nil
		}
	}
	return nil, rpc.Errorf(rpc.Unauthorized, "This link has been used, or has expired.")
}

func (ss *sessions) find(cookie, key string) (*session, error) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	for _, s := range ss.all {
		if same(s.cookie, cookie) && same(s.key, key) && !s.over() {
			return s, nil
		}
	}
	return nil, rpc.Errorf(rpc.Unauthorized, "You are not signed in, or your session has ended.")
}

func (ss *sessions) logout(s *session) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	ss.drop(s)
}

func (ss *sessions) drop(s *session) {
	ss.all = slices.DeleteFunc(ss.all, func(other *session) bool { return other == s })
}

func same(secret, given string) bool {
	return secret != "" && subtle.ConstantTimeCompare([]byte(secret), []byte(given)) == 1
}
