package ignore

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestTheRulesAgreeWithGit(t *testing.T) {
	top, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	run := func(script string, args ...string) string {
		cmd := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...)
		cmd.Dir, cmd.Env = top, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + top}
		output, err := cmd.Output()
		if err != nil {
			t.Fatal(script, err)
		}
		return string(output)
	}
	var paths []string
	for _, folder := range []string{"", "a/", "a/b/", "b/", "b/a/", "b/a/b/"} {
		for _, name := range []string{"x.o", "x.c", "{c}", "sp ", "#h", ".dot"} {
			paths = append(paths, folder+name)
		}
	}
	run(`git init -q; for p; do mkdir -p "$(dirname "$p")"; : >"$p"; done; git add a/b/x.o`, paths...)
	lines := []string{
		"a", "a/", "/a", "b/", "a/b", "a/*", "a/**", "**/b", "**/a/*.o", "b/**/x.c",
		"*.o", "*.[oc]", "x.[!o]", "x.?", "x.o/",
		"*", "*/", "/*.c", "{c}", "x.{o,c}", `sp\ `, "x.c  ", `\#h`, "#h", ".*", "x.o\r", "",
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		var files []string
		for _, file := range []string{".gitignore", "b/.gitignore", ".git/info/exclude"} {
			var text string
			for range random.IntN(4) {
				text += []string{"", "", "!"}[random.IntN(3)] + lines[random.IntN(len(lines))] + "\n"
			}
			files = append(files, text)
			if err := os.WriteFile(top+"/"+file, []byte(text), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		byGit := strings.Split(run("git ls-files -z --others --ignored --exclude-standard"), "\x00")
		for _, path := range paths {
			scope, names := In(top, ""), strings.Split(path, "/")
			ignored := false
			for _, name := range names[:len(names)-1] {
				ignored = ignored || scope.Ignores(name, true)
				scope = scope.Enter(name, true)
			}
			ignored = ignored || scope.Ignores(names[len(names)-1], false)
			if ignored != slices.Contains(byGit, path) {
				t.Fatalf("with the rules %q, %q is ignored: %v, unlike in git", files, path, ignored)
			}
		}
	}
}
