package hardship_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/audit"
	"github.com/tendril/tendril/internal/e2e"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/namespace/nstest"
	"github.com/tendril/tendril/internal/statedir"
	"github.com/tendril/tendril/internal/wait"
	"github.com/tendril/tendril/rendezvous/rpc"
)

func TestMain(m *testing.M) {
	if nstest.Isolated() {
		e2e.Main(m)
	}
	nstest.Main(m)
}

const (
	patience       = 2 * time.Minute
	metricsAddress = "127.0.0.1:9464" // in the daemon's own namespace
)

// A daemon is `tendril run` in a network namespace of its own.
type daemon struct {
	t           *testing.T
	name        string
	net         *nstest.Net
	dir         *statedir.Dir
	config, log string
	operator    *rpc.Client
	cmd         *exec.Cmd
}

// newDomain makes a line of nodes, which are not running yet. The first keeps its
// state on disk, and the others in temporary directories.
func newDomain(t *testing.T, size int, disk, config string) (domain []*daemon) {
	nstest.Self(t)
	var members []statedir.Member
	for i := range size {
		members = append(members, statedir.Member{Name: fmt.Sprint("r", i+1), Path: filepath.Join(disk, "state")})
		disk = t.TempDir()
	}
	check(t, statedir.Provision("hardship.internal", members))
	for i, member := range members {
		files := t.TempDir()
		d := &daemon{t: t, name: member.Name, net: nstest.New(t), dir: must.Get(statedir.Open(member.Path)), config: files + "/config.yaml", log: files + "/log"}
		check(t, os.WriteFile(d.config, []byte(config+"\ntelemetry: {listen: '"+metricsAddress+"'}\n"), 0o600))
		check(t, d.net.Up("lo"))
		d.operator = d.connect()
		if i > 0 {
			nstest.Veth(domain[i-1].net, "eth2", d.net, "eth1")
		}
		t.Cleanup(d.discard)
		domain = append(domain, d)
	}
	return domain
}

func startDomain(t *testing.T, size int, disk, config string) []*daemon {
	domain := newDomain(t, size, disk, config)
	for _, d := range domain {
		d.start()
	}
	for _, d := range domain {
		must.Get(persist(t.Context(), a2u.NewClient(domain[0].operator.On(d.name)).Capabilities))
	}
	return domain
}

func (d *daemon) connect() *rpc.Client {
	return rpc.NewClient(must.Get(d.dir.Operator()), d.dir.DialControl)
}

func (d *daemon) command(ctx context.Context) *exec.Cmd {
	return exec.CommandContext(ctx, e2e.Binary(d.t), "run", "--state-dir", d.dir.Path(), "--config", d.config,
		"--interface", "eth*", "--grasp-socket", "none", "--listen", "")
}

func (d *daemon) start() {
	d.t.Helper()
	log := must.Get(os.OpenFile(d.log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600))
	defer log.Close()
	d.cmd = d.command(context.Background())
	d.cmd.Stderr, d.cmd.SysProcAttr = log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} // a test that times out runs no cleanup
	check(d.t, d.net.Do(d.cmd.Start))
	check(d.t, second(persist(d.t.Context(), a2u.NewClient(d.operator).Capabilities)))
}

// stop returns how the daemon ended.
func (d *daemon) stop(signal syscall.Signal) error {
	cmd := d.cmd
	d.cmd = nil
	defer time.AfterFunc(patience, func() { _ = cmd.Process.Signal(syscall.SIGQUIT) }).Stop()
	return errors.Join(cmd.Process.Signal(signal), cmd.Wait())
}

func (d *daemon) discard() {
	if d.operator.Close(); d.cmd != nil {
		_ = d.stop(syscall.SIGKILL)
	}
	if log, _ := os.ReadFile(d.log); d.t.Failed() {
		d.t.Logf("the log of %s ends:\n%s", d.name, log[max(0, len(log)-3000):])
	}
}

// refusesToStart runs one more daemon on the directory, which must say why it cannot.
func (d *daemon) refusesToStart(why ...string) {
	d.t.Helper()
	ctx, cancel := context.WithTimeout(d.t.Context(), patience)
	defer cancel()
	var output strings.Builder
	cmd := d.command(ctx)
	cmd.Stderr = &output
	_ = d.net.Do(cmd.Run)
	if cmd.ProcessState.ExitCode() != 1 || slices.ContainsFunc(why, func(part string) bool { return !strings.Contains(output.String(), part) }) {
		d.t.Errorf("got %v and %q, want exit status 1 and %q", cmd.ProcessState, &output, why)
	}
}

