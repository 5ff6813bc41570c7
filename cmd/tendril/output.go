package main

import (
	"cmp"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/internal/show"
)

// printJSON prints v as one line.
func (c *cli) printJSON(v any) error {
	line, err := json.Marshal(v, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(c.out, "%s\n", line)
	return err
}

// printEither prints v with --json, and otherwise a line of text.
func (c *cli) printEither(v any, format string, args ...any) error {
	if c.json {
		return c.printJSON(v)
	}
	_, err := fmt.Fprintln(c.out, show.Safe(fmt.Sprintf(format, args...)))
	return err
}

// printAs prints v with --json, and otherwise as text writes it.
func printAs[T any](c *cli, v T, text func(io.Writer, T)) error {
	if c.json {
		return c.printJSON(v)
	}
	out := &show.Checked{Writer: c.out}
	text(out, v)
	return out.Err
}

// printList is [printAs] for a list, of which --json prints each item on a line.
func printList[T any](c *cli, items []T, text func(io.Writer, []T)) (err error) {
	if !c.json {
		return printAs(c, items, text)
	}
	for _, item := range items {
		err = cmp.Or(err, c.printJSON(item))
	}
	return err
}

// failedIf is the end of a command whose output has already said what is wrong.
func failedIf(failed bool) error {
	if failed {
		return exitFailure
	}
	return nil
}
