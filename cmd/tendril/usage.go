package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tendril/tendril/internal/words"
)

// explainMistakes makes every wrong command line an error that says what was expected.
func explainMistakes(root *cobra.Command) {
	// Cobra would add these two later, and they would take any word with exit status 0.
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	root.SetFlagErrorFunc(suggestFlag)
	walk(root, func(cmd *cobra.Command) {
		switch check := cmd.Args; {
		case cmd == root:
		case cmd.Name() == "help":
			cmd.Args = isTopic
		case cmd.HasSubCommands() && !cmd.Runnable():
			cmd.Args, cmd.RunE = nil, needsSubcommand
		case check != nil:
			cmd.Args = func(cmd *cobra.Command, args []string) error {
				if err := check(cmd, args); err != nil {
					return fmt.Errorf("%w\nUsage: %s", err, cmd.UseLine())
				}
				return nil
			}
		}
	})
}

func isTopic(help *cobra.Command, args []string) error {
	_, _, err := help.Root().Find(args)
	return err
}

func needsSubcommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return cmd.Help()
	}
	cmd.SuggestionsMinimumDistance = 2
	near := append(cmd.SuggestionsFor(args[0]), "")[0]
	return usagef("%q has no command %q%s", cmd.CommandPath(), args[0], didYouMean(near))
}

func suggestFlag(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok || unknown.GetSpecifiedShortnames() != "" {
		return err
	}
	var names []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if !f.Hidden {
			names = append(names, f.Name)
		}
	})
	if near := words.Nearest(strings.ReplaceAll(unknown.GetSpecifiedName(), "_", "-"), names); near != "" {
		return fmt.Errorf("%w%s", err, didYouMean("--"+near))
	}
	return err
}

// didYouMean ends a message with a suggestion, if there is one.
func didYouMean(near string) string {
	if near == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", near)
}