func (d *daemon) get(path string) (status int, body string) {
	dial := func(_ context.Context, network, address string) (conn net.Conn, err error) {
		err = d.net.Do(func() (err error) {
			conn, err = net.Dial(network, address)
			return err
		})
		return conn, err
	}
	client := http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}, Timeout: patience}
	response, err := client.Get("http://" + metricsAddress + path)
	check(d.t, err)
	defer response.Body.Close()
	return response.StatusCode, string(must.Get(io.ReadAll(response.Body)))
}

func (d *daemon) blackholes() (prefixes []string) {
	for _, route := range must.Get(d.net.Netlink.RouteList(nil, netlink.FAMILY_V4)) {
		if route.Type == syscall.RTN_BLACKHOLE {
			prefixes = append(prefixes, route.Dst.String())
		}
	}
	return prefixes
}

// propose returns a task once it has ended or waits for a person.
func (d *daemon) propose(ctx context.Context, words string) (a2u.Task, error) {
	client := a2u.NewClient(d.operator)
	out, err := persist(ctx, func(ctx context.Context) (a2u.SubmitOutput, error) {
		return client.Submit(ctx, a2u.SubmitInput{Metadata: a2u.Metadata{RequestID: words}, Intent: a2u.Words(words)})
	})
	if err != nil {
		return a2u.Task{}, err
	}
	return d.await(ctx, out.TaskID)
}

func (d *daemon) await(ctx context.Context, task string) (a2u.Task, error) {
	return persist(ctx, func(ctx context.Context) (a2u.Task, error) { return a2u.NewClient(d.operator).Wait(ctx, task) })
}

// change asks for something, approves it, and returns its task once that has ended.
func (d *daemon) change(ctx context.Context, words string) (a2u.Task, error) {
	task, err := d.propose(ctx, words)
	for err == nil && task.State == a2u.AwaitingConfirmation {
		if _, err = persist(ctx, func(ctx context.Context) (a2u.ResolveOutput, error) { return d.approve(ctx, task) }); err == nil {
			task, err = d.await(ctx, task.ID)
		}
	}
	return task, err
}

func (d *daemon) approve(ctx context.Context, task a2u.Task) (a2u.ResolveOutput, error) {
	in := a2u.ResolveInput{Metadata: a2u.Metadata{RequestID: task.ConfirmationID}, ConfirmationID: task.ConfirmationID, Action: a2u.Approve}
	return a2u.NewClient(d.operator).Resolve(ctx, in)
}

// order returns an error unless the order is applied everywhere.
func (d *daemon) order(ctx context.Context, command icon.Command, target icon.Target) error {
	report, err := command.Send(ctx, d.operator, icon.Order{Target: target, TimeoutSeconds: 60})
	if err == nil && !report.Applied {
		err = fmt.Errorf("%s %s gave %+v", command, target, report.Nodes)
	}
	return err
}

func (d *daemon) wantIntactAudit() {
	d.t.Helper()
	verification := must.Get(audit.OpVerify.Call(d.t.Context(), d.operator, audit.Selection{}))
	if len(verification.Logs) == 0 || slices.ContainsFunc(verification.Logs, func(r audit.Report) bool { return len(r.Problems) > 0 || r.Checked == 0 }) {
		d.t.Errorf("the audit does not verify: %+v", verification)
	}
}

// persist repeats a request until it is answered by a node that is not busy, as one that shuts down is.
func persist[T any](ctx context.Context, request func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		out, err := request(ctx)
		again := err != nil && (rpc.AsError(err).Type == rpc.InternalError || rpc.AsError(err).Code == rpc.CodeBusy)
		if !again || wait.For(ctx, 20*time.Millisecond) != nil {
			return out, err
		}
	}
}

// prefix returns the nth of 65,536 networks.
func prefix(n int) string { return fmt.Sprintf("10.%d.%d.0/24", n>>8&255, n&255) }

func second[T any](_ T, err error) error { return err }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
