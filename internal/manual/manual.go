// Package manual gives tests the commands that the README and docs/ show.
//
// A block fenced as "sh" holds commands, and one fenced as "console" holds
// commands after a prompt, and their output. A prompt that names a node, as
// "r1$ " does, stands for that node. A block with "run" after its language is
// part of its page's walk-through, which a test runs.
package manual

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tendril/tendril/internal/need"
)

// A Block is one fenced block of commands.
type Block struct {
	Page     string // relative to the repository
	Place    string // the page and line
	Run      bool
	Commands []Command
}

// A Command is one command of a block, which may span lines.
type Command struct {
	Node string // from its prompt, if that names one
	Text string
}

// Script returns the commands without prompts and output.
func (b Block) Script() string {
	var script strings.Builder
	for _, command := range b.Commands {
		script.WriteString(command.Text)
	}
	return script.String()
}

// Pages returns the text of each page, by its path in the repository.
func Pages(t testing.TB) map[string]string {
	t.Helper()
	root, pages := need.Repository(t), map[string]string{}
	for _, pattern := range []string{"*.md", "docs/*.md"} {
		paths, _ := filepath.Glob(filepath.Join(root, pattern)) // the patterns are good
		for _, path := range paths {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			pages[strings.TrimPrefix(path, root+"/")] = string(text)
		}
	}
	return pages
}

// Blocks returns the blocks of all pages, those of each page in order.
func Blocks(t testing.TB) (blocks []Block) {
	t.Helper()
	fence := regexp.MustCompile("(?ms)^```(sh|console)( run)?\n(.*?)^```$")
	for page, text := range Pages(t) {
		for _, at := range fence.FindAllStringSubmatchIndex(text, -1) {
			blocks = append(blocks, Block{
				Page:     page,
				Place:    fmt.Sprintf("%s:%d", page, 1+strings.Count(text[:at[0]], "\n")),
				Run:      at[4] >= 0,
				Commands: commands(text[at[6]:at[7]], text[at[2]:at[3]] == "console"),
			})
		}
	}
	slices.SortStableFunc(blocks, func(a, b Block) int { return strings.Compare(a.Page, b.Page) })
	return blocks
}

func commands(body string, withOutput bool) (list []Command) {
	prompt := regexp.MustCompile(`^([a-z][a-z0-9]*)?\$ `)
	continued := false
	for line := range strings.Lines(body) {
		switch match := prompt.FindStringSubmatch(line); {
		case continued:
			list[len(list)-1].Text += line
		case match != nil:
			list = append(list, Command{Node: match[1], Text: line[len(match[0]):]})
		case withOutput:
			continue
		default:
			list = append(list, Command{Text: line})
		}
		continued = strings.HasSuffix(line, "\\\n")
	}
	return list
}
