package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const (
	variablePrefix = "TENDRIL_"
	variableKey    = "variable" // of a flag's annotation
)

// fromEnvironment lets each named flag be given as TENDRIL_NAME.
func fromEnvironment(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		fromVariable(flags, name, variablePrefix+strings.ToUpper(strings.ReplaceAll(name, "-", "_")))
	}
}

// fromVariable lets a flag be given as an environment variable. The flag wins.
func fromVariable(flags *pflag.FlagSet, name, variable string) {
	flag := flags.Lookup(name)
	flag.Annotations = map[string][]string{variableKey: {variable}}
	flag.Usage += " [$" + variable + "]"
}

func (c *cli) readEnvironment(cmd *cobra.Command, _ []string) (err error) {
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		for _, variable := range f.Annotations[variableKey] {
			if value := os.Getenv(variable); value != "" && !f.Changed && err == nil {
				if err = cmd.Flags().Set(f.Name, value); err != nil {
					err = fmt.Errorf("$%s: %w", variable, err)
				}
			}
		}
	})

	known := map[string]bool{}
	note := func(f *pflag.Flag) {
		for _, variable := range f.Annotations[variableKey] {
			known[variable] = true
		}
	}
	walk(cmd.Root(), func(cmd *cobra.Command) {
		cmd.Flags().VisitAll(note)
		cmd.PersistentFlags().VisitAll(note)
	})
	for _, setting := range os.Environ() {
		variable, _, _ := strings.Cut(setting, "=")
		if strings.HasPrefix(variable, variablePrefix) && !known[variable] && !strings.HasPrefix(variable, variablePrefix+"TEST_") {
			fmt.Fprintf(c.err, "tendril: ignoring $%s, which is not a setting\n", variable)
		}
	}
	return err
}
