package topology

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// declaration is what the file says of one node.
type declaration struct {
	*Node
	// layers are the node's defaults, kind, group and own body. Later ones win.
	layers []*value
	// wired maps each Linux interface name to the line that uses it.
	wired map[string]int
	// renamed maps the file's interface names to Linux's, where they differ.
	renamed map[string]string
}

// setting returns the strongest value of a key.
func (d *declaration) setting(key string) *value {
	for _, layer := range slices.Backward(d.layers) {
		if v := layer.get(key); v != nil {
			return v
		}
	}
	return nil
}

var (
	outsideNodes = []string{"host", "macvlan", "mgmt-net"}
	outsideKinds = []string{"host", "ext-container", "ovs-bridge", "k8s-kind"}
)

func (r *reader) declare(node *Node, f field, plan *value) {
	d := &declaration{Node: node, wired: map[string]int{}, renamed: map[string]string{}}
	d.layers = r.layers(f, plan)
	for _, layer := range d.layers {
		r.ignoreOthers(layer, "kind", "group", "exec", "sysctls", "network-mode", "binds")
	}
	kind := strings.ToLower(r.text(d.setting("kind"), "kind"))
	if slices.Contains(outsideKinds, kind) {
		r.errorf(d.setting("kind").line, "kind %q is outside the lab; use kind linux, or bridge for a LAN", kind)
	}
	node.Name, node.Bridge = f.key, kind == "bridge"

	if err := node.checkName(); err != nil {
		r.errorf(f.line, "%v", err)
	}
	if slices.Contains(outsideNodes, strings.ToLower(f.key)) {
		r.errorf(f.line, "the name %q stands for something outside the lab; rename the node", f.key)
	}
	for other := range r.declared {
		if strings.EqualFold(other, f.key) {
			r.errorf(f.line, "the names %q and %q differ only in letter case; rename one", other, f.key)
		}
	}
	r.declared[f.key] = d
}

func (r *reader) layers(node field, plan *value) []*value {
	named := func(section string, name *value) *value {
		for _, f := range r.fields(plan.get(section), section) {
			if name != nil && f.key == name.text {
				return f.value
			}
		}
		return nil
	}
	own, defaults := node.value, plan.get("defaults")
	// A kind may name the group, and a group the kind.
	kind := named("kinds", cmp.Or(own.get("kind"), defaults.get("kind")))
	group := named("groups", cmp.Or(own.get("group"), kind.get("group"), defaults.get("group")))
	kind = named("kinds", cmp.Or(own.get("kind"), group.get("kind"), defaults.get("kind")))
	return slices.DeleteFunc([]*value{defaults, kind, group, own}, func(v *value) bool {
		return !r.is(v, mapping, "a node, kind, group or defaults")
	})
}

// configure reads the settings that need every node and link to be known.
func (r *reader) configure(d *declaration) {
	r.networkMode(d)
	for _, layer := range d.layers {
		r.stages(layer.get("stages"))
	}
	if d.Bridge {
		d.Setup = nil
		return
	}
	d.Setup = append(r.sysctls(d), d.Setup...)
	short := func(name string) string { return name[:min(len(name), maxName)] } // a longer one is refused, but reading goes on
	placeholders := strings.NewReplacer("__clabNodeName__", short(d.Name), "__clabLabName__", short(r.Name))
	r.binds(d, placeholders)
	seen := map[string]bool{}
	for _, layer := range d.layers {
		for _, item := range r.items(layer.get("exec"), "exec") {
			if !r.spend(layer.line) {
				return
			}
			if line := r.text(item, "an exec line"); line != "" && !seen[line] {
				seen[line] = true
				r.exec(d, placeholders.Replace(line), item.line)
			}
		}
	}
}

func (r *reader) exec(d *declaration, text string, line int) {
	command, err := ParseCommand(text)
	switch {
	case errors.Is(err, errNotConfined), err == nil && d.needsManagementPort(command):
		r.skipped[line] = true
	case err != nil:
		r.errorf(line, "%v", err)
	default:
		for i := 1; i < len(command.Args); i++ {
			if name, ok := d.renamed[command.Args[i]]; ok && slices.Contains([]string{"dev", "set", "link"}, command.Args[i-1]) {
				command.Args[i] = name
			}
		}
		command.Source = fmt.Sprintf("%s:%d", r.file, line)
		d.Setup = append(d.Setup, command)
	}
}

// needsManagementPort reports whether a command is about the eth0 and default
// route that a container starts with and a lab node does not.
func (d *declaration) needsManagementPort(c Command) bool {
	if d.wired["eth0"] != 0 {
		return false
	}
	line := c.String() + " "
	hasDefault := func(c Command) bool { return slices.Contains(c.Args, "default") }
	removesDefault := strings.Contains(line, " route del default ") || strings.Contains(line, " route delete default ")
	return strings.Contains(line, " eth0 ") || strings.Contains(line, ".eth0.") ||
		removesDefault && !slices.ContainsFunc(d.Setup, hasDefault)
}

func (r *reader) sysctls(d *declaration) []Command {
	var commands []Command
	index := map[string]int{}
	for _, layer := range d.layers {
		for _, f := range r.fields(layer.get("sysctls"), "sysctls") {
			if !r.spend(f.line) || !r.spendText(f.line, f.key) {
				return nil
			}
			args := sysctlArgs([]string{f.key + "=" + r.text(f.value, "a sysctl's value")})
			if args == nil {
				r.errorf(f.line, "sysctl %q would change the host; a node may set only net.*", f.key)
				continue
			}
			command := Command{Args: args, Source: fmt.Sprintf("%s:%d", r.file, f.line)}
			switch i, overrides := index[f.key]; {
			case d.needsManagementPort(command):
				r.skipped[f.line] = true
			case overrides:
				commands[i] = command
			default:
				index[f.key] = len(commands)
				commands = append(commands, command)
			}
		}
	}
	return commands
}

func (r *reader) networkMode(d *declaration) {
	v := d.setting("network-mode")
	mode, parent, shares := strings.Cut(r.text(v, "network-mode"), ":")
	switch {
	case strings.EqualFold(mode, "host"):
		r.errorf(v.line, "network-mode host leaves the lab; remove it")
	case shares && r.declared[parent] == nil:
		r.errorf(v.line, "network-mode names %q, which is not a node of this lab", parent)
	case shares && !d.Bridge:
		r.ignored["network-mode"] = true
	}
}

func (r *reader) stages(stages *value) {
	for _, stage := range r.fields(stages, "stages") {
		commands := stage.value.get("exec")
		if commands == nil {
			continue
		}
		for _, command := range commands.items {
			if !r.spend(stage.line) {
				return
			}
			if target := command.get("target"); target != nil && strings.EqualFold(target.text, "host") {
				r.errorf(target.line, "a stage command with target host would run outside the lab; remove it")
			}
		}
	}
}
