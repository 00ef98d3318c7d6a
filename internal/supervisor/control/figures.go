package control

import (
	"path/filepath"
	"slices"

	"github.com/carrel-sandbox/carrel/internal/supervisor/usage"
)

// Activity is what a supervisor knows of its agent's doings.
type Activity struct {
	// Profiles are those that the run was given. ProfileFile is the one that `grant --save` adds to.
	Profiles    []string `json:"profile,omitempty"`
	ProfileFile string   `json:"profile_file,omitempty"`
	// Drafts are the folders of which it has a draft.
	Drafts []string `json:"drafts,omitempty"`
	// SentBytes and ReceivedBytes are those of the connections that it has made through the gateway.
	SentBytes     int64 `json:"sent_bytes"`
	ReceivedBytes int64 `json:"received_bytes"`
	// Denied counts refusals with their repeats, and Waiting the open questions.
	Denied  int `json:"denied"`
	Waiting int `json:"waiting"`
	// InitPID is the process on the host below which all of the sandbox's are.
	InitPID int `json:"init_pid,omitempty"`
}

// Usage is what an agent's processes use. The caller measures it, so that it costs the supervisors nothing.
type Usage struct {
	CPUMillis   int64 `json:"cpu_ms"`
	MemoryBytes int64 `json:"memory_bytes"`
	Processes   int   `json:"processes"`
	// Running is the name that its newest process has given itself.
	Running string `json:"running,omitempty"`
}

// Measure fills in Usage from a listing of the host's processes.
func (a *Agent) Measure(processes usage.Table) {
	if a.InitPID == 0 {
		return
	}
	used := processes.Below(a.InitPID)
	a.Usage = Usage{
		CPUMillis: used.CPU.Milliseconds(), MemoryBytes: used.Memory, Processes: used.Processes, Running: used.Newest,
	}
}

// LabelPairs returns the labels as KEY=VALUE, in order.
func (a *Agent) LabelPairs() (pairs []string) {
	for key, value := range a.Labels {
		pairs = append(pairs, key+"="+value)
	}
	slices.Sort(pairs)
	return pairs
}

// Command says what the agent is doing, as in "sh > npm install". It needs escaping.
func (a *Agent) Command() string {
	program := filepath.Base(a.Program)
	switch {
	case a.Program == "" && a.Running == "":
		return "(idle)"
	case a.Program == "":
		return a.Running
	case a.Running == "" || a.Running == program:
		return program
	}
	return program + " > " + a.Running
}
