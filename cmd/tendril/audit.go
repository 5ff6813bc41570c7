package main

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon/audit"
	"github.com/tendril/tendril/internal/show"
)

func (c *cli) auditCommands() []*cobra.Command {
	cmd := &cobra.Command{Use: "audit", Short: "Ask who changed something and why, and check the record", Example: "  tendril audit why 203.0.113.0/24"}
	cmd.AddCommand(c.whyCommand(), c.verifyCommand(), c.exportCommand(), c.clocksCommand(), c.acceptCommand())
	return []*cobra.Command{cmd}
}

// domainCA returns what signatures are checked against.
func (c *cli) domainCA() (*x509.Certificate, error) {
	if c.ca != "" {
		return pki.ReadCertificate(c.ca)
	}
	dir, err := c.dir()
	if err != nil {
		return nil, usagef("give --ca, the ca.pem of the domain's state directory")
	}
	return pki.ReadCertificate(dir.File("ca.pem"))
}

func (c *cli) whyCommand() *cobra.Command {
	return &cobra.Command{
		Use: "why THING", Short: "Go from a route, address, interface or alarm back to the task behind it", Args: cobra.MinimumNArgs(1),
		Example: "  tendril audit why 203.0.113.0/24\n  tendril audit why eth1 on r2\n  tendril audit why 'alarm: loss to 203.0.113.7'",
		RunE: func(cmd *cobra.Command, args []string) error {
			ca, err := c.domainCA()
			if err != nil {
				return err
			}
			x, err := report(cmd.Context(), c, audit.OpWhy, audit.WhyInput{Thing: strings.Join(args, " ")},
				func(w io.Writer, x audit.Explanation) { show.Explanation(w, x, ca) })
			if err != nil {
				return err
			}
			if err := x.Verify(ca); err != nil {
				return fmt.Errorf("%w: run 'tendril audit verify'", err)
			}
			return nil
		},
	}
}

func (c *cli) verifyCommand() *cobra.Command {
	var bundle, database string
	cmd := &cobra.Command{
		Use: "verify [NODE]...", Short: "Check logs against the signed checkpoints that other nodes hold",
		Long: `Check logs against the signed checkpoints that other nodes hold.

It exits 1 if an event was altered or dropped, or a log cut short or rewritten.
With --bundle it needs no node, only the domain's CA certificate.`,
		Example: "  tendril audit verify\n  tendril audit verify r2 --store evidence/tendril.db\n  tendril audit verify --bundle audit.jsonl --ca ca.pem",
		RunE: func(cmd *cobra.Command, nodes []string) error {
			switch {
			case bundle != "" && (database != "" || len(nodes) > 0):
				return usagef("--bundle goes with neither --store nor a node")
			case bundle != "":
				return c.verifyBundle(bundle)
			case database != "" && len(nodes) != 1:
				return usagef("--store needs the name of the node whose database it is")
			case database != "":
				return c.verifyStore(cmd.Context(), database, nodes[0])
			}
			for _, node := range nodes {
				if filepath.Ext(node) == ".jsonl" || strings.Contains(node, "/") {
					return usagef("%q is no node's name; for a file, use --bundle or --store", node)
				}
			}
			v, err := report(cmd.Context(), c, audit.OpVerify, audit.Selection{Nodes: nodes}, show.Verification)
			return cmp.Or(err, verdict(v.Logs))
		},
	}
	cmd.Flags().StringVar(&bundle, "bundle", "", "check this exported `file`, or - for stdin")
	cmd.Flags().StringVar(&database, "store", "", "check this database `file` of a stopped node, or a copy of it")
	return cmd
}

func verdict(logs []audit.Report) error {
	return failedIf(slices.ContainsFunc(logs, func(r audit.Report) bool { return len(r.Problems) > 0 }))
}

