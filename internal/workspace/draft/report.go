package draft

import (
	"time"

	"github.com/carrel-sandbox/carrel/internal/workspace/draft/tree"
)

// Status describes a draft in a list.
type Status struct {
	Name    string    `json:"name"`
	Folder  string    `json:"folder"`
	Kind    Kind      `json:"kind"`
	Created time.Time `json:"created"`
	InUse   bool      `json:"in_use"`
	// Size is the space of its files and checkpoints, in bytes.
	Size int64 `json:"size"`
	// Checkpoints are the tags, oldest first.
	Checkpoints []string `json:"checkpoints"`
	// Error says why the draft cannot be used or measured.
	Error string `json:"error,omitempty"`
}

// Statuses looks at every draft now.
func (s Store) Statuses() ([]Status, error) {
	drafts, err := s.List()
	statuses := []Status{}
	for _, d := range drafts {
		statuses = append(statuses, d.status())
	}
	return statuses, err
}

func (d *Draft) status() Status {
	status := Status{Name: d.Name, Folder: d.Folder, Kind: d.Kind, Created: d.Created, Checkpoints: []string{}}
	if err := d.fill(&status); err != nil {
		status.Error = err.Error()
	}
	return status
}

func (d *Draft) fill(status *Status) error {
	unlock, err := d.lock()
	if err != nil {
		return err
	}
	status.InUse = d.inUse()
	status.Checkpoints = d.checkpoints()
	unlock()
	group, err := tree.OpenOwn(string(d.group()))
	if err != nil {
		return err
	}
	defer group.Close()
	usage, err := group.Measure(d.Name, 0)
	status.Size = usage.Bytes
	return err
}

// Report is a review for a program to read.
type Report struct {
	Name    string     `json:"name"`
	Folder  string     `json:"folder"`
	State   string     `json:"state"`
	Changes []Change   `json:"changes"`
	Skipped []Skipped  `json:"skipped,omitempty"`
	Ignored tree.Usage `json:"ignored"`
	Commits *Commits   `json:"commits,omitempty"`
}

// Report lists the review's changes, with the lines that each adds and removes.
func (r *Review) Report() (Report, error) {
	changes, err := r.changes()
	return Report{r.draft.Name, r.draft.Folder, r.State, changes, r.Skipped, r.Ignored, r.Commits}, err
}
