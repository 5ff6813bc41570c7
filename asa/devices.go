package asa

import (
	"context"
	"fmt"

	"github.com/tendril/tendril/asa/nma/incident"
	"github.com/tendril/tendril/asa/tools/netconf"
	"github.com/tendril/tendril/internal/vault"
)

// DevicesConfig lists the NETCONF devices that the node manages beside its own router.
type DevicesConfig []netconf.Device

// wireDevices comes before the gate, which takes its tools once. It also opens
// the vault, through which alone a secret reaches a device.
func (n *Node) wireDevices(context.Context) (err error) {
	if n.vault, err = vault.Open(n.db, n.dir); err != nil {
		return err
	}
	n.vault.Join(n.mux, n.peers)
	if len(n.cfg.Devices) == 0 {
		return nil
	}
	tool, err := netconf.New(n.cfg.Devices)
	if err != nil {
		return fmt.Errorf("devices: %w", err)
	}
	n.onClose(tool.Close)
	n.tools = append(n.tools, n.vault.Guard(tool))
	return nil
}

// wireIncidents takes incidents before any other agent sees them.
func (n *Node) wireIncidents(context.Context) error {
	if len(n.cfg.Devices) == 0 && n.cfg.Agent.Agent != nil {
		return nil // the embedder's agent may have its own way with incidents
	}
	agent := &incident.Agent{Node: n.Name(), Gate: n.gate, Next: n.agent}
	for _, device := range n.cfg.Devices {
		agent.Devices = append(agent.Devices, device.Name)
	}
	n.agent, n.hooks.Recheck = agent, agent.Recheck
	return nil
}
