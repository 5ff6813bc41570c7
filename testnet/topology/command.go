package topology

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/google/shlex"
)

// Command is a line that changes nothing outside its node's network namespace.
// Args is "ip", any of -4 and -6, a full object name (address, link, route,
// rule or neighbor) and its arguments; or "sysctl" and KEY=VALUE pairs.
type Command struct {
	Args []string `json:"args"`
	// Source is the FILE:LINE of an exec line, and empty if Tendril wrote the command.
	Source string `json:"source,omitempty"`
}

func (c Command) String() string { return strings.Join(c.Args, " ") }

// errNotConfined is the error for a line that could act outside its node.
var errNotConfined = errors.New("only ip address, link, route, rule and neigh, and net.* sysctls, can configure a node")

// ParseCommand splits a line as a shell would, and accepts it if it can only
// change the network namespace that it runs in.
func ParseCommand(line string) (Command, error) {
	words, err := shlex.Split(line)
	if err != nil {
		return Command{}, fmt.Errorf("%q has an unclosed quote or escape", line)
	}
	args := confined(words)
	if args == nil {
		return Command{}, fmt.Errorf("%q: %w", line, errNotConfined)
	}
	return Command{Args: args}, nil
}

// confined returns the words in the form of a Command, or nil if they are not one.
func confined(words []string) []string {
	if len(words) > 1 && !slices.ContainsFunc(words, isShellSyntax) {
		switch path.Base(words[0]) {
		case "ip":
			return ipArgs(words[1:])
		case "sysctl":
			return sysctlArgs(words[1:])
		}
	}
	return nil
}

func isShellSyntax(word string) bool { return strings.ContainsAny(word, "|&;<>`") }

func ipArgs(words []string) []string {
	args := []string{"ip"}
	for len(words) > 0 && (words[0] == "-4" || words[0] == "-6") {
		args, words = append(args, words[0]), words[1:]
	}
	leaves := func(word string) bool { return strings.Contains(word, "netns") }
	if len(words) == 0 || words[0] == "" || slices.ContainsFunc(words, leaves) {
		return nil
	}
	// ip takes the first object that begins with the word, in this order.
	for _, object := range []string{"address", "route", "rule", "neighbor", "neighbour", "link"} {
		if strings.HasPrefix(object, words[0]) {
			return append(append(args, object), words[1:]...)
		}
	}
	return nil
}

var netSysctl = regexp.MustCompile(`^net(\.[\w@:+-][\w@:+/-]*)+$`)

func sysctlArgs(words []string) []string {
	args := []string{"sysctl"}
	for _, word := range words {
		if slices.Contains([]string{"-w", "-q", "-qw", "-wq", "--write", "--quiet"}, word) {
			continue
		}
		key, value, ok := strings.Cut(word, "=")
		if strings.HasPrefix(key, "net/") {
			key = strings.NewReplacer("/", ".", ".", "/").Replace(key)
		}
		if !ok || !netSysctl.MatchString(key) {
			return nil
		}
		args = append(args, key+"="+value)
	}
	if len(args) == 1 {
		return nil
	}
	return args
}
