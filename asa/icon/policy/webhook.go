package policy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/eventlog"
)

const (
	confirmationOpened eventlog.Kind = "confirmation.opened"

	webhookTimeout  = 10 * time.Second
	webhookAttempts = 5
)

// A Notice is the body of a webhook's POST. It asks for an approval, and cannot give one.
type Notice struct {
	// Text is the rest in a sentence, which is all that chat services read.
	Text         string    `json:"text"`
	Approver     string    `json:"approver"`
	Node         string    `json:"node"`
	Task         string    `json:"task-id"`
	Confirmation string    `json:"confirmation-id"`
	Summary      string    `json:"summary"`
	Risk         icon.Risk `json:"risk"`
	Rule         string    `json:"rule"`
	Expires      time.Time `json:"expires-at"`
}

// callWebhooks tells each approver of a chain when their turn comes (ICON
// CTL-8). It begins a day back, for what a restart interrupted.
func (s *Service) callWebhooks(ctx context.Context) {
	for now := s.current.Load(); len(now.doc.Chains) == 0; now = s.current.Load() {
		select {
		case <-now.replaced:
		case <-ctx.Done():
			return
		}
	}
	var calls errgroup.Group
	defer calls.Wait() //nolint:errcheck // they log their own errors
	calls.SetLimit(maxChores)
	for e, err := range s.config.Log.Follow(ctx, eventlog.Filter{Kind: confirmationOpened, Since: time.Now().Add(-maxWait)}) {
		if err != nil && ctx.Err() == nil {
			s.config.Logger.Error("webhooks are no longer called", "error", err)
		} else if err == nil && e.Object != "" {
			calls.Go(func() error {
				s.notify(ctx, e)
				return nil
			})
		}
	}
}

func (s *Service) notify(ctx context.Context, opened eventlog.Event) {
	var (
		c      a2u.Confirmation
		review icon.Review
	)
	if json.Unmarshal(opened.Body, &c) != nil || json.Unmarshal(c.Context, &review) != nil {
		return
	}
	webhook := s.current.Load().doc.webhook(review.Verdict.Need.Chain, opened.Object)
	notice := Notice{
		// The agent's summary stays out of Text, where a chat service would take it for markup.
		Text: fmt.Sprintf("%s: a plan of %s risk waits for your approval. See it with: tendril task show %s --node %s",
			opened.Object, review.Verdict.Risk, c.TaskID, s.self),
		Approver: opened.Object, Node: s.self, Task: c.TaskID, Confirmation: c.ID, Summary: c.Summary,
		Risk: review.Verdict.Risk, Rule: review.Verdict.Rule, Expires: c.ExpiresAt,
	}
	if webhook == "" || s.settled(ctx, opened, c.ID) {
		return
	}
	err := post(ctx, webhook, notice)
	for attempt := 1; err != nil && attempt < webhookAttempts; attempt++ {
		select {
		case <-time.After(time.Second << (attempt - 1)):
		case <-ctx.Done():
			return
		}
		if s.settled(ctx, opened, c.ID) {
			break
		}
		err = post(ctx, webhook, notice)
	}
	outcome := "delivered to " + opened.Object
	if err != nil {
		outcome = fmt.Sprintf("not delivered to %s: %v", opened.Object, err)
		s.config.Logger.Warn("a webhook failed", "approver", opened.Object, "task", c.TaskID, "error", err)
	}
	if err := s.config.Log.Record(ctx, eventlog.Event{Kind: KindNotified, Task: c.TaskID, Actor: s.self, Object: c.ID}, outcome); err != nil && ctx.Err() == nil {
		s.config.Logger.Error("cannot log a webhook's call", "task", c.TaskID, "error", err)
	}
}

// settled reports whether a confirmation has closed, or its approver been called.
func (s *Service) settled(ctx context.Context, opened eventlog.Event, id string) bool {
	for e, err := range s.config.Log.Read(ctx, eventlog.Filter{Task: opened.Task, After: opened.Seq}) {
		if err == nil && (strings.HasPrefix(string(e.Kind), "confirmation.") || e.Kind == KindNotified && e.Object == id) {
			return true
		}
	}
	return false
}

// webhook finds an approver's URL. A verdict carries its chain without them, since they may hold secrets.
func (d *document) webhook(chain []icon.Stage, approver string) string {
	for _, name := range keys(d.Chains) {
		if slices.Equal(d.demand(&need{Chain: name}).Need.Chain, chain) {
			for _, s := range d.Chains[name] {
				if s.Approver == approver && s.Webhook != "" {
					return s.Webhook
				}
			}
		}
	}
	return ""
}

// post follows no redirect, and its errors leave out the URL.
func post(ctx context.Context, webhook string, n Notice) error {
	body, err := json.Marshal(n)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, webhook, bytes.NewReader(body))
	if err != nil {
		return errors.New("its URL is malformed")
	}
	request.Header.Set("Content-Type", "application/json")
	request.Close = true
	client := http.Client{
		Timeout:       webhookTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(request)
	if err != nil {
		if failure, ok := errors.AsType[*url.Error](err); ok {
			return failure.Err
		}
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("it answered with status %d", response.StatusCode)
	}
	return nil
}
