package check

import "github.com/carrel-sandbox/carrel/internal/policy/footprint"

// MaxListed bounds the faults, and the meant reaches, that a Report lists. A
// thousand agents in one folder make a million.
const MaxListed = 10_000

// Report is the result of Compare, in the form of `carrel check --json`.
type Report struct {
	Apart  bool    `json:"apart"`
	Agents []Entry `json:"agents"`
	// Faults and Meant are cut at MaxListed, and their counts are not.
	Faults     []Reach  `json:"faults"`
	FaultCount int      `json:"fault_count"`
	Meant      []Reach  `json:"meant"`
	MeantCount int      `json:"meant_count"`
	Warnings   []string `json:"warnings"`
}

// Entry is one agent in a Report.
type Entry struct {
	// ID is the agent's name, and a number too if others have that name.
	ID string `json:"id"`
	footprint.Agent
	// Reaches and Reached count the faults in which it is From, and To.
	Reaches int `json:"reaches"`
	Reached int `json:"reached"`
}

// Act is what one agent can do to another's things.
type Act string

// The acts. Write includes reading.
const (
	Read    Act = "read"
	Write   Act = "write"
	Connect Act = "connect"
)

// Reach is one way from an agent to something of another's.
type Reach struct {
	From string         `json:"from"`
	To   string         `json:"to"`
	Act  Act            `json:"act"`
	What footprint.What `json:"what"`
	// Target is a canonical path, or HOST:PORT.
	Target   string `json:"target"`
	FromRule string `json:"from_rule"`
	ToRule   string `json:"to_rule"`
}
