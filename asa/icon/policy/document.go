package policy

import (
	"slices"
	"time"

	"github.com/tendril/tendril/asa/icon"
)

// document is a policy as it is written. Parse fills in the unexported fields.
type document struct {
	// Revision guards against applying an old copy of the file.
	Revision          uint64             `yaml:"revision"`
	Inventory         inventory          `yaml:"inventory"`
	Agents            map[string]agent   `yaml:"agents"`
	BlastRadius       blastRadius        `yaml:"blast-radius"`
	Limits            limits             `yaml:"limits"`
	MinConfidence     float64            `yaml:"min-confidence"`
	CriticalApprovals int                `yaml:"critical-approvals"`
	Windows           map[string]*window `yaml:"windows"`
	Chains            map[string][]stage `yaml:"chains"`
	Priorities        map[string]int     `yaml:"priorities"`
	Rules             []rule             `yaml:"rules"`
	Reactions         []reaction         `yaml:"reactions"`
	Guidance          []guidance         `yaml:"guidance"`
	Settings          settings           `yaml:"settings"`

	readsHealth bool
	checksTools bool
	index       index
}

func defaults() *document {
	s := icon.DefaultSettings()
	return &document{
		BlastRadius:       blastRadius{Devices: new(16.0), Links: new(16.0), Override: true},
		CriticalApprovals: 2,
		Settings: settings{
			Lease: s.Lease, QueueTimeout: s.QueueTimeout, MaxObservationAge: s.MaxObservationAge,
			SupervisorTimeout: s.SupervisorTimeout, Fallback: s.Fallback, LocalGrace: s.LocalGrace,
			ReconcileEvery: s.ReconcileEvery, HealthEvery: 2 * time.Second,
		},
	}
}

type inventory struct {
	Devices  map[string]device   `yaml:"devices"`
	Services map[string]*service `yaml:"services"`
	// Tools gives the operations of each tool that a program which embeds Tendril has added.
	Tools map[string][]string `yaml:"tools"`
}

type device struct {
	Role   string `yaml:"role"`
	Domain string `yaml:"domain"`
	// Neighbours are the devices that it is wired to, against which health is measured.
	Neighbours []string `yaml:"neighbours"`
}

type service struct {
	Customer string   `yaml:"customer"`
	Prefixes []prefix `yaml:"prefixes"`
	Links    []string `yaml:"links"` // as "r1:eth2"
}

// Authority is how much an agent may do unasked (ICON CTL-9).
type Authority string

// The levels of authority.
const (
	ReadOnly   Authority = "read-only"  // it changes nothing, whoever approves
	Supervised Authority = "supervised" // every change waits for a person
	Restricted Authority = "restricted" // named changes run unattended
	Autonomous Authority = "autonomous" // every change up to a class of risk does
)

// Values lists the levels, from least to most.
func (Authority) Values() []Authority {
	return []Authority{ReadOnly, Supervised, Restricted, Autonomous}
}

func (a Authority) below(b Authority) bool {
	return slices.Index(a.Values(), a) < slices.Index(b.Values(), b)
}

// anyAgent is the entry for agents that have none of their own.
const anyAgent = "*"

type agent struct {
	Authority Authority `yaml:"authority"`
	// MinTrust is the [Score] under which the agent is supervised.
	MinTrust *int `yaml:"min-trust"`
	// MaxRisk is the highest class that runs unattended.
	MaxRisk    icon.Risk `yaml:"max-risk"`
	Unattended []match   `yaml:"unattended"`
	// MayRead and MayWrite bound the agent whoever approves. Nil is no bound.
	MayRead  []match `yaml:"may-read"`
	MayWrite []match `yaml:"may-write"`
}

// blastRadius holds the most that one plan may reach. Nil is no limit.
type blastRadius struct {
	Devices     *float64 `yaml:"devices"`
	Links       *float64 `yaml:"links"`
	Services    *float64 `yaml:"services"`
	Customers   *float64 `yaml:"customers"`
	TrafficMbps *float64 `yaml:"traffic-mbps"`
	// Override lets people pass a plan that is over a limit.
	Override bool `yaml:"override"`
}

// A quota is writes a second and plans at once. Zero is no limit.
type quota struct {
	Rate  float64 `yaml:"rate,omitempty"`
	Tasks int     `yaml:"tasks,omitempty"`
}

type limits struct {
	Device   quota `yaml:"device"`
	Operator quota `yaml:"operator"`
	Global   quota `yaml:"global"`
}

type stage struct {
	Approver string        `yaml:"approver"`
	Wait     time.Duration `yaml:"wait"`
	Webhook  string        `yaml:"webhook"`
}

// A rule has one effect on the questions that its match and condition both pick.
type rule struct {
	Name   string     `yaml:"name"`
	Reason string     `yaml:"reason,omitempty"`
	Domain string     `yaml:"domain,omitempty"`
	At     icon.Point `yaml:"at,omitempty"`
	Match  match      `yaml:"match,omitempty,flow"`
	When   string     `yaml:"when,omitempty"`

	Then      ruling    `yaml:"then,omitempty"`
	Risk      icon.Risk `yaml:"risk,omitempty"`
	LowerRisk icon.Risk `yaml:"lower-risk,omitempty"`
	Need      *need     `yaml:"need,omitempty,flow"`
	Window    string    `yaml:"window,omitempty"`
	Limit     quota     `yaml:"limit,omitempty,flow"`

	condition *condition
}

func (r *rule) rates() bool { return r.Risk != "" || r.LowerRisk != "" }

type ruling string

const (
	allow ruling = "allow"
	deny  ruling = "deny"
)

type need struct {
	Approvals    int         `yaml:"approvals,omitempty"`
	NotRequester bool        `yaml:"not-requester,omitempty"`
	Chain        string      `yaml:"chain,omitempty"`
	Duties       []icon.Duty `yaml:"duties,omitempty"`
}

// A reaction restrains an agent that does something Count times within a time (ICON ARC-11).
type reaction struct {
	Name   string        `yaml:"name"`
	On     trigger       `yaml:"on"`
	Rules  []string      `yaml:"rules"` // narrows onRefusal
	Count  int           `yaml:"count"`
	Within time.Duration `yaml:"within"`

	Then    icon.Command `yaml:"then"`
	LowerTo Authority    `yaml:"lower-to"`
}

type trigger string

const (
	onRefusal trigger = "refusal" // policy denied it something
	onFailure trigger = "failure" // a step or a check of its plan failed
	onFlap    trigger = "flap"    // its plans changed the same object
)

type settings struct {
	Lease             time.Duration `yaml:"lease"`
	QueueTimeout      time.Duration `yaml:"queue-timeout"`
	MaxObservationAge time.Duration `yaml:"max-observation-age"`
	SupervisorTimeout time.Duration `yaml:"supervisor-timeout"`
	Fallback          icon.Fallback `yaml:"fallback"`
	LocalGrace        time.Duration `yaml:"local-grace"`
	ReconcileEvery    time.Duration `yaml:"reconcile-every"`
	ReportDriftOnly   bool          `yaml:"report-drift-only"`
	HealthEvery       time.Duration `yaml:"health-every"`
}
