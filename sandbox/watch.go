package sandbox

import (
	"cmp"
	"fmt"
	"os"
	"sync"

	"github.com/carrel-sandbox/carrel/filter"
	"github.com/carrel-sandbox/carrel/internal/event"
	"github.com/carrel-sandbox/carrel/internal/supervisor/control"
)

// This file tells `carrel ps`, `denials` and `top` what the agent is doing.

// watchers has a channel for each caller that is watching.
type watchers struct{ channels sync.Map }

// wake makes each look at the sandbox again. It never waits.
func (w *watchers) wake() {
	for changed := range w.channels.Range {
		select {
		case changed.(chan struct{}) <- struct{}{}:
		default:
		}
	}
}

func (s *Sandbox) activity() control.Activity {
	p := s.now()
	sent, received := s.walls.gateway.Traffic()
	a := control.Activity{
		Profiles: p.Profiles, ProfileFile: p.ProfileFile,
		SentBytes: int64(sent), ReceivedBytes: int64(received),
		Denied: int(s.events.Position()), Waiting: len(s.walls.gateway.Questions()),
		// Without an init, the commands are this process's own children.
		InitPID: cmp.Or(s.walls.handles.Init, os.Getpid()),
	}
	for _, draft := range p.Plan.Drafts {
		a.Drafts = append(a.Drafts, draft.Folder)
	}
	return a
}

// profileFile answers `carrel grant --save`, which then writes there with the operator's rights.
func (s *Sandbox) profileFile() (string, error) {
	p := s.now()
	if p.ProfileFile == "" {
		return "", fmt.Errorf("%s was started with no profile's file; "+
			"write one with `carrel init`, and give it with -p", p.Name)
	}
	return p.Files.Outside(p.ProfileFile)
}

func (s *Sandbox) newWatcher() control.Watcher {
	changed := make(chan struct{}, 1)
	s.watchers.channels.Store(changed, true)
	isDenial := func(e event.Event) bool { return e.Blocked }
	subscription := s.events.Subscribe(isDenial, func(event.Event) { s.watchers.wake() })
	var seen event.Position
	return control.Watcher{
		Changed: changed,
		Close: func() {
			subscription.Cancel()
			s.watchers.channels.Delete(changed)
		},
		Next: func() control.Update {
			update := control.Update{Agent: s.describeAgent(), Questions: s.describeQuestions()}
			var denials []event.Event
			denials, seen = s.events.NewDenials(seen)
			for _, e := range denials {
				update.Denials = append(update.Denials, control.Denial{
					Kind: string(e.Kind), Target: e.Target, Rule: e.Rule, Remedy: e.Remedy, Count: e.Count,
					Time: e.Time.UTC(),
				})
			}
			return update
		},
	}
}

func (s *Sandbox) describeQuestions() (all []control.Denial) {
	for _, q := range s.walls.gateway.Questions() {
		all = append(all, control.Denial{
			Kind: string(filter.Connect), Target: q.Target, Rule: q.Rule, Count: q.Connections, Waiting: true,
			Remedy: fmt.Sprintf("carrel grant %s --allow %s", s.Name(), q.Target),
			Time:   q.Asked.UTC(), Deadline: q.Deadline.UTC(),
		})
	}
	return all
}
