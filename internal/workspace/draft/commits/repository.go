package commits

import (
	"cmp"
	"slices"
	"strings"
)

// Repository is the path of the host's git folder.
type Repository string

func (r Repository) git(args ...string) command {
	return command{args: args, env: []string{"GIT_DIR=" + string(r)}}
}

// Has reports whether one of the repository's refs leads to a commit.
func (r Repository) Has(commit string) bool {
	missing, err := r.git("rev-list", "--max-count=1", commit, "--not", "--all").output()
	return err == nil && missing == ""
}

// Tip returns the commit of a ref, or "" if there is no such ref.
func (r Repository) Tip(ref string) string {
	commit, err := r.git("show-ref", "--verify", "--hash", ref).output()
	if err != nil {
		return ""
	}
	return commit
}

// IsAncestor reports whether the history of later holds earlier.
func (r Repository) IsAncestor(earlier, later string) bool {
	return r.git("merge-base", "--is-ancestor", earlier, later).run() == nil
}

// CheckedOut reports whether one of the host's working trees is on a ref.
func (r Repository) CheckedOut(ref string) (bool, error) {
	list, err := r.git("worktree", "list", "--porcelain").output()
	return slices.Contains(strings.Split(list, "\n"), "branch "+ref), err
}

// Update moves a ref, unless someone else has. "" stands for no ref, on either side.
func (r Repository) Update(ref, from, to string) error {
	none := strings.Repeat("0", max(len(from), len(to)))
	return r.git("update-ref", "--no-deref", "-m", "carrel apply", ref, cmp.Or(to, none), cmp.Or(from, none)).run()
}
