package asa

import (
	"log/slog"

	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/internal/textfile"
)

// Config describes a node. Only StateDir is required: with nothing else, the
// node uses no interface and serves only its control socket.
type Config struct {
	// StateDir was made by `tendril init` or `tendril join`.
	StateDir string `yaml:"state-dir"`

	ACP        ACPConfig        `yaml:"acp"`
	GRASP      GRASPConfig      `yaml:"grasp"`
	Membership MembershipConfig `yaml:"membership"`
	Tools      ToolsConfig      `yaml:"tools"`
	Devices    DevicesConfig    `yaml:"devices"`
	Gate       GateConfig       `yaml:"-"`
	Agent      AgentConfig      `yaml:"-"`
	Outside    OutsideConfig    `yaml:"outside"`
	Tasks      nma.Settings     `yaml:"tasks"`
	API        APIConfig        `yaml:"api"`
	Audit      AuditConfig      `yaml:"audit"`
	Telemetry  TelemetryConfig  `yaml:"telemetry"`
	Etcd       EtcdConfig       `yaml:"etcd"`

	// Skills are added to those of the node's agent.
	Skills []Skill `yaml:"-"`
	// NoSockets turns off the node's Unix sockets, for one that is used only
	// from within this process, through [Node.Client].
	NoSockets bool `yaml:"-"`
	// Logger gets the node's diagnostics. Nil discards them.
	Logger *slog.Logger `yaml:"-"`
}

const maxConfigBytes = 1 << 20

// ReadFile sets what a YAML config file gives, and leaves the rest of c alone.
func (c *Config) ReadFile(path string) error {
	return textfile.ReadYAML(path, maxConfigBytes, c)
}
