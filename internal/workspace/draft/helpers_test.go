package draft

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/carrel-sandbox/carrel/internal/workspace/draft/tree"
)

// These tests use drafts that are copies, which need no mount. tests/e2e has the overlays.

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fixture is a folder of the host's, and a store.
type fixture struct {
	*testing.T
	root, host string
	store      Store
}

func newFixture(t *testing.T, script string) *fixture {
	root, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	t.Cleanup(func() { check(t, tree.Remove(root)) })
	f := &fixture{T: t, root: root, host: root + "/host", store: Store(root + "/store")}
	check(t, os.Mkdir(f.host, 0o755))
	f.sh(f.host, script)
	return f
}

func (f *fixture) sh(folder, script string) string {
	f.Helper()
	cmd := exec.Command("sh", "-ec", "umask 022\n"+script)
	cmd.Dir = folder
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + f.root,
		"GIT_AUTHOR_NAME=a", "GIT_AUTHOR_EMAIL=a@example.com",
		"GIT_COMMITTER_NAME=a", "GIT_COMMITTER_EMAIL=a@example.com",
	}
	output, err := cmd.CombinedOutput()
	if err != nil {
		f.Fatalf("%s: %v: %s", script, err, output)
	}
	return string(output)
}

// work runs a script in a name's draft, as a run would.
func (f *fixture) work(name, script string, hidden ...string) *Draft {
	f.Helper()
	use, err := Take(Request{Store: f.store, Name: name, Folder: f.host, Kind: Copy, Hidden: hidden, Limit: 1 << 30})
	check(f, err)
	f.sh(use.Files(), script)
	_, err = use.Close()
	check(f, err)
	return use.draft
}

// snapshot lists all that apply could change in a folder, apart from .git.
func snapshot(t testing.TB, folder string) string {
	t.Helper()
	var lines strings.Builder
	check(t, filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		} else if entry.Name() == ".git" {
			return fs.SkipDir
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		content, _ := os.Readlink(path)
		if info.Mode().IsRegular() {
			data, _ := os.ReadFile(path)
			content = string(data)
		}
		fmt.Fprintf(&lines, "%q %v %q\n", path[len(folder):], info.Mode(), content)
		return nil
	}))
	return lines.String()
}

func (f *fixture) same(got, want string) {
	f.Helper()
	if got != want {
		f.Fatalf("got\n%s\nwant\n%s", got, want)
	}
}

// onPause has an apply call do between its changes, with a count that starts at 0.
func onPause(t testing.TB, do func(count int)) {
	count := -1
	pause = func() {
		count++
		do(count)
	}
	t.Cleanup(func() { pause = func() {} })
}
