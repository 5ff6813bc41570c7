package main

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
)

// systemStateDir is where the system's own node keeps its state.
const systemStateDir = "/var/lib/tendril"

// usualConfigFile returns the file that `run` reads if none is named, or "".
// Only the node in the usual state directory has one: no other, such as a
// lab's, should take up that node's interfaces and ports.
func (c *cli) usualConfigFile(cmd *cobra.Command) string {
	dir := os.Getenv("XDG_CONFIG_HOME")
	switch {
	case cmd.Flags().Changed("state-dir"):
		return ""
	case c.stateDir == systemStateDir:
		dir = "/etc"
	case !filepath.IsAbs(dir):
		dir = os.ExpandEnv("$HOME/.config")
	}
	file := filepath.Join(dir, "tendril", "tendril.yaml")
	if _, err := os.Stat(file); errors.Is(err, fs.ErrNotExist) {
		return ""
	}
	return file
}
