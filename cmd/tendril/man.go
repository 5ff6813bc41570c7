package main

import (
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"

	"github.com/tendril/tendril/internal/version"
)

func (c *cli) manCommand() *cobra.Command {
	return &cobra.Command{
		Use: "man DIRECTORY", Short: "Write a manual page for each command",
		Example: "  tendril man ~/.local/share/man/man1", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := os.MkdirAll(args[0], 0o755); err != nil {
				return err
			}
			root := cmd.Root()
			root.DisableAutoGenTag = true
			// The pages are for whoever reads them, whose default differs.
			root.PersistentFlags().Lookup("state-dir").DefValue = "/var/lib/tendril for root, else ~/.local/state/tendril"
			walk(root, func(cmd *cobra.Command) { cmd.Long = asMarkdown(cmd.Long) })
			return doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "Tendril " + version.String(), Manual: "Tendril"}, args[0])
		},
	}
}

// asMarkdown keeps the indented lines of help text apart: cobra reads it as
// Markdown, which would run them together.
func asMarkdown(help string) string {
	var text strings.Builder
	indented := false
	for line := range strings.Lines(help) {
		if now := strings.HasPrefix(line, "  "); now != indented {
			indented = now
			text.WriteString("\n")
		}
		if indented {
			text.WriteString("  ")
		}
		text.WriteString(line)
	}
	return text.String()
}
