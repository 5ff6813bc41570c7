package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tendril/tendril/asa/cluster"
	"github.com/tendril/tendril/internal/shared/etcd/etcdtest"
	"github.com/tendril/tendril/internal/wait"
	"github.com/tendril/tendril/rendezvous/rpc"
	"github.com/tendril/tendril/testnet"
	"github.com/tendril/tendril/testnet/topology"
)

// Three supervisors and a router share a LAN. Each supervisor's namespace also
// holds a member of etcd.
const failoverTopology = `
name: failover
topology:
  nodes:
    lan: {kind: bridge}
    r1: {exec: ["ip address add 10.9.0.1/24 dev eth1"]}
    r2: {exec: ["ip address add 10.9.0.2/24 dev eth1"]}
    r3: {exec: ["ip address add 10.9.0.3/24 dev eth1"]}
    r4: {}
  links:
    - endpoints: ["r1:eth1", "lan:p1"]
    - endpoints: ["r2:eth1", "lan:p2"]
    - endpoints: ["r3:eth1", "lan:p3"]
    - endpoints: ["r4:eth1", "lan:p4"]
`

const failoverRounds = 7

// iconFailover times from the fault until the router follows another supervisor.
func iconFailover(ctx context.Context, b *Bench) error {
	killed := Row{Name: "failover, worst of 7, leader killed", Unit: "s", LowerIsBetter: true, Target: 3}
	cut := Row{Name: "failover, worst of 7, leader and its etcd cut off", Unit: "s", LowerIsBetter: true, Target: 3}
	if !b.Wants(killed.Name, cut.Name) {
		return nil
	}
	program, err := exec.LookPath("etcd")
	if err != nil {
		b.Notef("no failover: it needs the program etcd")
		return nil //nolint:nilerr // the other rows stand
	}
	return withFailoverLab(ctx, b, program, func(l failoverLab) error {
		return errors.Join(
			l.measure(ctx, b, killed, l.Kill, l.Restart),
			l.measure(ctx, b, cut,
				func(ctx context.Context, node string) error { return l.Cut(ctx, node, "lan") },
				func(ctx context.Context, node string) error { return l.Heal(ctx, node, "lan") }))
	})
}

type failoverLab struct {
	*testnet.Namespaces
	router *rpc.Client
}

func withFailoverLab(ctx context.Context, b *Bench, program string, measure func(failoverLab) error) error {
	var clients, peers []netip.AddrPort
	for i := range byte(etcdtest.Members) {
		host := netip.AddrFrom4([4]byte{10, 9, 0, i + 1})
		clients, peers = append(clients, netip.AddrPortFrom(host, 2379)), append(peers, netip.AddrPortFrom(host, 2380))
	}
	etcd, err := etcdtest.Plan(b.Dir, clients, peers)
	if err != nil {
		return err
	}
	config := filepath.Join(b.Dir, "supervisor.yaml")
	settings := fmt.Sprintf("etcd: {endpoints: [%q, %q, %q], ca: %q, cert: %q, key: %q}\n", etcd.Endpoints[0], etcd.Endpoints[1], etcd.Endpoints[2], etcd.CA, etcd.Cert, etcd.Key)
	plan, err := topology.Parse("failover.clab.yml", []byte(failoverTopology))
	if err := errors.Join(err, os.WriteFile(config, []byte(settings), 0o600)); err != nil {
		return err
	}
	var l failoverLab
	if l.Namespaces, err = testnet.Up(ctx, plan, testnet.Options{Binary: b.Tendril(), Configs: map[string]string{"r1": config, "r2": config, "r3": config}}); err != nil {
		return err
	}
	defer l.Close()
	var members sync.WaitGroup
	defer members.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for i := range etcdtest.Members {
		members.Go(func() {
			if _, err := l.Output(ctx, "r"+strconv.Itoa(i+1), append([]string{program}, etcd.Args(i)...)...); ctx.Err() == nil {
				b.Notef("etcd ended: %v", err)
			}
		})
	}
	if l.router, err = l.Client("r4"); err != nil {
		return err
	}
	defer l.router.Close()
	for _, node := range []string{"r2", "r3"} {
		if _, err := l.follows(ctx, ""); err != nil {
			return err
		}
		if _, err := l.Output(ctx, "r4", "tendril", "supervisor", "add", node); err != nil {
			return err
		}
		if err := errors.Join(l.Kill(ctx, node), l.Restart(ctx, node), l.Converge(ctx)); err != nil {
			return err
		}
	}
	return measure(l)
}

// follows returns the router's supervisor once that is an elected one other than old.
func (l failoverLab) follows(ctx context.Context, old string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	for {
		status, err := cluster.OpStatus.Call(ctx, l.router, struct{}{})
		if err != nil || status.Term > 0 && status.Leader != old {
			return status.Leader, err
		}
		_ = wait.For(ctx, 10*time.Millisecond) // the call sees the context end
	}
}

func (l failoverLab) measure(ctx context.Context, b *Bench, row Row, fault, repair func(context.Context, string) error) error {
	if !b.Wants(row.Name) {
		return nil
	}
	var times []float64
	for range failoverRounds {
		_ = wait.For(ctx, 5*time.Second) // for the last one to be a candidate again
		old, err := l.follows(ctx, "")
		if err != nil {
			return err
		}
		began := time.Now()
		if err := fault(ctx, old); err != nil {
			return err
		}
		if _, err := l.follows(ctx, old); err != nil {
			return fmt.Errorf("after %s: %w", old, err)
		}
		times = append(times, rounded(time.Since(began).Seconds()))
		if err := errors.Join(repair(ctx, old), l.Converge(ctx)); err != nil {
			return err
		}
	}
	b.Notef("%s: %s", row.Name, strings.Trim(fmt.Sprint(times), "[]"))
	row.Tendril = slices.Max(times)
	b.Report(row)
	return nil
}
