package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tendril/tendril/acp/enrol"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/membership"
	"github.com/tendril/tendril/internal/show"
	"github.com/tendril/tendril/internal/statedir"
	"github.com/tendril/tendril/rendezvous/rpc"
)

func (c *cli) membershipCommands() []*cobra.Command {
	return []*cobra.Command{c.initCommand(), c.inviteCommand(), c.joinCommand(), c.revokeCommand(), c.credentialCommand(), c.dialCommand()}
}

func (c *cli) initCommand() *cobra.Command {
	var name, domain, caCert, caKey string
	var lifetime time.Duration
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Start a new domain, with this node as its supervisor",
		Long: `Make the state directory of a new domain's first node, which is its supervisor
and certificate authority. It also holds ca.pem, and the credential of the first
operator in operator.pem and operator.key.`,
		Example: "  tendril init\n  tendril init --domain acp.example.net --name r1 --ca-cert issuing.pem --ca-key issuing.key",
		Args:    cobra.NoArgs,
	}
	flags := cmd.Flags()
	flags.StringVar(&name, "name", "", "the node's `name` (default: the host's)")
	flags.StringVar(&domain, "domain", "tendril.internal", "the domain's `name`, which is never looked up")
	flags.StringVar(&caCert, "ca-cert", "", "sign with the existing CA whose certificate is in this `file`")
	flags.StringVar(&caKey, "ca-key", "", "the `file` with that CA's key, which is copied into the state directory")
	flags.DurationVar(&lifetime, "certificate-lifetime", pki.NodeLifetime, "how long nodes' certificates last; they renew by themselves")
	cmd.MarkFlagsRequiredTogether("ca-cert", "ca-key")
	cmd.RunE = func(*cobra.Command, []string) error {
		name, err := c.newNodeName(name)
		if err != nil {
			return err
		}
		authority, err := newAuthority(domain, caCert, caKey)
		if err != nil {
			return err
		}
		if err := authority.SetNodeLifetime(lifetime); err != nil {
			return usagef("--certificate-lifetime: %w", err)
		}
		dir, err := statedir.Init(c.stateDir, authority, name)
		if err != nil {
			return err
		}
		return c.printNewNode(dir, "Start it with `tendril run --interface NAME`, and add nodes with `tendril invite`.")
	}
	return cmd
}

func newAuthority(domain, certPath, keyPath string) (*pki.Authority, error) {
	if certPath == "" {
		return pki.NewAuthority(domain)
	}
	cert, err := pki.ReadCertificate(certPath)
	if err != nil {
		return nil, err
	}
	key, err := pki.ReadKey(keyPath)
	if err != nil {
		return nil, err
	}
	return pki.OpenAuthority(domain, cert, key, new(pki.MemoryLedger))
}

// newNodeName returns the name for a node that is about to be made on this machine.
func (c *cli) newNodeName(given string) (string, error) {
	if c.server != "" {
		return "", usagef("this command makes a node on this machine, so it takes no --server")
	}
	host, _ := os.Hostname() // without one, the check below asks for --name
	host, _, _ = strings.Cut(host, ".")
	name := cmp.Or(given, c.node, host)
	if err := pki.CheckName(name); err != nil {
		return "", usagef("--name: %w", err)
	}
	return name, nil
}

func (c *cli) printNewNode(dir *statedir.Dir, next string) error {
	keyring, err := dir.Keyring()
	if err != nil {
		return err
	}
	node := keyring.Node()
	made := struct {
		Node     string     `json:"node"`
		Domain   string     `json:"domain"`
		Address  netip.Addr `json:"address"`
		StateDir string     `json:"state-dir"`
	}{node.Name, node.Domain, node.Address, dir.Path()}
	role := "a member"
	if node.Has(pki.Supervisor) {
		role = "the supervisor"
	}
	return c.printEither(made, "%s is %s of %s, with the ACP address %s.\nIts state is in %s.\n%s", node.Name, role, node.Domain, node.Address, dir.Path(), next)
}

