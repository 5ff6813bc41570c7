package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/bits"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	tracepb "go.opentelemetry.io/proto/slim/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/tendril/tendril/acp"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/internal/store"
	"github.com/tendril/tendril/internal/wait"
)

const (
	maxBatchSpans = 512
	maxBatchBytes = 1 << 20
	linger        = 200 * time.Millisecond // for a batch to gather

	// Once easyBacklog events wait, the sampling rate halves with each doubling of the backlog.
	easyBacklog = 4096
	maxHalvings = 6
	// tolerableLag is how far behind the collector may be before health says so.
	tolerableLag = 10 * time.Second

	firstRetry    = 250 * time.Millisecond
	lastRetry     = 10 * time.Second
	maxRetryAfter = 5 * time.Minute
)

// ExportConfig is what an [Exporter] is made from. Only Logger may be nil.
type ExportConfig struct {
	OTLP
	Domain, Node string
	DB           *store.DB
	Log          *eventlog.Log
	Logger       *slog.Logger
}

// An Exporter sends each event of a node to a collector as one span (ICON OBS-9).
// It is safe for concurrent use.
type Exporter struct {
	config    ExportConfig
	collector *collector

	mu     sync.Mutex
	done   uint64    // the last event that is exported or dropped
	oldest time.Time // of those after it, if known
	status ExportStatus
}

// ExportStatus accounts for every event since the exporter started: it is
// exported, dropped for one of three reasons, or in the backlog.
type ExportStatus struct {
	Exported uint64 `json:"exported,string"`
	// Sampled events were left out to catch up. Expired ones met retention
	// before their turn. Rejected ones are those that the collector would not take.
	Sampled  uint64 `json:"sampled,string"`
	Expired  uint64 `json:"expired,string"`
	Rejected uint64 `json:"rejected,string"`
	Backlog  uint64 `json:"backlog,string"`
	// Lag is the age of the oldest event in the backlog.
	Lag time.Duration `json:"lag-seconds,format:sec"`
	// Rate is the share of thoughts and reads that is kept now.
	Rate float64 `json:"sampling-rate"`
	// Failures counts requests that failed. Problem is why the last one did, if
	// it did, and DownSince is when the first in that row did.
	Failures  uint64    `json:"failures,string"`
	Problem   string    `json:"problem,omitzero"`
	DownSince time.Time `json:"down-since,omitzero"`
}

// NewExporter returns an exporter that goes on where the node's last one ended.
// The first starts with the next event. It does not contact the collector.
func NewExporter(ctx context.Context, c ExportConfig) (_ *Exporter, err error) {
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	x := &Exporter{config: c}
	if x.collector, err = newCollector(c.OTLP, c.Domain, c.Node); err != nil {
		return nil, err
	}
	if err := c.DB.Migrate("telemetry", `CREATE TABLE telemetry (id INTEGER PRIMARY KEY CHECK (id = 1), exported INTEGER NOT NULL)`, sparedSchema); err != nil {
		return nil, err
	}
	err = c.DB.Write(ctx, func(tx *store.Tx) error {
		_, err := tx.Exec(`INSERT OR IGNORE INTO telemetry VALUES (1, ?)`, c.Log.Last())
		return errors.Join(err, tx.QueryRow(`SELECT exported FROM telemetry`).Scan(&x.done))
	})
	return x, err
}

// Status returns the state of the export at this moment.
func (x *Exporter) Status() ExportStatus {
	x.mu.Lock()
	defer x.mu.Unlock()
	s := x.status
	s.Backlog = x.config.Log.Last() - x.done
	s.Rate = 1 / float64(oneIn(s.Backlog))
	if !x.oldest.IsZero() {
		s.Lag = max(time.Since(x.oldest), 0)
	}
	return s
}

func oneIn(backlog uint64) int { return 1 << min(bits.Len64(backlog/easyBacklog), maxHalvings) }

// Check sums the status up for a person.
func (s ExportStatus) Check() acp.Check {
	c := acp.Check{Subject: "collector", Verdict: acp.Warn}
	backlog := fmt.Sprintf("%d events wait, the oldest for %s", s.Backlog, s.Lag.Round(time.Second))
	switch {
	case s.Problem != "":
		c.Detail = fmt.Sprintf("lost for %s (%s); %s", time.Since(s.DownSince).Round(time.Second), s.Problem, backlog)
		c.Advice = "check the collector and telemetry.otlp.endpoint; the events wait in the log"
	case s.Lag > tolerableLag || s.Rate < 1:
		c.Detail = fmt.Sprintf("behind: %s, and %.3g%% of thoughts and reads are kept", backlog, 100*s.Rate)
		c.Advice = "give the collector more room, or look for an agent that floods the log"
	default:
		c.Verdict = acp.Pass
		c.Detail = fmt.Sprintf("%d spans exported and %d dropped", s.Exported, s.Sampled+s.Expired+s.Rejected)
	}
	return c
}

