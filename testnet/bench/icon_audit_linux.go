package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/audit"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/internal/statedir"
	"github.com/tendril/tendril/internal/store"
	"github.com/tendril/tendril/testnet/memkernel"
)

func init() { role("audit-node", auditNode) }

func iconAudit(ctx context.Context, b *Bench) error {
	return errors.Join(auditWrites(ctx, b), auditQueries(ctx, b))
}

const eventsOfTask = 5

func auditRoute(task int) netip.Prefix {
	return netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(task >> 16), byte(task >> 8), byte(task)}), 32)
}

// auditEvent returns the nth event of a node on which one task after another adds a route.
func auditEvent(n int) (eventlog.Event, any) {
	task := n / eventsOfTask
	e := eventlog.Event{Task: fmt.Sprintf("task-%014d", task), Actor: "agent@r1"}
	route := linux.Route{Destination: auditRoute(task), Link: "eth1"}
	switch n % eventsOfTask {
	case 0:
		e.Kind, e.Actor = "intent.received", "operator"
		return e, a2u.Words(fmt.Sprintf("send the traffic for %s out of eth1", route.Destination))
	case 1:
		e.Kind = icon.KindRead
		return e, icon.Observation{Name: "routes", Content: "default via 192.0.2.1 dev eth0; 192.0.2.0/24 dev eth0; 198.51.100.0/24 dev eth1"}
	case 2:
		e.Kind, e.Step = icon.KindStepApplied, "s1"
		return e, linux.AddRoute(route)
	case 3:
		e.Kind, e.Step, e.Object = icon.KindChanged, "s1", route.Key()
		return e, icon.Change{Object: e.Object, After: &icon.State{Text: route.String()}}
	}
	e.Kind, e.Step = icon.KindStepCommitted, "s1"
	return e, nil
}

// auditWrites compares the log with plain inserts of the same events into a
// table with no index, through the same group commit and with the same fsync.
func auditWrites(ctx context.Context, b *Bench) error {
	row := Row{Name: "durable audit events, 64 writers", Unit: "/s", Target: 0.5}
	if !b.Wants(row.Name) {
		return nil
	}
	bare, err := store.Open(filepath.Join(b.Dir, "bare.db"))
	if err != nil {
		return err
	}
	defer bare.Close()
	db, err := store.Open(filepath.Join(b.Dir, "audit.db"))
	if err != nil {
		return err
	}
	defer db.Close()
	log, err := eventlog.Open(db, "r1")
	if err := errors.Join(err, bare.Migrate("bare", `CREATE TABLE events (time, kind, task, step, actor, object, body)`)); err != nil {
		return err
	}
	var count atomic.Int64
	insert := func() error {
		e, body := auditEvent(int(count.Add(1)))
		text, err := json.Marshal(body)
		if err != nil {
			return err
		}
		return bare.Write(ctx, func(tx *store.Tx) error {
			_, err := tx.Exec(`INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?)`, time.Now().UnixNano(), string(e.Kind), e.Task, e.Step, e.Actor, e.Object, text)
			return err
		})
	}
	record := func() error {
		e, body := auditEvent(int(count.Add(1)))
		return log.Record(ctx, e, body)
	}
	var ours, theirs []float64
	for range 5 {
		one, err := rate(64, time.Second, record)
		other, otherErr := rate(64, time.Second, insert)
		if err := errors.Join(err, otherErr); err != nil {
			return err
		}
		ours, theirs = append(ours, one), append(theirs, other)
	}
	row.Tendril, row.Peer = median(ours), median(theirs)
	b.Report(row)
	return nil
}

// auditFigures are in milliseconds, and in megabytes of the node's peak resident memory.
type auditFigures struct{ Why, WhyPeak, Verify, VerifyPeak float64 }

