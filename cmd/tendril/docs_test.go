package main

import (
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"mvdan.cc/sh/v3/syntax"

	"github.com/tendril/tendril/internal/manual"
)

// The walk-throughs among them are run in package e2e.
func TestEveryCommandInTheManualAndTheHelpIsWellFormed(t *testing.T) {
	scripts := map[string]string{}
	for _, block := range manual.Blocks(t) {
		scripts[block.Place] = block.Script()
	}
	walk(newRoot(), func(cmd *cobra.Command) { scripts["the help of "+cmd.CommandPath()] = cmd.Example })

	checked := 0
	for place, script := range scripts {
		parsed, err := syntax.NewParser().Parse(strings.NewReader(script), place)
		if err != nil {
			t.Error(err)
			continue
		}
		for node := range syntax.Preorder(parsed) {
			if call, ok := node.(*syntax.CallExpr); ok {
				checked += checkCall(t, place, wordsOf(call))
			}
		}
	}
	if checked < 100 {
		t.Errorf("found only %d commands", checked)
	}
}

func newRoot() *cobra.Command {
	root := (&cli{out: io.Discard}).root()
	root.InitDefaultCompletionCmd()
	return root
}

// wordsOf gives "1" for a word with quotes or substitutions, which suits any
// flag that takes a string or a number.
func wordsOf(call *syntax.CallExpr) (words []string) {
	for _, word := range call.Args {
		literal := word.Lit()
		if first, ok := word.Parts[0].(*syntax.Lit); literal == "" && ok && strings.HasPrefix(first.Value, "--") {
			literal = first.Value + "1"
		} else if literal == "" {
			literal = "1"
		}
		words = append(words, literal)
	}
	return words
}

// checkCall checks each use of tendril in a command, such as both of those in
// `tendril lab exec r1 -- tendril peers`, and counts them.
func checkCall(t *testing.T, place string, words []string) int {
	start := slices.Index(words, "tendril")
	if start < 0 || start > 0 && !slices.Contains([]string{"sudo", "exec"}, words[0]) {
		return 0
	}
	cmd, args, err := newRoot().Find(words[start+1:])
	if err == nil {
		cmd.InitDefaultHelpFlag()
		err = cmd.ParseFlags(args)
	}
	if args = cmd.Flags().Args(); err == nil && cmd.HasSubCommands() && !cmd.Runnable() && len(args) > 0 {
		err = needsSubcommand(cmd, args)
	}
	for _, validate := range []func() error{func() error { return cmd.ValidateArgs(args) }, cmd.ValidateRequiredFlags, cmd.ValidateFlagGroups} {
		if err == nil && !slices.Contains(words, "--help") {
			err = validate()
		}
	}
	if err != nil {
		t.Errorf("%s: %s: %v", place, strings.Join(words, " "), err)
	}
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		return 1 + checkCall(t, place, args[dash:])
	}
	return 1
}
