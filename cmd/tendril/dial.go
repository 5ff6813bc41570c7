package main

import (
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tendril/tendril/asa/dial"
)

func (c *cli) dialCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "dial NODE:PORT",
		Short: "Join stdin and stdout to a port that a node exposes",
		Long: `Carry a byte stream across the ACP to a port of NODE, whatever state the data
plane is in. The node must expose the port (see "tendril run --expose"), and the
credential must have the role dial.`,
		Example: "  ssh -o ProxyCommand='tendril dial %h:%p' root@r3",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			node, number, _ := strings.Cut(args[0], ":")
			port, err := strconv.ParseUint(number, 10, 16)
			if err != nil || node == "" || port == 0 {
				return usagef("%q is not NODE:PORT, such as r3:22", args[0])
			}
			client, err := c.client()
			if err != nil {
				return err
			}
			stream, err := dial.Open.Call(cmd.Context(), client.On(node), dial.Input{Port: uint16(port)})
			if err != nil {
				return err
			}
			return dial.Copy(cmd.Context(), stream, c.in, c.out)
		},
	}
}
