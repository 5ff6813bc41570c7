package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/testnet"
	"github.com/tendril/tendril/testnet/topology"
)

// The suite scale times each feature through each interface that offers it. The
// peer is Tendril itself on a small network, so a ratio of 1 is no growth.
func init() {
	suite("scale", scaleSuite)
	role("scale-routes", scaleAddRoutes)
}

// A scaleSize is a lab. The tasks are r1's, and r1 and r2 each have the routes.
type scaleSize struct {
	name, shape   string
	routes, tasks int
}

var (
	scaleSmall = scaleSize{"5 nodes, 10 routes, 100 tasks", "ring:5", 10, 100}
	scaleLarge = []scaleSize{
		{"250 nodes", "grid:25x10", 10, 100},
		{"100,000 routes", "ring:5", 100_000, 100},
		{"100,000 tasks", "ring:5", 10, 100_000},
	}
)

// A scaleTime is the median time of one feature through one interface.
type scaleTime struct {
	Name   string
	Millis float64
}

func scaleSuite(ctx context.Context, b *Bench) error {
	idle := Row{Name: "a CLI call that does nothing", Unit: "ms", LowerIsBetter: true, Target: 30}
	if b.Wants(idle.Name) {
		calls, err := rate(1, time.Second, func() error { return exec.CommandContext(ctx, b.Tendril(), "version").Run() })
		if err != nil {
			return err
		}
		idle.Tendril = 1000 / calls
		b.Report(idle)
	}
	var small []scaleTime
	for _, size := range scaleLarge {
		if !slices.ContainsFunc(scaleNames(), func(name string) bool { return b.Wants(size.name + ": " + name) }) {
			continue
		}
		var err error
		if small == nil {
			if small, err = scaleSmall.measure(ctx, b); err != nil {
				return fmt.Errorf("%s: %w", scaleSmall.name, err)
			}
		}
		large, err := size.measure(ctx, b)
		if err != nil {
			return fmt.Errorf("%s: %w", size.name, err)
		}
		for i, t := range large {
			if name := size.name + ": " + t.Name; b.Wants(name) {
				b.Report(Row{Name: name, Tendril: t.Millis, Peer: small[i].Millis, Unit: "ms", LowerIsBetter: true})
			}
		}
	}
	return nil
}

const scaleStart = "start-up"

func scaleNames() []string {
	names := []string{scaleStart}
	for _, f := range new(scaleRig).features() {
		for _, via := range scaleInterfaces {
			names = append(names, f.name+", "+via.name)
		}
	}
	return names
}

// measure builds the lab, where r2 drops what r1 sends to r3, and has [scaleNode] take r1's place.
func (s scaleSize) measure(ctx context.Context, b *Bench) (times []scaleTime, err error) {
	plan, err := topology.Load(s.shape)
	config := filepath.Join(b.Dir, "r1.yaml")
	if err := errors.Join(err, os.WriteFile(config, []byte(a2uConfig), 0o600)); err != nil {
		return nil, err
	}
	lab, err := testnet.Up(ctx, plan, testnet.Options{Binary: b.Tendril(), Configs: map[string]string{"r1": config}})
	if err != nil {
		return nil, err
	}
	defer lab.Close()
	for _, node := range []string{"r1", "r2"} {
		if err := s.addRoutes(ctx, lab, node); err != nil {
			return nil, err
		}
	}
	if err := errors.Join(lab.Configure(ctx, "r2", "ip route replace blackhole 10.0.0.3/32"), lab.Kill(ctx, "r1")); err != nil {
		return nil, err
	}
	out, err := lab.Output(ctx, "r1", "env", roleVariable+"=scale-node", executable(), config, strconv.Itoa(s.tasks))
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal([]byte(out), &times); err != nil {
		return nil, err
	}
	starts := make([]float64, scaleRounds)
	for i := range starts {
		if err := lab.Kill(ctx, "r1"); err != nil {
			return nil, err
		}
		began := time.Now()
		if err := lab.Restart(ctx, "r1"); err != nil {
			return nil, err
		}
		starts[i] = millisSince(began)
	}
	return append(times, scaleTime{scaleStart, median(starts)}), nil
}

// addRoutes adds the routes to a node's kernel, and then to its baseline.
func (s scaleSize) addRoutes(ctx context.Context, lab *testnet.Namespaces, node string) error {
	if _, err := lab.Output(ctx, node, "env", roleVariable+"=scale-routes", executable(), strconv.Itoa(s.routes)); err != nil {
		return err
	}
	client, err := lab.Client(node)
	if err != nil {
		return err
	}
	defer client.Close()
	_, err = linux.OpAccept.Call(ctx, client, linux.AcceptInput{All: true})
	return err
}

func scaleAddRoutes(_ context.Context, args []string) error {
	count, err := strconv.Atoi(args[0])
	if err != nil {
		return err
	}
	kernel, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer kernel.Close()
	const loopback = 1
	for i := 0; i < count && err == nil; i++ {
		destination := net.IPv4(198, 18+byte(i>>16), byte(i>>8), byte(i)) // RFC 2544's range
		err = kernel.RouteAdd(&netlink.Route{Dst: netlink.NewIPNet(destination), LinkIndex: loopback})
	}
	return err
}
