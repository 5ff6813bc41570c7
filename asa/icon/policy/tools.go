package policy

// operations holds what each of Tendril's own tools can be asked for. A check
// counts as a read.
func operations() map[string]toolOps {
	return map[string]toolOps{
		"linux": {
			reads: []string{"interfaces", "state", "lookup", "probe"},
			writes: []string{
				"set-link", "set-sysctl", "add-address", "delete-address", "add-route", "replace-route", "delete-route",
				"add-rule", "delete-rule", "set-neighbour", "delete-neighbour", "set-chain", "delete-chain",
				"add-filter", "delete-filter", "set-qdisc", "delete-qdisc",
			},
		},
		"frr":     {reads: []string{"state", "hurry", "session"}, writes: []string{"set", "delete"}},
		"netconf": {reads: []string{"get", "get-config", "equals", "absent"}, writes: []string{"set", "delete"}},
	}
}
