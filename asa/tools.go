package asa

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/tools/frr"
	"github.com/tendril/tendril/asa/tools/linux"
)

// ToolsConfig says what the gate may touch.
type ToolsConfig struct {
	// Kernel is the router that the node manages. Nil is the network namespace
	// that the node runs in, or no router on a system other than Linux.
	Kernel linux.Kernel `yaml:"-"`
	// FRR is the directory of FRR's vty sockets, such as /var/run/frr. Empty
	// means [FRRDir] in the state directory, which only a lab makes.
	FRR string `yaml:"frr"`
	// Extra are further tools. One with the name of a built-in tool replaces it.
	Extra []icon.Tool `yaml:"-"`
}

// FRRDir is the directory, within the state directory, in which a node looks
// for FRR's sockets unless it is told of another.
const FRRDir = "frr"

type toolsPart struct {
	tools []icon.Tool
}

func (n *Node) wireTools(ctx context.Context) error {
	n.tools = slices.Clone(n.cfg.Tools.Extra)
	if slices.ContainsFunc(n.tools, func(t icon.Tool) bool { return t.Name() == linux.Name }) {
		return nil
	}
	return n.wireLinux(ctx, n.cfg.Tools.Kernel)
}

func (n *Node) wireLinux(ctx context.Context, kernel linux.Kernel) error {
	if kernel == nil {
		own, err := linux.OpenNetlink()
		if errors.Is(err, linux.ErrNotLinux) {
			n.logger.Info("managing no router", "reason", err)
			return nil
		} else if err != nil {
			return err
		}
		n.onClose(own.Close)
		kernel = own
	}
	tool, err := linux.Open(ctx, kernel, n.db, n.log)
	if err != nil {
		return err
	}
	daemons, err := frr.Open(ctx, cmp.Or(n.cfg.Tools.FRR, filepath.Join(n.cfg.StateDir, FRRDir)), n.db)
	if err != nil {
		return err
	}
	n.tools = append(n.tools, tool)
	if !slices.ContainsFunc(n.tools, func(t icon.Tool) bool { return t.Name() == frr.Name }) {
		n.tools = append(n.tools, daemons)
	}
	// What a person has accepted, the gate must stop putting back.
	tool.Register(n.mux, daemons, func(ctx context.Context, keys ...string) error { return n.gate.Disown(ctx, keys...) })
	n.run("router watch", func(ctx context.Context) error {
		tool.Run(ctx, n.logger)
		return nil
	})
	return nil
}
