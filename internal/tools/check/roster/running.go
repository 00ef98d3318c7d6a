package roster

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/carrel-sandbox/carrel/internal/policy/footprint"
	"github.com/carrel-sandbox/carrel/internal/supervisor/control"
)

// FootprintOf asks a run what it can reach by now.
func FootprintOf(ctx context.Context, run control.Address) (f footprint.Footprint, err error) {
	answer, err := run.Footprint(ctx)
	if err == nil {
		err = json.Unmarshal(answer, &f)
	}
	f.Run = run.Run
	return f, err
}

// AddRunning adds this user's running sandboxes. One that does not answer is
// invalid, since nothing says that it is apart.
func (r *Roster) AddRunning(ctx context.Context) error {
	const wait = 5 * time.Second
	runs, err := control.Running()
	footprints := make([]footprint.Footprint, len(runs))
	failures := make([]error, len(runs))
	control.AskEach(ctx, runs, wait, func(ctx context.Context, i int) {
		footprints[i], failures[i] = FootprintOf(ctx, runs[i])
	})
	for i, run := range runs {
		if failures[i] == nil {
			r.Agents = append(r.Agents, footprints[i])
		} else if !errors.Is(failures[i], control.ErrGone) {
			r.Invalid = append(r.Invalid, Invalid{Name: run.Name, Run: run.Run, Error: failures[i].Error()})
		}
	}
	return err
}
