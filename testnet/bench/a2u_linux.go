package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2asrv"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/statedir"
)

// The suite a2u times a task that reads a node's interfaces, from its
// submission until it is COMPLETED, checked by policy, audited and on disk. The
// peer is a2a-go's server with its in-memory store and an executor that does
// nothing. Both are processes of their own, reached by the same HTTP client
// over TLS with a client certificate.
func init() {
	suite("a2u", a2uSuite)
	role("a2u-peer", a2uServePeer)
}

const (
	a2uPort, a2uPeerPort, a2uNETCONFPort = ":8443", ":8444", ":8830"

	a2uIntent  = `"intent":{"mode":"structured","structured":{"type":"QUERY","target-resource":"interfaces","constraints":{}}}`
	a2uWaiting = `{` + a2uIntent + `,"tendril-a2u:wait-seconds":30}`
	a2uConfig  = "tasks: {keep: 200000}\n"

	a2uClients = 64
	a2uRounds  = 3
	a2uRound   = 2 * time.Second
)

// An a2uRig is a node and the peer, both just started.
type a2uRig struct {
	*Bench
	host     string
	dir      *statedir.Dir
	operator pki.Credential
	http     *http.Client
	serial   atomic.Int64
}

func a2uSuite(ctx context.Context, b *Bench) error {
	for _, part := range []struct {
		row     string
		measure func(*a2uRig, context.Context, string) error
	}{
		{"tasks a second, 64 clients", a2uAgainstPeer(a2uClients, 2, (*a2uRig).waitingTask)},
		{"tasks a second, one client", a2uAgainstPeer(1, 0.5, (*a2uRig).waitingTask)},
		{"tasks a second, 64 that submit and then poll", a2uAgainstPeer(a2uClients, 0, (*a2uRig).polledTask)},
		{"reading one task of 100,000, against one of 100", (*a2uRig).reads},
		{"delay to the last of 1,000 subscribers", (*a2uRig).fanOut},
		{"one task through NETCONF", (*a2uRig).throughNETCONF},
		{"one task through the CBOR channel", (*a2uRig).throughCBOR},
		{"one task through the CLI", (*a2uRig).throughCLI},
	} {
		if b.Wants(part.row) {
			if err := a2uWithRig(ctx, b, "127.0.0.1", func(r *a2uRig) error { return part.measure(r, ctx, part.row) }); err != nil {
				return fmt.Errorf("%s: %w", part.row, err)
			}
		}
	}
	return nil
}

// a2uOpen returns a rig whose node has its state at path.
func a2uOpen(b *Bench, host, path string) (r *a2uRig, err error) {
	r = &a2uRig{Bench: b, host: host}
	if r.dir, err = statedir.Open(path); err != nil {
		return nil, err
	}
	if r.operator, err = r.dir.Operator(); err != nil {
		return nil, err
	}
	keyring, err := r.dir.Keyring()
	if err != nil {
		return nil, err
	}
	r.http = &http.Client{Transport: &http.Transport{
		TLSClientConfig:     &tls.Config{RootCAs: keyring.Trust().Pool(), Certificates: []tls.Certificate{r.operator.TLS()}},
		MaxIdleConnsPerHost: a2uClients,
		DisableCompression:  true,
	}}
	return r, nil
}

func a2uWithRig(ctx context.Context, b *Bench, host string, use func(*a2uRig) error) error {
	path := filepath.Join(b.Dir, host)
	defer os.RemoveAll(path)
	authority, err := pki.NewAuthority("bench.example")
	if err != nil {
		return err
	}
	if _, err := statedir.Init(path, authority, "r1"); err != nil {
		return err
	}
	r, err := a2uOpen(b, host, path)
	if err != nil {
		return err
	}
	if err := r.dir.WriteFile("config.yaml", []byte(a2uConfig)); err != nil {
		return err
	}
	defer r.http.CloseIdleConnections()
	for _, cmd := range []*exec.Cmd{
		r.command(ctx, "run", "--listen", host+a2uPort, "--netconf", host+a2uNETCONFPort, "--config", r.dir.File("config.yaml"), "--log-level", "warn"),
		b.Role(ctx, "a2u-peer", path, host+a2uPeerPort),
	} {
		cmd.Stderr = os.Stderr
		if err := cmd.Start(); err != nil {
			return err
		}
		defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }() // being killed is its only way to end
	}
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		if err := errors.Join(r.waitingTask(), r.peerTask()); err == nil {
			return use(r)
		} else if time.Now().After(deadline) {
			return err
		}
	}
}

func (r *a2uRig) command(ctx context.Context, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, r.Tendril(), append(args, "--state-dir", r.dir.Path())...)
}

func a2uServePeer(_ context.Context, args []string) error {
	dir, err := statedir.Open(args[0])
	if err != nil {
		return err
	}
	keyring, err := dir.Keyring()
	if err != nil {
		return err
	}
	executor := a2asrv.AgentExecutorFunc(func(_ context.Context, task *a2asrv.ExecutorContext) iter.Seq2[a2a.Event, error] {
		return func(yield func(a2a.Event, error) bool) {
			_ = yield(a2a.NewSubmittedTask(task, task.Message), nil) && yield(a2a.NewStatusUpdateEvent(task, a2a.TaskStateCompleted, nil), nil)
		}
	})
	server := &http.Server{
		Addr: args[1], Handler: a2asrv.NewJSONRPCHandler(a2asrv.NewHandler(executor)),
		TLSConfig: &tls.Config{GetCertificate: keyring.Certificate, ClientAuth: tls.RequireAnyClientCert},
	}
	return server.ListenAndServeTLS("", "")
}

