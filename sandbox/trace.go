package sandbox

import (
	"sync/atomic"

	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/event"
	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/policy/explain"
)

// Access is something that a command is about to do, allowed or not.
type Access struct {
	// Act is "look", "read", "execute", "create", "write" or "remove" with an absolute path
	// as the command spelled it, or "connect" with HOST:PORT.
	Act, Target string
}

// tracer hears of the file accesses of the commands that are observed, and reports those that the policy refuses.
type tracer struct {
	sandbox  *Sandbox
	spec     *backend.Spec
	git      gitFolders
	accesses backend.Accesses
	ended    chan struct{}

	// reports is set once any command is traced, and not only observed.
	reports atomic.Bool
}

func newTracer(s *Sandbox, spec *backend.Spec, git gitFolders) *tracer {
	ended := make(chan struct{})
	t := &tracer{
		sandbox: s, spec: spec, git: git, ended: ended,
		accesses: backend.Accesses{Seen: make(chan backend.SeenAccess), Ended: ended},
	}
	go t.receive()
	return t
}

// follow reports whether a command must be observed. trace is what the command itself asks for.
func (t *tracer) follow(trace bool) bool {
	config := &t.sandbox.config
	if trace || config.Trace || t.sandbox.now().Trace {
		t.reports.Store(true)
		return true
	}
	return config.Observe != nil
}

func (t *tracer) receive() {
	for {
		select {
		case seen := <-t.accesses.Seen:
			go func() {
				defer close(seen.Done)
				t.report(seen.Access)
			}()
		case <-t.ended:
			return
		}
	}
}

func (t *tracer) close() {
	if t != nil {
		close(t.ended)
	}
}

func (t *tracer) report(access backend.Access) {
	s := t.sandbox
	if access.Refusal != nil {
		t.reportRefusal(*access.Refusal)
		return
	}
	if access.Act == backend.Reach {
		if decision, err := s.now().Hosts.Explain(access.Path); err == nil && !decision.Allowed {
			s.publishDecision(decision)
		}
		return
	}
	if s.config.Observe != nil {
		s.config.Observe(Access{string(access.Act), access.Path})
	}
	if !t.reports.Load() || t.isInScratch(access.Path) {
		return
	}
	use := explain.Access{Act: string(access.Act), Path: access.Path}
	if t.spec.Scratch == "" {
		use.Root = access.Root
	}
	answer, refused := explain.Refused(s.now(), use)
	// In a sealed git folder, a write to a protected name may succeed on a private copy.
	if !refused || access.Act.Writes() && t.git.isSealed(answer.Path) {
		return
	}
	kind := event.Read
	if access.Act.Writes() {
		kind = event.Write
	}
	t.publishDenial(kind, answer)
}

func (t *tracer) publishDenial(kind event.Kind, answer explain.Answer) {
	t.sandbox.events.Publish(event.Event{
		Kind: kind, Target: answer.Path, Rule: answer.Why, Blocked: true, Remedy: answer.Remedy,
	})
}

// reportRefusal explains a write or a connection that is about to fail. It is called whether or not the command is traced.
func (t *tracer) reportRefusal(refusal event.Refusal) {
	if refusal.Cause == event.CopiedInstead {
		t.sandbox.events.Withdraw(event.Write, refusal.Path)
		return
	}
	answer, explained := explain.Refusal(t.sandbox.now(), refusal)
	kind := event.Write
	if refusal.Cause == event.HostSocket {
		kind = event.Socket
	}
	if explained {
		t.publishDenial(kind, answer)
	}
}

// isInScratch is true of the private folders of a backend without mounts, which no rule of the policy names.
func (t *tracer) isInScratch(path string) bool {
	if t.spec.Scratch == "" {
		return false
	}
	home := t.spec.Plan.HomeSource
	return fsutil.Within(path, string(t.spec.Scratch)) || home != "" && fsutil.Within(path, home)
}
