package sandbox

import (
	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/event"
	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/policy/explain"
)

// Access is something that the command is about to do, allowed or not.
type Access struct {
	// Act is "look", "read", "execute", "create", "write" or "remove" with an absolute path
	// as the command spelled it, or "connect" with HOST:PORT.
	Act, Target string
}

// observer returns what hears of the command's file accesses, or nil if no one asked.
func (r *run) observer(spec *backend.Spec, mountless bool) func(backend.Access) {
	if !r.cmd.Trace && r.cmd.Observe == nil {
		return nil
	}
	return func(access backend.Access) {
		if access.Act == backend.Reach {
			if decision, err := r.now().Hosts.Explain(access.Path); err == nil && !decision.Allowed {
				r.recordDecision(decision)
			}
			return
		}
		if r.cmd.Observe != nil {
			r.cmd.Observe(Access{string(access.Act), access.Path})
		}
		if mountless {
			access.Root = ""
			for _, own := range []string{string(spec.Scratch), spec.Plan.HomeSource} {
				if own != "" && fsutil.Within(access.Path, own) {
					return
				}
			}
		}
		if !r.cmd.Trace {
			return
		}
		use := explain.Access{Act: string(access.Act), Path: access.Path, Root: access.Root}
		if answer, refused := explain.Refused(r.now(), use); refused {
			kind := event.Read
			if access.Act.Writes() {
				kind = event.Write
			}
			r.addDenial(Denial{Kind: string(kind), Target: answer.Path, Rule: answer.Why, Mend: answer.Remedy})
			r.record(event.Record{Kind: kind, Target: answer.Path, Verdict: event.Deny, Rule: answer.Why})
		}
	}
}
