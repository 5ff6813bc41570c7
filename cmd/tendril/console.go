package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tendril/tendril/asa/console"
	"github.com/tendril/tendril/rendezvous/rpc"
)

func (c *cli) consoleCommands() []*cobra.Command {
	opts := consoleOptions{}
	cmd := &cobra.Command{
		Use: "console", Short: "Print a one-time link to the web console", Args: cobra.NoArgs,
		Long: `Print a link that lets one browser into the web console, with your roles and tenant.
The local node serves the page on its loopback. With --server or --port this
command stays, and relays the page to this machine's loopback.`,
		Example: "  tendril console\n  tendril console --server r1:8443 --cert ann.pem --key ann.key --ca ca.pem",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := opts.check(c); err != nil {
				return err
			}
			client, err := c.client()
			if err != nil {
				return err
			}
			if c.server != "" || cmd.Flags().Changed("port") {
				return c.relayConsole(cmd.Context(), client, opts)
			}
			link, err := console.Open(cmd.Context(), client, opts.lifetime)
			if err != nil {
				return err
			}
			return c.printLink(link, whereLinkWorks())
		},
	}
	opts.addFlags(cmd)
	return []*cobra.Command{cmd, c.queueCommand()}
}

type consoleOptions struct {
	lifetime time.Duration
	port     uint16
}

func (o *consoleOptions) addFlags(cmd *cobra.Command) {
	cmd.Flags().DurationVar(&o.lifetime, "for", console.DefaultLifetime, "end the session after this `duration`, 24h at most")
	cmd.Flags().Uint16Var(&o.port, "port", 0, "relay the page on this `port` of loopback")
}

func (o consoleOptions) check(c *cli) error {
	if c.node != "" { // the node between would see the session's secrets
		return usagef("every node's console shows the whole domain, so --node is not needed; for another node's, use --server")
	}
	if o.lifetime <= 0 || o.lifetime > rpc.MaxDelegation {
		return usagef("--for is %v; it must be above 0 and at most %v", o.lifetime, rpc.MaxDelegation)
	}
	return nil
}

// whereLinkWorks has advice if the browser is likely to be on another loopback than the node.
func whereLinkWorks() string {
	switch {
	case strings.HasPrefix(os.Getenv("TENDRIL_STATE_DIR"), os.Getenv("TENDRIL_LAB")+"/") && os.Getenv("TENDRIL_LAB") != "":
		return "It works only inside this node of the lab. For your browser, run 'tendril lab console' outside."
	case os.Getenv("SSH_CONNECTION") != "":
		return "It works only on this machine: forward its port with 'ssh -L', or run 'tendril console --server' on yours."
	}
	return ""
}

func (c *cli) relayConsole(ctx context.Context, client *rpc.Client, opts consoleOptions) error {
	relay, err := console.NewRelay(client, opts.port)
	if err != nil {
		return fmt.Errorf("%w; give --port another number", err)
	}
	defer relay.Close()
	link, err := relay.Open(ctx, opts.lifetime)
	if err != nil {
		return err
	}
	if err := c.printLink(link, "Leave this command running while you use the page. Ctrl-C ends it."); err != nil {
		return err
	}
	ctx, cancel := context.WithDeadline(ctx, link.Expires)
	defer cancel()
	return relay.Run(ctx)
}

// printLink keeps stdout to the link, as in: xdg-open "$(tendril console)".
func (c *cli) printLink(link console.Link, advice string) error {
	if c.json {
		return c.printJSON(link)
	}
	_, err := fmt.Fprintln(c.out, link.URL)
	fmt.Fprintf(c.err, "Open this link within %.0f minutes. It works once, and the session lasts until %s.\n",
		console.LinkLifetime.Minutes(), link.Expires.Local().Format("Mon 15:04"))
	if advice != "" {
		fmt.Fprintln(c.err, advice)
	}
	return err
}