// Run exports until ctx ends.
func (x *Exporter) Run(ctx context.Context) error {
	defer x.collector.client.CloseIdleConnections()
	for ctx.Err() == nil {
		if grown := x.config.Log.Grown(); x.Status().Backlog == 0 {
			select {
			case <-grown:
			case <-ctx.Done():
			}
		}
		if x.Status().Backlog < maxBatchSpans && wait.For(ctx, linger) != nil {
			break
		}
		if err := x.exportBatch(ctx); err != nil && ctx.Err() == nil {
			x.config.Logger.Error("cannot export traces", "error", err)
			_ = wait.For(ctx, lastRetry) // the loop sees the context end
		}
	}
	return nil
}

// A batch is what becomes of the events up to and with end.
type batch struct {
	spans            []*tracepb.Span
	bytes            int
	end              uint64
	sampled, expired uint64
}

func (b *batch) add(seq uint64, s *tracepb.Span) {
	b.spans, b.bytes, b.end = append(b.spans, s), b.bytes+proto.Size(s), seq
}

func (b *batch) full() bool { return len(b.spans) == maxBatchSpans || b.bytes >= maxBatchBytes }

func (x *Exporter) exportBatch(ctx context.Context) error {
	b, err := x.gather(ctx)
	if err != nil {
		return err
	}
	if len(b.spans) > 0 {
		x.mu.Lock()
		x.oldest = time.Unix(0, int64(b.spans[0].EndTimeUnixNano))
		x.mu.Unlock()
	}
	rejected, err := x.deliver(ctx, b.spans)
	if err != nil {
		return err
	}
	x.mu.Lock()
	x.done, x.oldest = b.end, time.Time{}
	x.status.Exported += uint64(len(b.spans) - rejected)
	x.status.Rejected += uint64(rejected)
	x.status.Sampled += b.sampled
	x.status.Expired += b.expired
	x.mu.Unlock()
	return x.config.DB.Write(context.WithoutCancel(ctx), func(tx *store.Tx) error {
		_, moved := tx.Exec(`UPDATE telemetry SET exported = ?`, b.end)
		_, freed := tx.Exec(`DELETE FROM telemetry_spared WHERE seq <= ?`, b.end)
		return errors.Join(moved, freed)
	})
}

func (x *Exporter) gather(ctx context.Context) (batch, error) {
	b, last := batch{end: x.done}, x.config.Log.Last() // only this goroutine changes x.done
	keepOneIn := oneIn(last - b.end)
	for e, err := range x.config.Log.Read(ctx, eventlog.Filter{After: b.end}) {
		if err == nil {
			err = x.bridge(ctx, &b, e.Seq-1)
		}
		if err != nil || b.full() {
			return b, err
		}
		thinned := keepOneIn > 1 && sampled(e.Kind)
		if thinned && rand.N(keepOneIn) > 0 {
			b.end = e.Seq
			b.sampled++
			continue
		}
		s := newSpan(e, x.config.Content)
		if thinned {
			s.number("tendril.sampling.rate", 1/float64(keepOneIn))
		}
		if b.add(e.Seq, s.Span); b.full() {
			return b, nil
		}
	}
	err := x.bridge(ctx, &b, last)
	return b, err
}

// deliver sends spans until the collector has answered for each, or ctx ends.
//
// OTLP would have a client give up after most errors, such as 401 or 404. Those
// are mistakes that an operator can put right, so the spans wait for that too.
func (x *Exporter) deliver(ctx context.Context, spans []*tracepb.Span) (rejected int, err error) {
	for pause := firstRetry; len(spans) > 0; pause = min(2*pause, lastRetry) {
		rejected, err = x.collector.send(ctx, spans)
		if ctx.Err() != nil && err != nil {
			return 0, ctx.Err()
		}
		answer, _ := errors.AsType[statusError](err)
		if answer.code == http.StatusBadRequest || answer.code == http.StatusRequestEntityTooLarge {
			// An endpoint that refuses even no spans, as a TLS port does plain HTTP, has nothing against these.
			if _, refused := x.collector.send(ctx, nil); refused == nil {
				return x.deliverHalves(ctx, spans, err)
			}
		}
		if x.note(err); err == nil {
			break
		}
		if err := wait.For(ctx, max(pause/2+rand.N(pause/2), min(answer.retryAfter, maxRetryAfter))); err != nil {
			return 0, err
		}
	}
	return rejected, nil
}

// deliverHalves keeps one span that the collector dislikes from taking others with it.
func (x *Exporter) deliverHalves(ctx context.Context, spans []*tracepb.Span, why error) (rejected int, err error) {
	if len(spans) == 1 {
		x.note(why)
		return 1, nil
	}
	first, err := x.deliver(ctx, spans[:len(spans)/2])
	if err != nil {
		return 0, err
	}
	second, err := x.deliver(ctx, spans[len(spans)/2:])
	return first + second, err
}

// note records how a request went, and logs the start and end of an outage.
func (x *Exporter) note(err error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	s := &x.status
	switch down := s.Problem != ""; {
	case err == nil && down:
		x.config.Logger.Info("the OTLP collector takes spans again", "after", time.Since(s.DownSince))
		s.Problem, s.DownSince = "", time.Time{}
	case err != nil && !down:
		x.config.Logger.Warn("the OTLP collector takes no spans", "error", err)
		s.DownSince = time.Now()
		fallthrough
	case err != nil:
		s.Problem = err.Error()
		s.Failures++
	}
}
