package main

import (
	"bytes"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/tendril/tendril/asa/icon/redact"
	"github.com/tendril/tendril/internal/textfile"
)

const maxRedactBytes = 64 << 20

func (c *cli) redactCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "redact",
		Short: "Copy standard input to standard output without its secrets",
		Long: `Copy standard input to standard output, with each password, key, token, SNMP
community, e-mail address and telephone number replaced by ` + redact.Mask + `.
Addresses, interfaces and all else stay. It needs no node.`,
		Example: "  tendril redact < r1.cfg > r1-shareable.cfg",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			// It is read whole, since a secret may span lines.
			text, err := io.ReadAll(io.LimitReader(c.in, maxRedactBytes+1))
			if err == nil && len(text) > maxRedactBytes {
				err = fmt.Errorf("it is over the limit of %d MiB: split it", maxRedactBytes>>20)
			} else if err == nil && bytes.IndexByte(text, 0) >= 0 {
				// In UTF-16 no secret would be found. Any other text keeps its bytes.
				text, err = textfile.Read(bytes.NewReader(text), maxRedactBytes)
			}
			if err != nil {
				return fmt.Errorf("standard input: %w", err)
			}
			_, err = io.WriteString(c.out, redact.Text(string(text)))
			return err
		},
	}
}
