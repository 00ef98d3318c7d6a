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
	// Count is how many like events the line stands for, if more than one. Time is then that of the last.
	Count int `json:"count,omitempty"`

	// The rest is for Exit.
	Reason Reason `json:"reason,omitempty"`
	Status *int   `json:"status,omitempty"`
	Usage  *Usage `json:"usage,omitempty"`
}

// Verdict is Allow or Deny.
type Verdict string

// The verdicts.
const (
	Allow Verdict = "allow"
	Deny  Verdict = "deny"
)

func verdictOf(allowed bool) Verdict {
	if allowed {
		return Allow
	}
	return Deny
}

// IsDenial reports whether the record is of a refusal. What the operator revokes is none.
func (r Record) IsDenial() bool { return r.Verdict == Deny && r.Kind != Grant }