// a2uBody returns the body of a successful response.
func a2uBody(response *http.Response, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, body)
	}
	return body, err
}

// a2uMember returns the first string member of that name, at no cost to speak of.
func a2uMember(body []byte, name string) string {
	_, rest, _ := bytes.Cut(body, []byte(name+`":"`))
	value, _, _ := bytes.Cut(rest, []byte(`"`))
	return string(value)
}

func a2uCompleted(body []byte, err error) error {
	if err == nil && !bytes.Contains(body, []byte("COMPLETED")) {
		return fmt.Errorf("the task did not complete: %s", body)
	}
	return err
}

func (r *a2uRig) call(operation, input string) ([]byte, error) {
	url := "https://" + r.host + a2uPort + "/restconf/operations/" + operation
	return a2uBody(r.http.Post(url, "application/yang-data+json", strings.NewReader(input)))
}

func (r *a2uRig) read(task string) ([]byte, error) {
	url := "https://" + r.host + a2uPort + "/restconf/data/ietf-nma-a2u:a2u/task=" + task
	return a2uBody(r.http.Get(url))
}

func (r *a2uRig) submitAndWait() ([]byte, error) {
	return r.call("ietf-nma-a2u:submit-intent", a2uWaiting)
}

// waitingTask is one request that returns the finished task, as the peer's is.
func (r *a2uRig) waitingTask() error { return a2uCompleted(r.submitAndWait()) }

// polledTask uses nothing but the draft.
func (r *a2uRig) polledTask() error {
	body, err := r.call("ietf-nma-a2u:submit-intent", `{`+a2uIntent+`}`)
	for id := a2uMember(body, "task-id"); err == nil && (a2uMember(body, "state") == "PENDING" || a2uMember(body, "state") == "ANALYZING"); {
		body, err = r.read(id)
	}
	return a2uCompleted(body, err)
}

func (r *a2uRig) peerTask() error {
	body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{"message":`+
		`{"messageId":"m%d","role":"ROLE_USER","parts":[{"text":"show interfaces"}]}}}`, r.serial.Add(1))
	request, err := http.NewRequest(http.MethodPost, "https://"+r.host+a2uPeerPort, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = http.Header{"Content-Type": {"application/json"}, "A2a-Version": {"1.0"}}
	return a2uCompleted(a2uBody(r.http.Do(request)))
}

// a2uRates returns the median rate of each operation, after a round to warm up.
// They take turns, so that a busy moment on the machine costs them alike.
func a2uRates(clients int, ops ...func() error) ([]float64, error) {
	samples := make([][]float64, len(ops))
	for range a2uRounds + 1 {
		for i, op := range ops {
			sample, err := rate(clients, a2uRound, op)
			if err != nil {
				return nil, err
			}
			samples[i] = append(samples[i], sample)
		}
	}
	rates := make([]float64, len(ops))
	for i := range ops {
		rates[i] = median(samples[i][1:])
	}
	return rates, nil
}

func a2uAgainstPeer(clients int, target float64, task func(*a2uRig) error) func(*a2uRig, context.Context, string) error {
	return func(r *a2uRig, _ context.Context, row string) error {
		rates, err := a2uRates(clients, func() error { return task(r) }, r.peerTask)
		if err == nil {
			r.Report(Row{Name: row, Tendril: rates[0], Peer: rates[1], Unit: "/s", Target: target})
		}
		return err
	}
}

// reads compares a full node with a nearly empty one.
func (r *a2uRig) reads(ctx context.Context, row string) error {
	return a2uWithRig(ctx, r.Bench, "[::1]", func(small *a2uRig) error {
		readOfMany, errMany := r.fill(100_000)
		readOfFew, errFew := small.fill(100)
		if err := errors.Join(errMany, errFew); err != nil {
			return err
		}
		rates, err := a2uRates(1, readOfMany, readOfFew)
		if err == nil {
			r.Report(Row{Name: row, Tendril: rates[0], Peer: rates[1], Unit: "/s", Target: 0.8})
		}
		return err
	})
}

// fill runs n tasks. It returns a read of one at random, which no cache of recent ones can answer.
func (r *a2uRig) fill(n int) (read func() error, err error) {
	ids, errs := make([]string, n), make([]error, a2uClients)
	var clients sync.WaitGroup
	for c := range a2uClients {
		clients.Go(func() {
			for i := c; i < n && errs[c] == nil; i += a2uClients {
				body, err := r.submitAndWait()
				ids[i], errs[c] = a2uMember(body, "task-id"), a2uCompleted(body, err)
			}
		})
	}
	clients.Wait()
	return func() error { return a2uCompleted(r.read(ids[rand.IntN(n)])) }, errors.Join(errs...)
}
