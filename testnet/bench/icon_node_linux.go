package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"sync/atomic"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/asa/tools/linux"
)

func init() { role("icon-node", iconNode) }

// The jobs of iconAgent, given as an intent's target.
const (
	iconSpin   = "spin"
	iconIdle   = "idle"
	iconRoutes = "routes"
)

const (
	iconSinkPort   = 9
	iconRouteCount = 1000
)

// iconNode is a whole node with a scripted agent, and a port that swallows data.
func iconNode(ctx context.Context, _ []string) error {
	sink, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", iconSinkPort))
	if err != nil {
		return err
	}
	defer sink.Close()
	go func() {
		for conn, err := sink.Accept(); err == nil; conn, err = sink.Accept() {
			go func() { _, _ = io.Copy(io.Discard, conn) }() // until the sender goes
		}
	}()
	agent := new(iconAgent)
	node, err := asa.Start(ctx, asa.Config{
		StateDir: os.Getenv("TENDRIL_STATE_DIR"), ACP: asa.ACPConfig{Interfaces: []string{"eth*"}},
		Membership: asa.MembershipConfig{Expose: []string{fmt.Sprint(iconSinkPort)}}, Agent: asa.AgentConfig{Agent: agent},
		Tasks: nma.Settings{Concurrency: 1}, // so that one task spins at a time
	})
	if err != nil {
		return err
	}
	agent.gate.Store(node.Gate())
	<-ctx.Done()
	return node.Close()
}

type iconAgent struct{ gate atomic.Pointer[icon.Gate] }

func (*iconAgent) Skills() []a2u.Skill { return nil }

func (a *iconAgent) Think(ctx context.Context, job nma.Job) (nma.Outcome, error) {
	switch job.Intent.Structured.Target {
	case iconSpin:
		// It never looks at ctx. Only the gate's refusal gets through to it.
		job.Desk.Note(nma.Finding{Action: iconSpin})
		for {
			for began := time.Now(); time.Since(began) < time.Millisecond; { //nolint:revive // burning a core is the point
			}
			if err := a.gate.Load().Consult(context.Background(), job.Task); err != nil {
				return nma.Outcome{}, err
			}
		}
	case iconRoutes:
		plan := &icon.Plan{Risk: icon.Low}
		for i := range iconRouteCount {
			route := linux.Route{Destination: netip.PrefixFrom(netip.AddrFrom4([4]byte{198, 18, byte(i >> 8), byte(i)}), 32), Link: linux.Loopback}
			plan.Steps = append(plan.Steps, icon.Step{ID: fmt.Sprint("route-", i), Node: "r1", Action: linux.AddRoute(route)})
		}
		return nma.Outcome{Plan: plan}, nil
	}
	<-ctx.Done()
	return nma.Outcome{}, ctx.Err()
}
