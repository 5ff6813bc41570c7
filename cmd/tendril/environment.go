package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tendril/tendril/internal/show"
	"github.com/tendril/tendril/internal/words"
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

// readEnvironment sets each flag that was not given from its variable.
func readEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		for _, variable := range f.Annotations[variableKey] {
			if value := os.Getenv(variable); value != "" && !f.Changed && err == nil {
				if err = flags.Set(f.Name, value); err != nil {
					err = fmt.Errorf("$%s: %w", variable, err)
				}
			}
		}
	})
	return err
}

func (c *cli) warnOfUnknownVariables(root *cobra.Command) {
	var known []string
	note := func(f *pflag.Flag) {
		for _, variable := range f.Annotations[variableKey] {
			known = append(known, strings.TrimPrefix(variable, variablePrefix))
		}
	}
	walk(root, func(cmd *cobra.Command) {
		cmd.Flags().VisitAll(note)
		cmd.PersistentFlags().VisitAll(note)
	})
	for _, setting := range os.Environ() {
		variable, _, _ := strings.Cut(setting, "=")
		name, ours := strings.CutPrefix(variable, variablePrefix)
		if !ours || slices.Contains(known, name) || strings.HasPrefix(name, "TEST_") {
			continue
		}
		near := words.Nearest(name, known)
		if near != "" {
			near = variablePrefix + near
		}
		fmt.Fprintf(c.err, "tendril: ignoring $%s, which is not a setting%s\n", show.Line(variable), didYouMean(near))
	}
}