func auditQueries(ctx context.Context, b *Bench) error {
	if !b.Wants("audit why, 100,000 events", "audit why, 1,000,000 events", "audit verify, 100,000 events", "audit verify, 1,000,000 events") {
		return nil
	}
	dir := filepath.Join(b.Dir, "audit-node")
	if err := asa.Init(dir, "example.net", "r1"); err != nil {
		return err
	}
	for _, size := range []struct {
		events int
		name   string
	}{{100_000, "100,000 events"}, {1_000_000, "1,000,000 events"}} {
		if err := fillLog(ctx, dir, size.events); err != nil {
			return err
		}
		node := b.Role(ctx, "audit-node", dir, fmt.Sprint(size.events/eventsOfTask))
		node.Stderr = os.Stderr
		var f auditFigures
		if out, err := node.Output(); err != nil {
			return err
		} else if err := json.Unmarshal(out, &f); err != nil {
			return err
		}
		b.Report(Row{Name: "audit why, " + size.name, Tendril: f.Why, Unit: "ms", LowerIsBetter: true})
		b.Report(Row{Name: "audit why, " + size.name + ", node's peak memory", Tendril: f.WhyPeak, Unit: "MB", LowerIsBetter: true})
		b.Report(Row{Name: "audit verify, " + size.name, Tendril: f.Verify, Unit: "ms", LowerIsBetter: true})
		b.Report(Row{Name: "audit verify, " + size.name + ", node's peak memory", Tendril: f.VerifyPeak, Unit: "MB", LowerIsBetter: true})
	}
	return nil
}

func fillLog(ctx context.Context, path string, events int) error {
	dir, err := statedir.Open(path)
	if err != nil {
		return err
	}
	db, err := store.Open(dir.Database())
	if err != nil {
		return err
	}
	defer db.Close()
	log, err := eventlog.Open(db, "r1")
	if err != nil {
		return err
	}
	for n := int(log.Last()); n < events && err == nil; n++ {
		if err = log.Post(auditEvent(n)); n%20_000 == 0 && err == nil {
			err = log.Flush(ctx)
		}
	}
	return errors.Join(err, log.Close())
}

// auditNode starts a whole node in a process of its own, so that its memory can be told, and asks it.
func auditNode(ctx context.Context, args []string) error {
	var tasks int
	if _, err := fmt.Sscan(args[1], &tasks); err != nil {
		return err
	}
	node, err := asa.Start(ctx, asa.Config{StateDir: args[0], NoSockets: true, Tools: asa.ToolsConfig{Kernel: memkernel.New().Add("r1")}})
	if err != nil {
		return err
	}
	defer node.Close()
	operator, err := node.Operator()
	if err != nil {
		return err
	}
	client := node.Client(operator)
	defer client.Close()

	const samples = 200
	var times []float64
	for i := range samples {
		route, began := auditRoute(i*tasks/samples), time.Now()
		x, err := audit.OpWhy.Call(ctx, client, audit.WhyInput{Thing: route.String()})
		if err != nil || len(x.Causes) != 1 || x.Causes[0].Intent == "" {
			return errors.Join(err, fmt.Errorf("%s is not explained: %+v", route, x))
		}
		times = append(times, time.Since(began).Seconds()*1000)
	}
	f, began := auditFigures{Why: median(times), WhyPeak: peakMegabytes()}, time.Now()
	v, err := audit.OpVerify.Call(ctx, client, audit.Selection{})
	if err != nil || v.Logs[0].Problems != nil || int(v.Logs[0].Checked) < tasks*eventsOfTask {
		return errors.Join(err, fmt.Errorf("the log does not verify: %+v", v))
	}
	f.Verify, f.VerifyPeak = time.Since(began).Seconds()*1000, peakMegabytes()
	return json.MarshalWrite(os.Stdout, f)
}

// peakMegabytes returns 0 if the kernel does not say.
func peakMegabytes() (megabytes float64) {
	status, _ := os.ReadFile("/proc/self/status")
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	_, _ = fmt.Sscan(peak, &megabytes)
	return megabytes / 1024
}
