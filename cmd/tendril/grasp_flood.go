package main

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/grasp/wire"
	"github.com/tendril/tendril/internal/byhand"
	"github.com/tendril/tendril/rendezvous/local"
)

func (c *cli) graspFlood() *cobra.Command {
	var a grasp.Announcement
	var value jsonValues
	cmd := &cobra.Command{
		Use:     "flood NAME --value JSON",
		Short:   "Send a value to every node",
		Example: `  tendril grasp flood example.org:news --value '"up"' --ttl 3m --every 1m`,
		Args:    cobra.ExactArgs(1),
	}
	flags := cmd.Flags()
	flags.Var(&value, "value", "the value to send")
	ttl := flags.Duration("ttl", time.Minute, "let nodes keep it for this long; 0 is for ever")
	every := flags.Duration("every", 0, "send it again at this `interval`, until interrupted")
	flags.TextVar(&a.Locator, "locator", grasp.Locator{}, "tag it with this `locator`; nodes keep one value for each")
	flags.Uint8Var(&a.LoopCount, "loop-count", defaultLoopCount, "go at most `N` hops")
	_ = cmd.MarkFlagRequired("value") // the flag exists
	return c.withGRASP(cmd, func(ctx context.Context, agent *local.Client, name string) error {
		a.Name, a.Value = name, value.last()
		for again := time.Tick(*every); ; {
			if err := agent.Flood(ctx, *ttl, a); err != nil || again == nil {
				return err
			}
			select {
			case <-again:
			case <-ctx.Done():
				return nil
			}
		}
	})
}

func (c *cli) graspWatch() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "watch NAME",
		Short: "Print an objective's floods",
		Long: `Print the flooded values that the node holds, then each new one, until interrupted.
Exits 1 if --timeout passes with none, or with fewer than --count.`,
		Example: "  tendril grasp watch example.org:news --count 1 --timeout 5s",
		Args:    cobra.ExactArgs(1),
	}
	count := cmd.Flags().Uint("count", 0, "stop after `N` values")
	timeout := cmd.Flags().Duration("timeout", 0, "stop after this long")
	return c.withGRASP(cmd, func(ctx context.Context, agent *local.Client, name string) error {
		watching, cancel := context.WithCancel(ctx)
		defer cancel()
		if *timeout > 0 {
			defer time.AfterFunc(*timeout, cancel).Stop()
		}
		seen := uint(0)
		for f, err := range agent.Watch(watching, name) {
			if c.noteOverrun(err) {
				continue
			} else if err == nil {
				err = c.printFlooded(f)
			}
			if seen++; err != nil || seen == *count {
				return err
			}
		}
		if seen < max(*count, 1) && ctx.Err() == nil {
			return fmt.Errorf("%d floods of %q came in %v", seen, name, *timeout)
		}
		return nil
	})
}

func (c *cli) noteOverrun(err error) bool {
	overrun := errors.Is(err, grasp.ErrOverrun)
	if overrun {
		fmt.Fprintln(c.err, "tendril: some were missed, because they came faster than they were read")
	}
	return overrun
}

func (c *cli) printFlooded(f local.Flooded) error {
	value, at := byhand.JSON(f.Value), ""
	if !f.Locator.IsZero() {
		at = "  at " + f.Locator.String()
	}
	return c.printEither(struct {
		Name      string         `json:"name"`
		Value     jsontext.Value `json:"value"`
		Initiator netip.Addr     `json:"initiator"`
		Locator   grasp.Locator  `json:"locator,omitzero"`
		Network   string         `json:"network"`
		Expires   time.Time      `json:"expires,omitzero"`
	}{f.Name, value, f.Initiator, f.Locator, f.Network, f.Expires}, "%s  from %v%s", value, f.Initiator, at)
}

func (c *cli) graspTrace() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "trace",
		Short: "Print the node's GRASP messages, decoded",
		Long: `Print each GRASP message that the node sends (>) or receives (<), with the names
of RFC 8990, until interrupted. Items on a channel are not GRASP messages.`,
		Example: "  tendril grasp trace --plain-only",
		Args:    cobra.NoArgs,
	}
	return c.withGRASP(cmd, func(ctx context.Context, agent *local.Client, _ string) error {
		for t, err := range agent.Trace(ctx) {
			if c.noteOverrun(err) {
				continue
			} else if err == nil {
				err = c.printTraced(t)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (c *cli) printTraced(t local.Traced) error {
	m, err := wire.Parse(t.Data)
	kind, text := m.Type.String(), m.String()
	if err != nil {
		kind, text = "", fmt.Sprintf("%v: %.64x", err, t.Data)
	}
	where := []string{"<"}
	if t.Direction == grasp.Sent {
		where[0] = ">"
	}
	if t.Link != 0 {
		where = append(where, fmt.Sprintf("link %d", t.Link))
	}
	if t.Peer.IsValid() {
		where = append(where, t.Peer.String())
	}
	return c.printEither(struct {
		Time      time.Time       `json:"time"`
		Network   string          `json:"network"`
		Direction grasp.Direction `json:"direction"`
		Link      grasp.Link      `json:"link,omitzero"`
		Peer      netip.AddrPort  `json:"peer,omitzero"`
		Type      string          `json:"type,omitzero"`
		Message   string          `json:"message"`
		Hex       string          `json:"hex"`
	}{t.Time, t.Network, t.Direction, t.Link, t.Peer, kind, text, hex.EncodeToString(t.Data)},
		"%s %s %s  %s", t.Time.Format("15:04:05.000000"), t.Network, strings.Join(where, " "), text)
}
