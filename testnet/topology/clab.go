package topology

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/go-multierror"
	"go.yaml.in/yaml/v3"

	"github.com/tendril/tendril/internal/textfile"
)

const (
	maxFileSize = 1 << 20
	maxProblems = 100
	maxName     = 63
	// The settings and the text that variables, aliases and inheritance multiply to.
	maxSettings = 500_000
	maxText     = 16 << 20
)

// ReadFile reads a containerlab file; see [Parse].
func ReadFile(path string) (*Topology, error) {
	text, err := textfile.ReadFile(path, maxFileSize)
	if err != nil {
		return nil, err
	}
	return Parse(path, text)
}

// Parse reads the text of a containerlab file, with environment variables
// expanded. The error lists every problem, one to a line, as FILE:LINE: cause.
func Parse(file string, text []byte) (*Topology, error) {
	r := &reader{
		file:     file,
		anchors:  map[*yaml.Node]*value{},
		problems: map[problem]bool{},
		ignored:  map[string]bool{},
		skipped:  map[int]bool{},
		declared: map[string]*declaration{},
		bridged:  groups{},
	}
	// Text pasted from a web page has no-break spaces, which no name may hold.
	text = bytes.ReplaceAll(text, []byte("\u00a0"), []byte(" "))
	if before, _, found := strings.Cut(string(text), "{{"); found {
		r.errorf(strings.Count(before, "\n")+1, "{{ starts a template; render the file first and give the result")
	} else if root := r.document(r.substitute(string(text))); root != nil {
		r.lab(root)
	}
	if err := r.err(); err != nil {
		return nil, err
	}
	r.Notice = r.notice()
	return &r.Topology, nil
}

// reader fills in a Topology, and carries on past problems to find the others.
type reader struct {
	Topology
	file               string
	anchors            map[*yaml.Node]*value
	settings, textSize int
	spent              bool // one of those is over its limit, and all later problems follow from that
	problems           map[problem]bool
	ignored            map[string]bool // keys
	skipped            map[int]bool    // exec lines
	renamed            []string        // interfaces
	declared           map[string]*declaration
	bridged            groups
}

type problem struct {
	line int
	text string
}

func (r *reader) errorf(line int, format string, args ...any) {
	if !r.spent {
		r.problems[problem{line, fmt.Sprintf(format, args...)}] = true
	}
}

// spend counts one setting, and reports whether the file may have more.
func (r *reader) spend(line int) bool {
	r.settings++
	return r.spendText(line, "")
}

// spendText is spend for text.
func (r *reader) spendText(line int, text string) bool {
	if r.textSize += len(text); r.settings > maxSettings || r.textSize > maxText {
		r.errorf(line, "the file expands to more than %d settings or %d MiB", maxSettings, maxText>>20)
		r.spent = true
	}
	return !r.spent
}

func (r *reader) err() error {
	all := &multierror.Error{ErrorFormat: func(errs []error) string {
		var lines []string
		for _, err := range errs[:min(len(errs), maxProblems)] {
			lines = append(lines, err.Error())
		}
		if len(errs) > maxProblems {
			lines = append(lines, fmt.Sprintf("%s: and %d more problems", r.file, len(errs)-maxProblems))
		}
		return strings.Join(lines, "\n")
	}}
	byLine := func(a, b problem) int { return cmp.Or(a.line-b.line, cmp.Compare(a.text, b.text)) }
	for _, p := range slices.SortedFunc(maps.Keys(r.problems), byLine) {
		all = multierror.Append(all, fmt.Errorf("%s:%d: %s", r.file, p.line, p.text))
	}
	return all.ErrorOrNil()
}

var labName = regexp.MustCompile(`^[A-Za-z0-9][\w.-]*$`)

// CheckName says what is wrong with the name of a lab or a node, if anything.
func CheckName(name string) error {
	if len(name) > maxName || !labName.MatchString(name) {
		return fmt.Errorf("the name %q must be up to %d letters, digits, '-', '.' and '_', and start with a letter or digit", name, maxName)
	}
	return nil
}

func (r *reader) lab(root *value) {
	if !r.is(root, mapping, "a lab file") {
		return
	}
	r.only(root, "the file", "name", "topology", "prefix", "mgmt", "settings")
	r.ignoreOthers(root, "name", "topology")
	// A lab is not tied to a repository, and containerlab says "none" outside one.
	r.Name = strings.NewReplacer("__gitBranch__", "none", "__gitHash__", "none").Replace(r.text(root.get("name"), "name"))
	if root.get("name") == nil {
		r.errorf(root.line, "the lab has no name; add one, such as name: mylab")
	} else if err := CheckName(r.Name); err != nil {
		r.errorf(root.get("name").line, "%v", err)
	}

	plan := root.get("topology")
	r.only(plan, "topology", "nodes", "links", "defaults", "kinds", "groups")
	nodes, links := r.fields(plan.get("nodes"), "topology.nodes"), r.items(plan.get("links"), "topology.links")
	switch {
	case len(nodes) == 0:
		r.errorf(cmp.Or(plan, root).line, "the lab has no nodes; list them under topology.nodes")
		return
	case len(nodes) > MaxNodes:
		r.errorf(nodes[MaxNodes].line, "%d nodes; the limit is %d", len(nodes), MaxNodes)
		return
	case len(links) > MaxLinks:
		r.errorf(plan.get("links").line, "%d links; the limit is %d", len(links), MaxLinks)
		return
	}
	r.Nodes = make([]Node, len(nodes))
	for i, f := range nodes {
		r.declare(&r.Nodes[i], f, plan)
	}
	for _, link := range links {
		r.link(cmp.Or(link, &value{line: plan.get("links").line, shape: mapping}))
	}
	for _, f := range nodes {
		r.configure(r.declared[f.key])
	}
	if len(r.Routers()) == 0 {
		r.errorf(nodes[0].line, "the lab has only bridges; add a node of another kind")
	}
}

// only reports the keys of a map that containerlab does not know either.
func (r *reader) only(v *value, what string, keys ...string) {
	for _, f := range r.fields(v, what) {
		if !slices.Contains(keys, strings.ToLower(f.key)) {
			r.errorf(f.line, "unknown key %q; %s may have %s", f.key, what, strings.Join(keys, ", "))
		}
	}
}

// ignoreOthers notes the keys of a map that a lab has no use for.
func (r *reader) ignoreOthers(v *value, used ...string) {
	for _, f := range v.fields {
		if r.spend(f.line) && !slices.Contains(used, strings.ToLower(f.key)) {
			r.ignored[f.key] = true
		}
	}
}

func (r *reader) notice() string {
	var parts []string
	if len(r.ignored) > 0 {
		parts = append(parts, "ignored "+some(slices.Sorted(maps.Keys(r.ignored))))
	}
	if len(r.skipped) > 0 {
		var lines []string
		for _, line := range slices.Sorted(maps.Keys(r.skipped)) {
			lines = append(lines, strconv.Itoa(line))
		}
		parts = append(parts, "skipped the commands on line "+some(lines))
	}
	if len(r.renamed) > 0 {
		parts = append(parts, "renamed "+some(r.renamed))
	}
	if parts == nil {
		return ""
	}
	return "nodes are network namespaces, not containers: " + strings.Join(parts, "; ")
}

// some lists the first few of the file's own words, made safe for a terminal.
func some(words []string) string {
	const shown = 12
	quoted := strconv.Quote(strings.Join(words[:min(len(words), shown)], ", "))
	list := quoted[1 : len(quoted)-1]
	if len(words) > shown {
		list += fmt.Sprintf(" and %d more", len(words)-shown)
	}
	return list
}
