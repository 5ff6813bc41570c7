package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/membership"
	"github.com/tendril/tendril/internal/show"
	"github.com/tendril/tendril/rendezvous/rpc"
)

func (c *cli) credentialCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "credential",
		Short:   "Issue, list and revoke the credentials of people, systems and agents",
		Example: "  tendril credential issue alice --role approve --out .\n  tendril credential list",
	}
	cmd.AddCommand(c.issueCommand(), c.listCredentialsCommand(), c.revokeCommand())
	return cmd
}

func (c *cli) issueCommand() *cobra.Command {
	var in membership.IssueInput
	var roles []string
	var kind, out string
	var valid time.Duration
	cmd := &cobra.Command{
		Use:   "issue NAME --role ROLE... --out DIR",
		Short: "Write a new credential to DIR/NAME.pem and DIR/NAME.key",
		Long: `Write a new credential to DIR/NAME.pem and DIR/NAME.key, with the domain's ca.pem.
The key is made here and sent nowhere. One NAME may have several credentials, but
not all five duties between them without --all-duties.`,
		Example: "  tendril credential issue alice --role approve --role intervene --out ~/alice\n" +
			"  tendril credential issue oss --kind system --role propose --tenant blue --out .",
		Args: cobra.ExactArgs(1),
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&roles, "role", nil, "a `role` to grant (repeatable): "+pki.List(pki.Roles()))
	flags.StringVar(&kind, "kind", string(pki.Person), "the `kind` of holder: "+pki.List(pki.Kinds()))
	flags.StringVar(&in.Identity.Tenant, "tenant", "", "confine it to the `tenant` of this name")
	flags.StringVar(&out, "out", ".", "write the files to this `directory`")
	flags.DurationVar(&valid, "valid", pki.CredentialLifetime, "how long it lasts")
	flags.StringVar(&in.AllDuties, "all-duties", "", "let NAME hold all of "+pki.List(pki.Duties())+", and record this `reason`")
	cmd.RunE = c.atSupervisor(func(ctx context.Context, supervisor *rpc.Client, args []string) (err error) {
		in.Identity.Name, in.Identity.Kind = args[0], pki.Kind(strings.ToLower(kind))
		for _, role := range roles {
			in.Identity.Roles = append(in.Identity.Roles, pki.Role(strings.ToLower(strings.TrimSpace(role))))
		}
		if err := in.Identity.Check(); err != nil {
			return usagef("%w", err)
		}
		if flags.Changed("tenant") && in.Identity.Tenant == "" {
			return usagef("--tenant is empty: name a tenant, or leave the flag out for a credential that sees all of them")
		}
		if in.Seconds, err = validSeconds(valid); err != nil {
			return err
		}
		issued, err := membership.Issue(ctx, supervisor, in, out)
		if err != nil {
			return err
		}
		return c.printEither(issued, "Issued to the %s %s until %s, with the roles %s.\nUse it with --cert %s --key %s",
			issued.Kind, issued.Name, issued.Expires.Format(time.DateOnly), pki.List(issued.Roles), issued.CertificateFile, issued.KeyFile)
	})
	return cmd
}

func (c *cli) listCredentialsCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use: "list", Short: "List the credentials that have been issued", Example: "  tendril credential list --all", Args: cobra.NoArgs,
	}
	cmd.Flags().BoolVar(&all, "all", false, "include the certificates of nodes and their built-in agents")
	cmd.RunE = c.atSupervisor(func(ctx context.Context, supervisor *rpc.Client, _ []string) error {
		records, err := membership.OpList.Call(ctx, supervisor, struct{}{})
		if err != nil {
			return err
		}
		return printList(c, slices.DeleteFunc(records.Certificates, func(r pki.Record) bool {
			_, builtIn := r.Home()
			return !all && (builtIn || r.Kind == pki.Node)
		}), show.Credentials)
	})
	return cmd
}

func (c *cli) revokeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "revoke NAME",
		Short: "Take a node or a credential out of the whole domain",
		Long: `Revoke every certificate of the node, person, system or agent NAME, or the one
credential whose serial number is given instead. Every node closes its
connections, and a node that is away learns of it when it returns. This cannot
be taken back, but the name can be invited or issued again.`,
		Example: "  tendril revoke r7\n  tendril revoke alice",
		Args:    cobra.ExactArgs(1),
		RunE: c.atSupervisor(func(ctx context.Context, supervisor *rpc.Client, args []string) error {
			revoked, err := membership.OpRevoke.Call(ctx, supervisor, membership.RevokeInput{Name: args[0]})
			if err != nil {
				return err
			}
			return printList(c, revoked.Certificates, show.Credentials)
		}),
	}
}
