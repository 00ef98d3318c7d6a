package sandbox

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/event"
	"github.com/carrel-sandbox/carrel/internal/policy"
	"github.com/carrel-sandbox/carrel/internal/textutil"
	"github.com/carrel-sandbox/carrel/internal/workspace/draft"
)

// usedDrafts are the drafts that a sandbox has taken. It is nil if there are none.
type usedDrafts struct {
	sandbox *Sandbox
	uses    []*draft.Use
	// started means that commands may have run. overLimit means that the sandbox was killed for a draft's size.
	started   bool
	overLimit atomic.Bool
}

// policyOn returns a policy as a backend can enforce it: where nothing can be mounted, each draft is a copy.
func policyOn(b *backend.Backend, p *policy.Policy) *policy.Policy {
	if b.Can.Mount {
		return p
	}
	return p.WithDraftCopies()
}

// takeDrafts makes the policy's drafts ready for a backend. One that cannot mount is always the last
// to be tried, so the policy that it needs can replace the sandbox's for good.
func (s *Sandbox) takeDrafts(b *backend.Backend) (*usedDrafts, error) {
	p := s.now()
	if len(p.Plan.Drafts) == 0 {
		return nil, nil
	}
	kind := draft.Copy
	if b.Can.Mount {
		kind = draft.Overlay
	}
	used := &usedDrafts{sandbox: s}
	for _, request := range p.DraftRequests(kind) {
		use, err := draft.Take(request)
		if wrongKind, ok := errors.AsType[draft.KindError](err); ok {
			err = backend.Unavailable{Cause: wrongKind.Cause, Remedy: wrongKind.Remedy}
		}
		if err != nil {
			used.close()
			return nil, err
		}
		used.uses = append(used.uses, use)
		if use.Warning != "" {
			s.warn(use.Warning)
		}
	}
	p = policyOn(b, p)
	s.policy.Store(p)
	if s.main != nil {
		s.main.program = p.InCopy(s.main.program)
	}
	return used, nil
}

// noteInit tells each draft the pid of the sandbox's init, which is 0 if it has none.
func (d *usedDrafts) noteInit(pid int) {
	if d == nil {
		return
	}
	for _, use := range d.uses {
		use.NoteInit(pid)
	}
}

// start polls the drafts' sizes.
func (d *usedDrafts) start() {
	if d == nil {
		return
	}
	d.started = true
	s := d.sandbox
	for _, use := range d.uses {
		use.Poll(func(cause error) {
			s.events.Publish(event.Event{Kind: event.Limit, Target: string(ReasonDraft), Rule: cause.Error()})
			s.warn("the command was killed: " + cause.Error())
			_ = s.whileRunning(func() error { // if it has ended by itself, the next start is refused
				d.overLimit.Store(true)
				s.walls.box.Kill()
				return nil
			})
		})
	}
}

func (d *usedDrafts) killedSandbox() bool { return d != nil && d.overLimit.Load() }

// close comes once no process is left. It says what each draft holds.
func (d *usedDrafts) close() {
	if d == nil {
		return
	}
	for _, use := range d.uses {
		if !d.started {
			use.Abandon()
			continue
		}
		summary, err := use.Close()
		if err != nil {
			d.sandbox.warn(err.Error())
		} else if summary.Changes > 0 || summary.Committed {
			d.sandbox.warn(describeSummary(summary, len(d.uses) > 1))
		}
	}
}

func describeSummary(summary draft.Summary, oneOfSeveral bool) string {
	holds := textutil.Count(summary.Changes, "change")
	if summary.Committed {
		holds += " and new commits"
	}
	command := "carrel diff " + summary.Name
	if oneOfSeveral {
		command += " --folder " + textutil.Quote(summary.Folder)
	}
	return fmt.Sprintf("the draft %s has %s; `%s` shows them", summary.Name, holds, command)
}
