package sandbox_test

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/carrel-sandbox/carrel/profiles"
	"github.com/carrel-sandbox/carrel/sandbox"
)

func TestADraftIsReviewedAndAppliedThroughTheAPI(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	p := profile(t)
	p.Filesystem.Draft = []profiles.Path{{Path: "."}}
	env := append(os.Environ(), "XDG_STATE_HOME="+t.TempDir())
	write := func(name, text string) {
		p.Name.Value = name
		cmd := sandbox.Command(p, "sh", "-c", "echo "+text+" >file")
		cmd.Env = env
		_, err := cmd.Run(t.Context())
		must(err)
	}
	write("first", "one")
	first, err := sandbox.OpenDraft("first", "", env)
	must(err)
	second, err := first.Fork("second")
	must(err)
	write("second", "two")

	var patch strings.Builder
	review, err := first.Diff(&patch, false)
	must(err)
	if !slices.Equal(review.Changes, []sandbox.Change{{Path: "file", Status: "added"}}) ||
		!strings.HasSuffix(patch.String(), "+one\n") {
		t.Errorf("got %+v and %q", review, &patch)
	}
	must(first.Checkpoint("reviewed"))
	write("first", "later")
	if _, err := first.Apply(sandbox.ApplyOptions{Expect: review.State}); !errors.Is(err, sandbox.ErrDraftChanged) {
		t.Errorf("applying a changed draft gave %v", err)
	}
	must(first.Rollback("reviewed"))
	_, err = first.Apply(sandbox.ApplyOptions{Expect: review.State})
	must(err)
	applied, err := second.Apply(sandbox.ApplyOptions{})
	if !errors.Is(err, sandbox.ErrConflict) || !slices.Equal(applied.Conflicts, []string{"file"}) {
		t.Errorf("applying the fork gave %+v, %v", applied, err)
	}
	if text, _ := os.ReadFile(first.Folder + "/file"); string(text) != "one\n" {
		t.Errorf("the host has %q", text)
	}

	must(second.Discard())
	if all, err := sandbox.Drafts(env); err != nil || !slices.Equal(all, []sandbox.Draft{first}) {
		t.Errorf("the drafts are %v, %v", all, err)
	}
	if err := second.Checkpoint("gone"); !errors.Is(err, sandbox.ErrNoDraft) {
		t.Errorf("a discarded draft gave %v", err)
	}
}
