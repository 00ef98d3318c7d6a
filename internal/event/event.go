// Package event has the one type for all that happens in a sandbox, the queue that
// delivers it, and the log, which has one JSON object to a line.
package event

import "time"

// Event is one thing that happened.
type Event struct {
	// Time is set by Publish.
	Time time.Time
	Kind Kind
	// Target can be text of the agent's choosing.
	Target  string
	Allowed bool
	// Rule is the one that decided, or why none did.
	Rule string
	// Blocked marks the refusal of something that a command asked for. Remedy says what would allow it, if anything would.
	Blocked bool
	Remedy  string
	// Count is more than 1 if the event stands for several, which a subscriber was too slow to take.
	Count int
	// End is set for Exit.
	End *End
}

// Kind is what an event is about.
type Kind string

// The kinds that do not come from the gateway.
const (
	Start   Kind = "start"
	Exec    Kind = "exec"
	Exit    Kind = "exit"
	Protect Kind = "protect"
	Limit   Kind = "limit"
	Grant   Kind = "grant"
	Read    Kind = "read"
	Write   Kind = "write"
	Socket  Kind = "socket"
	// Discard has a path that was lost with the throw-away home as its Target.
	Discard Kind = "discard"
	// Warning has a message for the user as its Target. It is not logged.
	Warning Kind = "warning"
)

// isFromOperator is true of the kinds that no agent can cause in numbers. They are never dropped or merged.
func (k Kind) isFromOperator() bool { return k == Start || k == Exit || k == Grant }

// End is how a run ended.
type End struct {
	Reason Reason
	Status int
	Usage  Usage
}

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
