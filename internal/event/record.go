// Package event writes and reads the log: one JSON object to a line.
package event

import "time"

// Record is one line of the log. Its keys are promised.
type Record struct {
	Time    time.Time `json:"time"`
	Agent   string    `json:"agent"`
	Run     string    `json:"run"`
	Kind    Kind      `json:"kind"`
	Target  string    `json:"target"`
	Verdict Verdict   `json:"verdict"`
	Rule    string    `json:"rule"`
	// Count is how many like events the line stands for, if more than one.
	Count int `json:"count,omitempty"`

	// The rest is for Exit.
	Reason Reason `json:"reason,omitempty"`
	Status *int   `json:"status,omitempty"`
	Usage  *Usage `json:"usage,omitempty"`
}

// Kind is what a record is about.
type Kind string

// The kinds that do not come from the gateway.
const (
	Start   Kind = "start"
	Exit    Kind = "exit"
	Protect Kind = "protect"
	Limit   Kind = "limit"
	Grant   Kind = "grant"
	Read    Kind = "read"
	Write   Kind = "write"
)

// Verdict is Allow or Deny.
type Verdict string

// The verdicts.
const (
	Allow Verdict = "allow"
	Deny  Verdict = "deny"
)

// Reason is why a run ended.
type Reason string

// The reasons that the log itself tells apart. The others are package sandbox's.
const (
	Exited  Reason = "exit"
	Refused Reason = "refused"
)

// Usage is what a run's processes used together.
type Usage struct {
	WallMillis   int64 `json:"wall_ms"`
	UserMillis   int64 `json:"user_ms"`
	SystemMillis int64 `json:"system_ms"`
	// MaxRSSBytes is that of the largest process.
	MaxRSSBytes int64 `json:"max_rss_bytes"`
}