func (c *cli) verifyStore(ctx context.Context, path, node string) error {
	ca, err := c.domainCA()
	if err != nil {
		return err
	}
	holdings, err := call(ctx, c, audit.OpCheckpoints, audit.Selection{Nodes: []string{node}})
	if err != nil {
		return err
	}
	if len(holdings.Held) == 0 {
		return fmt.Errorf("%s finds no checkpoint of %q to check the file against: check the name, and ask a supervisor", holdings.By, node)
	}
	found, err := audit.VerifyStore(ctx, path, node, holdings.Held, ca)
	if _, noWAL := os.Stat(path + "-wal"); noWAL != nil && !errors.Is(err, os.ErrNotExist) && (err != nil || len(found.Problems) > 0) {
		fmt.Fprintf(c.err, "There is no %s-wal. If the node had one, copy that too: it holds the latest events.\n", path)
	}
	if err != nil {
		return err
	}
	v := audit.Verification{Scope: holdings.Scope, Logs: []audit.Report{found}}
	return cmp.Or(printAs(c, v, show.Verification), verdict(v.Logs))
}

func (c *cli) verifyBundle(path string) error {
	ca, err := c.domainCA()
	if err != nil {
		return err
	}
	from := c.in
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		from = file
	}
	b, err := audit.VerifyBundle(from, ca)
	if err != nil {
		return fmt.Errorf("%s does not verify: %w", path, err)
	}
	return cmp.Or(printAs(c, b, show.Bundle), verdict(b.Logs))
}

func (c *cli) exportCommand() *cobra.Command {
	var in audit.ExportInput
	var path string
	var since time.Duration
	cmd := &cobra.Command{
		Use: "export [NODE]...", Short: "Write the domain's events as a bundle that verifies offline",
		Example: "  tendril audit export --out audit.jsonl\n  tendril audit export r2 r4 --since 24h --pseudonyms --out for-vendor.jsonl",
		RunE: func(cmd *cobra.Command, nodes []string) error {
			if in.Nodes = nodes; since < 0 {
				return usagef("--since is how far back to go, such as 24h")
			} else if since > 0 {
				in.Since = time.Now().Add(-since)
			}
			client, err := c.client()
			if err != nil {
				return err
			}
			if path == "-" {
				return audit.Export(cmd.Context(), client, in, c.out)
			}
			file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600) // an earlier bundle may be evidence
			if err != nil {
				return fmt.Errorf("%w; give --out the name of a new file", err)
			}
			if err := errors.Join(audit.Export(cmd.Context(), client, in, file), file.Close()); err != nil {
				return errors.Join(err, os.Remove(path))
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&path, "out", "-", "the new `file` to write, or - for stdout")
	cmd.Flags().DurationVar(&since, "since", 0, "only the events of the last `duration`")
	cmd.Flags().BoolVar(&in.Pseudonyms, "pseudonyms", false, "use pseudonyms for addresses and nodes, and leave out prompts and other free text")
	return cmd
}

func (c *cli) clocksCommand() *cobra.Command {
	return &cobra.Command{
		Use: "clocks", Short: "Show each node's time source and offset", Args: cobra.NoArgs, Example: "  tendril audit clocks",
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := report(cmd.Context(), c, audit.OpClocks, struct{}{}, show.Clocks)
			return err
		},
	}
}

func (c *cli) acceptCommand() *cobra.Command {
	var in audit.AcceptInput
	cmd := &cobra.Command{
		Use: "accept NODE", Short: "Take a node's log as it is now, after a restore", Args: cobra.ExactArgs(1),
		Example: "  tendril audit accept r2 --reason 'restored from backup after a disk failure'",
		RunE: func(cmd *cobra.Command, args []string) error {
			if in.Node = args[0]; strings.TrimSpace(in.Reason) == "" {
				return usagef("give --reason, for the record")
			}
			_, err := report(cmd.Context(), c, audit.OpAccept, in, func(w io.Writer, out audit.Accepted) { show.Accepted(w, in.Node, out) })
			return err
		},
	}
	cmd.Flags().StringVar(&in.Reason, "reason", "", "the `reason`, for the record")
	return cmd
}
