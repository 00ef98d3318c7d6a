package protected

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
	"github.com/carrel-sandbox/carrel/internal/workspace/git"
	"github.com/carrel-sandbox/carrel/mount"
)

// maxLateMatches bounds how many late matches one run names.
const maxLateMatches = 20

// Denials reports the ways in which a profile's denials do less than they seem to. It never changes a file.
type Denials struct {
	files  *mount.Policy
	top    string
	steps  []mount.Step
	report func(Finding)
	// skips reports whether git inside passes over the hidden paths of a working tree.
	skips func(worktree string) bool

	// unhidden are missing paths that the backend cannot hide if they appear.
	unhidden []mount.Guard
	late     map[string]bool
	poller   *poller
}

// StartDenials polls the denials at and beneath top, which is "/" or the path of a live grant. plan has the
// mounts there, and isSealed tells the paths of the git folders that it protects by name. The result is nil if there is
// nothing to report on.
func StartDenials(
	files *mount.Policy, top string, plan *mount.Plan, isSealed func(path string) bool,
	enforcement Enforcement, activity Activity, report func(Finding),
) *Denials {
	hidden := slices.DeleteFunc(slices.Clone(plan.Guards), func(g mount.Guard) bool { return g.Op != mount.Hide })
	for _, draft := range plan.Drafts {
		for _, name := range draft.Hidden {
			path := fsutil.Join(draft.Folder, name)
			hidden = append(hidden, mount.Guard{Op: mount.Hide, Path: path, Origin: files.Read(path).Rule})
		}
	}
	if len(hidden) == 0 && !files.HasDenialGlobs() {
		return nil
	}
	d := &Denials{files: files, top: top, steps: plan.Steps, report: report, late: map[string]bool{}}
	d.skips = func(worktree string) bool {
		gitDir := filepath.Clean(git.FolderOf(worktree))
		isDrafted := func(draft mount.Draft) bool { return gitDir == draft.Folder+"/"+git.PointerName }
		return top == "/" && isSealed(gitDir+"/index") || slices.ContainsFunc(plan.Drafts, isDrafted)
	}
	for _, guard := range hidden {
		if guard.Absent && enforcement == OnlyReported {
			d.unhidden = append(d.unhidden, guard)
		}
	}
	d.poller = startPoller(activity, func() { d.reportTracked(hidden) }, d.look)
	return d
}

// Close looks for the last time.
func (d *Denials) Close() {
	if d != nil {
		d.poller.stop()
		d.look()
	}
}

func (d *Denials) look() {
	for _, guard := range d.unhidden {
		if _, err := os.Lstat(guard.Path); err == nil {
			d.reportf(guard.Path, guard.Origin, "%s appeared during the run, and this backend cannot hide it (%s); "+
				"the command may have read or written it")
		}
	}
	if len(d.late) == maxLateMatches {
		return
	}
	matches, err := d.files.LateMatches(d.top)
	if err != nil {
		d.report(Finding{d.top, "a denial's glob", "cannot tell what the denials match by now: " + err.Error()})
	}
	for _, match := range matches {
		d.reportLate(match)
	}
}

func (d *Denials) reportLate(match mount.LateMatch) {
	if d.late[match.Path] || len(d.late) == maxLateMatches {
		return
	}
	d.late[match.Path] = true
	access := "read"
	if match.Rule.Effect == mount.DenyWrite {
		access = "write"
	}
	text := "%s appeared during the run, so the command can " + access + " it: a glob (%s) denies only what exists " +
		"at the start. Deny its folder, or name it with optional: true"
	if len(d.late) == maxLateMatches {
		text += ". Further matches are not named"
	}
	d.reportf(match.Path, match.Rule.Origin, text)
}

// reportTracked names the hidden paths that git tracks. It reads an index only if a denial lies in its working tree.
func (d *Denials) reportTracked(hidden []mount.Guard) {
	byWorktree := map[string]map[string]mount.Guard{}
	for _, guard := range hidden {
		top := git.WorktreeOf(filepath.Dir(guard.Path))
		if top == "" || !d.files.Read(git.CommonFolder(git.FolderOf(top))+"/objects").Allowed {
			continue
		}
		if byWorktree[top] == nil {
			byWorktree[top] = map[string]mount.Guard{}
		}
		byWorktree[top][guard.Path] = guard
	}
	for top, guards := range byWorktree {
		tracked := trackedAmong(guards, top)
		if len(tracked) == 0 {
			continue
		}
		named := tracked[0]
		const text = "%s is denied (%s), but git tracks it"
		const readable = ": what is committed can still be read from the repository"
		if d.skips(top) {
			d.reportf(named.Path, named.Origin, text+others(len(tracked)-1)+readable)
			continue
		}
		effect := "`git add -A` may fail"
		// Lost work matters more than a failed command.
		if i := slices.IndexFunc(tracked, d.looksDeleted); i >= 0 {
			named = tracked[i]
			effect = "git inside takes it for deleted"
		}
		d.reportf(named.Path, named.Origin, text+others(len(tracked)-1)+readable+", and "+effect+
			". Untrack it, or mark its files with `git update-index --skip-worktree`")
	}
}

// looksDeleted is true of a path that a draft hides, which has no step, and of a folder that can be searched.
func (d *Denials) looksDeleted(guard mount.Guard) bool {
	i := slices.IndexFunc(d.steps, func(step mount.Step) bool { return step.Path == guard.Path })
	return i < 0 && !guard.Absent || i >= 0 && d.steps[i].IsFolder && !d.steps[i].Opaque
}

func others(count int) string {
	if count == 0 {
		return ""
	}
	return fmt.Sprintf(" and %d more of the denied paths", count)
}

// trackedAmong takes out of guards, and returns, those at or beneath which a working tree's index has an entry.
func trackedAmong(guards map[string]mount.Guard, top string) []mount.Guard {
	names, _ := git.Tracked(top) // git cannot use an index that cannot be read
	slices.Sort(names)
	var tracked []mount.Guard
	for _, name := range names {
		for path := fsutil.Join(top, name); len(path) > len(top); path = filepath.Dir(path) {
			if guard, ok := guards[path]; ok {
				tracked = append(tracked, guard)
				delete(guards, path)
			}
		}
	}
	return tracked
}

// reportf takes a format for the path and the rule.
func (d *Denials) reportf(path string, rule fmt.Stringer, format string) {
	d.report(Finding{path, rule.String(), fmt.Sprintf(format, path, rule)})
}
