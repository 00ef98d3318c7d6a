package namespaces

import (
	"github.com/carrel-sandbox/carrel/internal/backend"
	"github.com/carrel-sandbox/carrel/internal/event"
	"github.com/carrel-sandbox/carrel/internal/linux/gitdir"
	"github.com/carrel-sandbox/carrel/internal/linux/notify"
	"github.com/carrel-sandbox/carrel/internal/linux/notify/writes"
	"github.com/carrel-sandbox/carrel/mount"
)

// startGitBroker starts making the commands' writes in the git folders that the plan has sealed.
func (s *Sandbox) startGitBroker() {
	if len(s.spec.GitFolders) == 0 {
		return
	}
	s.git = gitdir.New(gitdir.Config{
		Policy:  s.spec.Paths,
		Folders: s.spec.GitFolders,
		Hidden:  hiddenBy(s.spec.Plan),
		Owner:   s.spec.GitOwner,
		Mounts:  s.live,
		Nested:  s.spec.Plan.Nested,
		Refused: s.reportRefusal,
		Warn:    func(text string) { s.spec.Events.Warn(text) },
	})
}

func hiddenBy(plan *mount.Plan) (paths []string) {
	for _, step := range plan.Steps {
		if step.Op == mount.Hide {
			paths = append(paths, step.Path)
		}
	}
	for _, draft := range plan.Drafts {
		for _, name := range draft.Hidden {
			paths = append(paths, draft.Folder+"/"+name)
		}
	}
	return paths
}

func (s *Sandbox) registerWrites(handlers notify.Handlers) {
	var performer writes.Performer
	if s.git != nil {
		performer = s.git
	}
	writes.Register(handlers, s.spec.Plan, s.reportRefusal, performer)
}

func (s *Sandbox) reportRefusal(refusal event.Refusal) {
	s.spec.Accesses.Report(backend.Access{Refusal: &refusal})
}
