package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/console"
	"github.com/tendril/tendril/rendezvous/rpc"
)

func init() { role("scale-node", scaleNode) }

const scaleRounds = 3

// A scaleRig is a node in this process, and a client of each of its interfaces.
type scaleRig struct {
	*a2uRig
	inProcess, socket      *rpc.Client
	netconf                func(body string) ([]byte, error)
	consoleURL, consoleKey string

	plan a2u.Confirmation
}

var errNotOffered = errors.New("the interface does not offer this")

// Each interface returns the answer as bytes, or as a Go value.
var scaleInterfaces = []struct {
	name string
	do   func(*scaleRig, context.Context, scaleCall) (any, error)
}{
	{"Go", func(r *scaleRig, ctx context.Context, c scaleCall) (any, error) { return c.send(ctx, r.inProcess) }},
	{"socket", func(r *scaleRig, ctx context.Context, c scaleCall) (any, error) { return c.send(ctx, r.socket) }},
	{"CLI", (*scaleRig).byCLI},
	{"RESTCONF", (*scaleRig).byRESTCONF},
	{"NETCONF", (*scaleRig).byNETCONF},
	{"console", (*scaleRig).byConsole},
}

// scaleNode runs a node with a config file and a number of tasks, and prints its times.
func scaleNode(ctx context.Context, args []string) error {
	const host = "127.0.0.1"
	cfg := asa.Config{
		StateDir: os.Getenv("TENDRIL_STATE_DIR"), ACP: asa.ACPConfig{Interfaces: []string{"eth*"}},
		API: asa.APIConfig{Listen: host + a2uPort, NETCONF: host + a2uNETCONFPort},
	}
	tasks, err := strconv.Atoi(args[1])
	if err := errors.Join(err, cfg.ReadFile(args[0])); err != nil {
		return err
	}
	node, err := asa.Start(ctx, cfg)
	if err != nil {
		return err
	}
	defer node.Close()
	r := new(scaleRig)
	if r.a2uRig, err = a2uOpen(new(Bench), host, cfg.StateDir); err != nil {
		return err
	}
	r.inProcess, r.socket = node.Client(r.operator), rpc.NewClient(r.operator, r.dir.DialControl)
	if _, err := r.fill(tasks); err != nil {
		return err
	}
	if err := errors.Join(r.awaitPeers(ctx), r.openNETCONF(), r.openConsole(ctx)); err != nil {
		return err
	}
	times, err := r.rounds(ctx)
	if err != nil {
		return err
	}
	return json.MarshalWrite(os.Stdout, times)
}

func (r *scaleRig) awaitPeers(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for ; ; time.Sleep(100 * time.Millisecond) {
		peers, err := asa.GetPeers.Call(ctx, r.inProcess, struct{}{})
		if err != nil || len(peers.Nodes) > 0 && !slices.ContainsFunc(peers.Nodes, func(p asa.Peer) bool { return !p.Reachable }) {
			return err
		}
	}
}

// rounds goes through the features by each interface in turn.
func (r *scaleRig) rounds(ctx context.Context) (times []scaleTime, err error) {
	samples := map[string][]float64{}
	for range scaleRounds {
		for _, via := range scaleInterfaces {
			for _, f := range r.features() {
				name, call, began := f.name+", "+via.name, f.call(), time.Now()
				answer, err := via.do(r, ctx, call)
				if err == nil && f.finish != nil {
					err = f.finish(ctx)
				}
				if errors.Is(err, errNotOffered) {
					continue
				}
				samples[name] = append(samples[name], millisSince(began))
				if err == nil {
					err = f.conclude(ctx, answer)
				}
				if err != nil {
					return nil, fmt.Errorf("%s: %w: %.2000s", name, err, answer)
				}
			}
		}
	}
	for _, name := range scaleNames() {
		if samples[name] != nil {
			times = append(times, scaleTime{name, median(samples[name])})
		}
	}
	return times, nil
}

// conclude checks an answer, and tidies up for the next feature.
func (f scaleFeature) conclude(ctx context.Context, answer any) (err error) {
	text, isText := answer.([]byte)
	if !isText {
		if text, err = json.Marshal(answer); err != nil {
			return err
		}
	}
	if !bytes.Contains(text, []byte(f.want)) {
		return fmt.Errorf("the answer lacks %q", f.want)
	}
	if f.tidy == nil {
		return nil
	}
	return f.tidy(ctx)
}

func (r *scaleRig) byCLI(ctx context.Context, c scaleCall) (any, error) {
	return r.command(ctx, append(c.cli, "--json")...).CombinedOutput()
}

func (r *scaleRig) byRESTCONF(_ context.Context, c scaleCall) (any, error) {
	if c.task != "" {
		return r.read(c.task)
	} else if c.rpc == "" {
		return nil, errNotOffered
	}
	input, err := json.Marshal(c.input)
	if err != nil {
		return nil, err
	}
	return r.call(c.rpc, string(input))
}

func (r *scaleRig) openNETCONF() error {
	connection, err := r.dialNETCONF()
	if err == nil {
		r.netconf, err = netconfSession(connection)
	}
	return err
}

func (r *scaleRig) byNETCONF(_ context.Context, c scaleCall) (any, error) {
	if c.task != "" {
		return r.netconf(`<get><filter><a2u xmlns="urn:ietf:params:xml:ns:yang:ietf-nma-a2u"><task><task-id>` + c.task + `</task-id></task></a2u></filter></get>`)
	} else if c.rpc == "" {
		return nil, errNotOffered
	}
	input, err := json.Marshal(c.input)
	if err != nil {
		return nil, err
	}
	body, err := netconfRPC(c.rpc, input)
	if err != nil {
		return nil, err
	}
	return r.netconf(body)
}

func (r *scaleRig) openConsole(ctx context.Context) error {
	link, err := console.Open(ctx, r.socket, time.Hour)
	if err != nil {
		return err
	}
	r.http.Jar, _ = cookiejar.New(nil) // it cannot fail
	url, token, _ := strings.Cut(link.URL, "#login=")
	r.consoleURL = url + "api/"
	key, err := r.postToConsole(ctx, "login", token)
	if err != nil {
		return err
	}
	return json.Unmarshal(key, &r.consoleKey)
}

func (r *scaleRig) byConsole(ctx context.Context, c scaleCall) (any, error) {
	if c.console == "" {
		return nil, errNotOffered
	}
	return r.postToConsole(ctx, c.console, c.input)
}

func (r *scaleRig) postToConsole(ctx context.Context, call string, input any) ([]byte, error) {
	body, err := json.Marshal(input)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.consoleURL+call, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Tendril-Key", r.consoleKey)
	return a2uBody(r.http.Do(request))
}
