package main

import (
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/nma/outside"
)

func (c *cli) mcpCommand() *cobra.Command {
	const issue = "tendril credential issue assistant --kind agent --role propose --out ."
	return &cobra.Command{
		Use:   "mcp --cert FILE --key FILE",
		Short: "Let a desktop assistant read the network and propose changes",
		Long: `Serve the Model Context Protocol on standard input and output, for an assistant
that starts this command. Its credential may hold no role but propose and
read-only, so it can never approve what it proposes.`,
		Example: "  " + issue + "\n  tendril mcp --cert assistant.pem --key assistant.key",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if c.cert == "" {
				return usagef("an assistant needs a credential of its own, as --cert and --key. Make one with: %s", issue)
			}
			credential, err := c.credential()
			if err != nil {
				return err
			}
			tooStrong := func(r pki.Role) bool { return r != pki.Propose && r != pki.ReadOnly }
			if !credential.Has(pki.Propose) || slices.ContainsFunc(credential.Roles, tooStrong) {
				return usagef("%s has the roles %s, and an assistant must only propose. Make its credential with: %s",
					credential.Name, pki.List(credential.Roles), issue)
			}
			client, err := c.client()
			if err != nil {
				return err
			}
			err = outside.ServeAssistant(cmd.Context(), io.NopCloser(c.in), keepOpen{c.out}, a2u.NewClient(client))
			if cmd.Context().Err() != nil {
				return nil //nolint:nilerr // a signal is how an assistant ends its servers
			}
			return err
		},
	}
}

type keepOpen struct{ io.Writer }

func (keepOpen) Close() error { return nil }
