package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/cobra"

	"github.com/tendril/tendril/acp"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/dial"
	"github.com/tendril/tendril/asa/icon/redact"
	"github.com/tendril/tendril/internal/heap"
	"github.com/tendril/tendril/internal/version"
	"github.com/tendril/tendril/rendezvous/rpc"
)

const defaultListen = "127.0.0.1:8443"

func (c *cli) runCommands() []*cobra.Command {
	var given asa.Config
	var file string
	var level slog.Level
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the node, in the foreground",
		Long: `Run the node until it is interrupted. It uses no interface that is not named.
A flag wins over its environment variable, and both win over the config file.`,
		Example: "  tendril run --interface 'eth*'\n  tendril run --config /etc/tendril/tendril.yaml",
		Args:    cobra.NoArgs,
	}
	flags := cmd.Flags()
	flags.StringVar(&given.API.Listen, "listen", defaultListen, "serve RESTCONF at this `address`; \"\" turns it off")
	flags.StringSliceVar(&given.ACP.Interfaces, "interface", nil, "form the ACP on interfaces of this `name` or glob (repeatable)")
	flags.StringSliceVar(&given.GRASP.Plain, "plain", nil, "also speak GRASP with no security on this `interface` (repeatable)")
	flags.StringVar(&given.API.NETCONF, "netconf", "", "also serve NETCONF over SSH at this `address`")
	flags.StringVar(&given.API.YANGDir, "yang-dir", "", "serve the IETF's YANG modules from this `directory`")
	flags.StringVar(&given.GRASP.Socket, "grasp-socket", "", "serve outside GRASP agents at this `path`, or \"none\" (default: beside the state directory)")
	flags.StringArrayVar(&given.Membership.Expose, "expose", nil, "let 'tendril dial' reach this `port`, or PORT=ADDRESS:PORT, PORT=unix:PATH or PORT=exec:COMMAND (repeatable)")
	flags.StringVar(&given.Telemetry.Listen, "metrics-listen", "", "also serve metrics and health at this `address`, over plain HTTP and to anyone")
	flags.StringVar(&given.Telemetry.OTLP.Endpoint, "otlp-endpoint", "", "send traces to the OTLP/HTTP collector at this `URL`")
	flags.BoolVar(&given.Telemetry.OTLP.Content, "otlp-content", false, "put intents, thoughts, arguments and diffs into traces, with secrets redacted")
	flags.StringVar(&file, "config", "", "read settings from this YAML `file` (default: tendril/tendril.yaml in /etc or ~/.config, unless --state-dir is given)")
	flags.TextVar(&level, "log-level", slog.LevelInfo, "log at this `level` and above: debug, info, warn or error")
	fromEnvironment(flags, "listen", "interface", "plain", "netconf", "yang-dir", "grasp-socket", "expose", "metrics-listen", "otlp-endpoint", "otlp-content", "config", "log-level")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := checkRunFlags(given); err != nil {
			return usagef("%v", err)
		}
		given.StateDir = c.stateDir
		cfg := given
		if file = cmp.Or(file, c.usualConfigFile(cmd)); file != "" {
			if err := cfg.ReadFile(file); err != nil {
				return err
			}
		}
		for name, restore := range map[string]func(){
			"state-dir":      func() { cfg.StateDir = given.StateDir },
			"listen":         func() { cfg.API.Listen = given.API.Listen },
			"interface":      func() { cfg.ACP.Interfaces = given.ACP.Interfaces },
			"plain":          func() { cfg.GRASP.Plain = given.GRASP.Plain },
			"grasp-socket":   func() { cfg.GRASP.Socket = given.GRASP.Socket },
			"expose":         func() { cfg.Membership.Expose = given.Membership.Expose },
			"netconf":        func() { cfg.API.NETCONF = given.API.NETCONF },
			"yang-dir":       func() { cfg.API.YANGDir = given.API.YANGDir },
			"metrics-listen": func() { cfg.Telemetry.Listen = given.Telemetry.Listen },
			"otlp-endpoint":  func() { cfg.Telemetry.OTLP.Endpoint = given.Telemetry.OTLP.Endpoint },
			"otlp-content":   func() { cfg.Telemetry.OTLP.Content = given.Telemetry.OTLP.Content },
		} {
			if cmd.Flags().Changed(name) {
				restore()
			}
		}
		options := &slog.HandlerOptions{Level: level}
		var handler slog.Handler = slog.NewTextHandler(c.err, options)
		if c.json {
			handler = slog.NewJSONHandler(c.err, options)
		}
		cfg.Logger = slog.New(redact.Handler(handler))
		return serve(cmd.Context(), cfg)
	}
	return []*cobra.Command{cmd}
}

// checkRunFlags finds the values that are wrong on any machine. It has the parts
// of a node judge their own, on instances that never run.
func checkRunFlags(given asa.Config) error {
	_, interfaces := acp.New(acp.Config{Interfaces: given.ACP.Interfaces})
	var endpoint error
	if otlp := given.Telemetry.OTLP; otlp.Endpoint != "" {
		_, endpoint = otlp.URL()
	}
	return cmp.Or(interfaces, endpoint, dial.Register(rpc.NewMux(), "", given.Membership.Expose, nil),
		checkAddress("--listen", given.API.Listen), checkAddress("--netconf", given.API.NETCONF), checkAddress("--metrics-listen", given.Telemetry.Listen))
}

func checkAddress(flag, address string) error {
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = net.LookupPort("tcp", port)
	}
	if err != nil && address != "" {
		return fmt.Errorf("%s takes HOST:PORT, such as %s or [::1]:8443, and not %q", flag, defaultListen, address)
	}
	return nil
}

func serve(ctx context.Context, cfg asa.Config) error {
	go heap.Pace(ctx)
	node, err := asa.Start(ctx, cfg)
	if err != nil {
		return err
	}
	tellSystemd := func(state string) {
		if _, err := daemon.SdNotify(false, state); err != nil {
			cfg.Logger.Warn("cannot reach systemd", "error", err)
		}
	}
	cfg.Logger.Info("ready", "node", node.Name(), "version", version.String())
	tellSystemd(daemon.SdNotifyReady)
	defer context.AfterFunc(ctx, func() {
		tellSystemd(daemon.SdNotifyStopping)
		node.Close() // Wait returns the same error
	})()
	return node.Wait()
}