func (c *cli) inviteCommand() *cobra.Command {
	var valid time.Duration
	cmd := &cobra.Command{
		Use:   "invite [NAME]",
		Short: "Print a token that lets one node join",
		Long: `Print a one-time token for "tendril join". With NAME, the new node gets that
name; without, it names itself. Keep the token secret until it has been used.`,
		Example: "  tendril invite r2",
		Args:    cobra.MaximumNArgs(1),
	}
	cmd.Flags().DurationVar(&valid, "valid", time.Hour, "how long the token lasts")
	cmd.RunE = c.atSupervisor(func(ctx context.Context, supervisor *rpc.Client, args []string) error {
		seconds, err := validSeconds(valid)
		if err != nil {
			return err
		}
		invitation, err := membership.OpInvite.Call(ctx, supervisor, membership.InviteInput{Node: cmp.Or(args...), Seconds: seconds})
		if err != nil {
			return err
		}
		if c.json {
			return c.printJSON(invitation)
		}
		if _, err = fmt.Fprintln(c.out, show.Line(invitation.Token)); err == nil && show.IsTerminal(c.out) {
			fmt.Fprintf(c.err, "On the new node, within %v: tendril join --interface NAME TOKEN\n", valid)
		}
		return err
	})
	return cmd
}

func validSeconds(d time.Duration) (uint32, error) {
	if d < time.Second || d/time.Second > math.MaxUint32 {
		return 0, usagef("--valid %v is out of range: use from 1s to 100 years", d)
	}
	return uint32(d / time.Second), nil
}

// atSupervisor runs a command with a client of the supervisor, whichever node the flags name.
func (c *cli) atSupervisor(run func(context.Context, *rpc.Client, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		supervisor, done, err := c.supervisor(cmd.Context())
		if err != nil {
			return err
		}
		defer done()
		return run(cmd.Context(), supervisor, args)
	}
}

func (c *cli) supervisor(ctx context.Context) (_ *rpc.Client, done func(), err error) {
	if c.server != "" {
		client, err := c.client()
		if err == nil {
			client, err = membership.Supervisor(ctx, client)
		}
		return client, func() {}, err
	}
	dir, err := c.dir()
	if err != nil {
		return nil, nil, err
	}
	if c.cert == "" && c.key == "" {
		return membership.Connect(ctx, dir, nil)
	}
	credential, err := c.credential()
	if err != nil {
		return nil, nil, err
	}
	return membership.Connect(ctx, dir, &credential)
}

func (c *cli) joinCommand() *cobra.Command {
	var pledge membership.Pledge
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "join TOKEN",
		Short: "Join a domain through any neighbour that is a member",
		Long: `Enrol this machine with a token from "tendril invite". It needs only a cable to
a running member: no address, DNS or copied files. A TOKEN of "-" is read from
standard input, which keeps it out of the process list.`,
		Example: "  tendril join --interface eth1 tendril1-...",
		Args:    cobra.ExactArgs(1),
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&pledge.Interfaces, "interface", nil, "look for a member on interfaces of this `name` or glob (repeatable)")
	flags.StringVar(&pledge.Name, "name", "", "the node's `name`, unless the invitation has one (default: the host's)")
	flags.DurationVar(&timeout, "timeout", 30*time.Second, "how long to keep trying")
	fromEnvironment(flags, "interface")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		token, err := c.readToken(args[0])
		if err != nil {
			return err
		}
		if len(pledge.Interfaces) == 0 {
			return usagef("no interface is used unless it is named: add --interface NAME for the link to a member, or --interface '*' for all")
		}
		if pledge.Name, err = c.newNodeName(pledge.Name); err != nil {
			return err
		}
		pledge.StateDir = c.stateDir
		pledge.Failed = func(err error) { fmt.Fprintln(c.err, "still trying:", show.Line(err.Error())) }
		ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
		defer cancel()
		dir, err := pledge.Join(ctx, token)
		if err != nil {
			return err
		}
		return c.printNewNode(dir, fmt.Sprintf("Start it with `tendril run --interface '%s'`.", strings.Join(pledge.Interfaces, ",")))
	}
	return cmd
}

func (c *cli) readToken(text string) (enrol.Token, error) {
	if text == "-" {
		input, err := c.readInput("-", 1024)
		if err != nil {
			return enrol.Token{}, err
		}
		text = string(input)
	}
	return enrol.ParseToken(text)
}
