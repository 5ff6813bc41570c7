package netconf

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/internal/wait"
)

// lockPatience is how long another session's lock is waited for.
const lockPatience = 5 * time.Second

// locked runs f on the session that holds the device's locks. If f fails the
// session ends, so the device is left as it was last confirmed.
func (d *device) locked(ctx context.Context, f func(*session) error) (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.held == nil {
		if d.held, err = d.dial(ctx); err != nil {
			return d.blame(err)
		}
		err = d.held.lock(ctx)
	}
	if err == nil {
		err = f(d.held)
	}
	if err != nil {
		d.release()
	}
	return d.blame(err)
}

func (d *device) release() {
	if d.expiry != nil {
		d.expiry.Stop()
	}
	if d.held != nil {
		d.held.close()
	}
	d.held, d.expiry = nil, nil
}

// lock takes both datastores. A device refuses while someone has edits in the
// candidate or a commit to confirm (RFC 6241 §7.5), so nobody's work is lost.
func (s *session) lock(ctx context.Context) error {
	for _, name := range []string{"candidate", "confirmed-commit"} {
		if !s.has(name) {
			return fmt.Errorf("it lacks the :%s capability, without which no change is safe", name)
		}
	}
	deadline := time.Now().Add(lockPatience)
	for _, datastore := range []string{running, candidate} {
		for {
			err := s.do(ctx, "lock", "<target><"+datastore+"/></target>")
			if err == nil {
				break
			}
			if _, refused := errors.AsType[refusal](err); !refused || time.Now().After(deadline) {
				return fmt.Errorf("cannot lock %s, which someone else may be editing: %w", datastore, err)
			}
			if err := wait.For(ctx, 200*time.Millisecond); err != nil {
				return err
			}
		}
	}
	if err := s.do(ctx, "discard-changes", ""); err != nil || s.has("writable-running") { // a rollback may have left edits
		return err
	}
	// Here every write goes through the candidate, so its lock is enough. And
	// netconfd 2.13 fails to roll back while running is locked.
	return s.do(ctx, "unlock", "<target><running/></target>")
}

// try makes a change with a confirmed commit, which the device takes back
// unless confirm follows (RFC 6241 §8.4).
func (d *device) try(ctx context.Context, s *session, c icon.Change) error {
	d.expire(s)
	if changed, err := s.stage(ctx, c); err != nil || !changed {
		return err
	}
	if err := s.validate(ctx, c); err != nil {
		return err
	}
	seconds := (d.ConfirmTimeout + time.Second - 1) / time.Second
	if err := s.do(ctx, "commit", fmt.Sprintf("<confirmed/><confirm-timeout>%d</confirm-timeout>", seconds)); err != nil {
		return err
	}
	return s.inEffect(ctx, c, "though the device acknowledged the commit")
}

func (s *session) validate(ctx context.Context, c icon.Change) error {
	if !s.has("validate") {
		return nil // the commit validates too
	}
	if err := s.do(ctx, "validate", "<source><candidate/></source>"); err != nil || s.modules["yuma123-system"] == "" {
		return err
	}
	// Validation makes netconfd 2.13 forget what was edited, so that it would
	// neither commit nor discard it. There the change is staged afresh.
	if err := s.do(ctx, "copy-config", "<target><candidate/></target><source><running/></source>"); err != nil {
		return err
	}
	_, err := s.stage(ctx, c)
	return err
}

func (s *session) inEffect(ctx context.Context, c icon.Change, orElse string) error {
	standing, err := s.standing(ctx, c)
	if err == nil && standing != icon.AsAfter {
		err = errors.New("the change is not in running, " + orElse)
	}
	return err
}

// expire hangs up just before the device's timer runs out. That frees the locks, and no
// late confirmation can be taken for a commit of its own.
func (d *device) expire(s *session) {
	if d.expiry != nil {
		d.expiry.Stop()
	}
	d.expiry = time.AfterFunc(d.ConfirmTimeout, func() {
		s.close()
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.held == s {
			d.release()
		}
	})
}

// confirm succeeds only on the device's reply and then a read of running. On a
// session newer than the change, the locks show that no rollback is still to come.
func (d *device) confirm(ctx context.Context, s *session, c icon.Change) error {
	if err := s.inEffect(ctx, c, "so the device rolled it back before it was confirmed"); err != nil {
		return err
	}
	if err := s.do(ctx, "commit", ""); err != nil {
		return fmt.Errorf("the confirmation was not acknowledged, so its result is unknown: %w", err)
	}
	if err := s.inEffect(ctx, c, "though the device acknowledged the confirmation"); err != nil {
		return err
	}
	_ = s.do(ctx, "close-session", "") // so that the locks are free on return; hanging up frees them too
	d.release()
	return nil
}
