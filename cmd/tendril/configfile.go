package main

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/internal/statedir"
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
	case statedir.Default() == systemStateDir:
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

// followConfigFile has a command look for the node where `run` keeps it.
func (c *cli) followConfigFile(cmd *cobra.Command) {
	if cmd.Flags().Lookup("config") != nil { // it reads a file of its own choice
		return
	}
	if file := c.usualConfigFile(cmd); file != "" {
		var cfg asa.Config
		_ = cfg.ReadFile(file) // `run` reports a fault, which must not keep anyone from stopping an agent
		c.stateDir = cmp.Or(cfg.StateDir, c.stateDir)
	}
}
