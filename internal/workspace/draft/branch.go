package draft

import (
	"fmt"

	"github.com/carrel-sandbox/carrel/internal/workspace/draft/commits"
	"github.com/carrel-sandbox/carrel/internal/workspace/draft/tree"
)

// Commits are those that apply brings to the host's repository.
type Commits struct {
	Branch string `json:"branch"`
	// Tip is the commit of the draft's HEAD.
	Tip string `json:"tip"`
}

func (d *Draft) repository() commits.Repository { return commits.Repository(d.Folder + "/.git") }

// ownCommit returns the draft's HEAD if it has moved since it was the host's or was applied, or else "".
func ownCommit(files *tree.Dir, s state) string {
	tip := commits.ReadHead(files, s.Head).Commit
	if tip == s.Head.Commit || tip == s.Delivered {
		return ""
	}
	return tip
}

func (r *Review) findCommits(s state) {
	if reftable, _ := r.files.StatPath(".git/reftable"); reftable.Kind == tree.Folder && reftable.Changed > s.Copied {
		r.Skipped = append(r.Skipped, Skipped{".git", "commits in the reftable format cannot be read"})
	}
	tip := ownCommit(r.files, s)
	if tip == "" {
		return
	}
	if gitFolder, _ := r.host.Stat(".git"); gitFolder.Kind != tree.Folder {
		r.Skipped = append(r.Skipped, Skipped{".git", "the host has no git folder here to take its commits"})
	} else if !r.draft.repository().Has(tip) {
		r.Commits = &Commits{Branch: "carrel/" + r.draft.Name, Tip: tip}
	}
}

// refUpdate is the move of the draft's branch on the host.
type refUpdate struct {
	Ref  string `json:"ref"`
	From string `json:"from"`
	To   string `json:"to"`
}

// importCommits brings the objects in, which changes nothing that the user sees, and returns the move
// that would. conflict says why that move must not be made.
func (r *Review) importCommits(force bool) (update *refUpdate, conflict string, err error) {
	repository := r.draft.repository()
	update = &refUpdate{Ref: "refs/heads/" + r.Commits.Branch, To: r.Commits.Tip}
	update.From = repository.Tip(update.Ref)
	checkedOut, err := repository.CheckedOut(update.Ref)
	if err != nil {
		return nil, "", err
	} else if checkedOut {
		return nil, "the host has this branch checked out", nil
	}
	if err := repository.Import(r.files, update.To, r.scratch.path+"/quarantine"); err != nil {
		return nil, "", fmt.Errorf("cannot take the draft's commits: %w; `carrel apply %s .` applies only its files",
			err, r.draft.Name)
	}
	state, err := r.draft.readState()
	if err != nil {
		return nil, "", err
	}
	// The agent may rewrite what it delivered. Any other commit on the branch must not be lost.
	if !force && update.From != "" && update.From != state.Delivered &&
		!repository.IsAncestor(update.From, update.To) && !repository.IsAncestor(update.From, "HEAD") {
		return nil, "the host's branch has commits that the draft lacks", nil
	}
	return update, "", nil
}
