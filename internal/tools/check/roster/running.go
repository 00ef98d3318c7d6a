package roster

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/carrel-sandbox/carrel/internal/policy/footprint"
	"github.com/carrel-sandbox/carrel/internal/supervisor/control"
)

// AddRunning adds this user's running sandboxes. One that does not answer is
// invalid, since nothing says that it is apart.
func (r *Roster) AddRunning(ctx context.Context) error {
	const atOnce, wait = 64, 5 * time.Second
	runs, err := control.Running()
	footprints := make([]footprint.Footprint, len(runs))
	failures := make([]error, len(runs))
	var asking sync.WaitGroup
	slots := make(chan struct{}, atOnce)
	for i, run := range runs {
		slots <- struct{}{}
		asking.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, wait)
			defer cancel()
			answer, err := run.Footprint(ctx)
			failures[i] = err
			if err == nil {
				failures[i] = json.Unmarshal(answer, &footprints[i])
			}
			<-slots
		})
	}
	asking.Wait()
	for i, run := range runs {
		footprints[i].Run = run.Run
		if failures[i] == nil {
			r.Agents = append(r.Agents, footprints[i])
		} else if !errors.Is(failures[i], control.ErrGone) {
			r.Invalid = append(r.Invalid, Invalid{Name: run.Name, Run: run.Run, Error: failures[i].Error()})
		}
	}
	return err
}
