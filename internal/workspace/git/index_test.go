package git

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// sh runs a script in a folder, apart from the user's own git settings.
func sh(t *testing.T, folder, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = folder
	cmd.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1")
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return string(output)
}

func TestTheIndexReadsAsGitListsIt(t *testing.T) {
	const split = `git config splitIndex.maxPercentChange 100; git update-index --split-index
		git rm -q --cached a/b many/7*; echo x | tee a/bc many/1* > new; git add a/bc many/1* new`
	const threads = "git -c index.threads=3 update-index --force-write-index"
	for _, format := range []struct {
		hash    string
		version int
		then    string
	}{
		{"sha1", 2, ""}, {"sha1", 3, ""}, {"sha1", 4, ""}, {"sha256", 4, ""},
		{"sha1", 2, split}, {"sha256", 4, split}, {"sha1", 2, threads}, {"sha1", 4, threads}, {"sha256", 4, threads},
	} {
		folder := t.TempDir()
		sh(t, folder, "git init -q --object-format="+format.hash)
		size := ReadConfig(folder + "/.git/config").HashSize()
		want := sh(t, folder, fmt.Sprintf(`mkdir a many; touch a/b a/bc a/%s z $(seq -f many/%%g 300); git add a many
			git add -N z
			git update-index --add --cacheinfo 160000,%s,sub; git update-index --index-version %d
			%s
			git ls-files -s | LC_ALL=C sort`, strings.Repeat("n", 200), strings.Repeat("1", 2*size), format.version,
			format.then))
		index, err := Open(folder + "/.git/index")
		if err != nil {
			t.Fatal(err)
		}
		defer index.Close()
		var lines []string
		err = Entries(index, folder+"/.git", func(e Entry) {
			mode := map[bool]string{true: "160000", false: "100644"}[e.Gitlink]
			lines = append(lines, fmt.Sprintf("%s %x 0\t%s\n", mode, e.Object, e.Path))
		})
		slices.Sort(lines)
		if got := strings.Join(lines, ""); err != nil || got != want {
			t.Errorf("%v: got %v and\n%swant\n%s", format, err, got, want)
		}
		if err := CheckIndex(readWhole(index), size); err != nil {
			t.Errorf("%v: git's own index is refused: %v", format, err)
		}

		flagged, err := SetFlags(readWhole(index), folder+"/.git", func(e *Entry) {
			e.AssumeUnchanged = e.Gitlink
			e.SkipWorktree = e.Path == "a/bc"
		})
		if err != nil || os.WriteFile(folder+"/.git/flagged", flagged, 0o600) != nil {
			t.Fatal(err)
		}
		const list = "git ls-files -s -v; git diff --cached --name-status"
		want = sh(t, folder, "git update-index --assume-unchanged sub; git update-index --skip-worktree a/bc; "+list)
		if got := sh(t, folder, "mv .git/flagged .git/index; "+list); got != want {
			t.Errorf("%v: with flags, got\n%swant\n%s", format, got, want)
		}
	}
}

func TestAnIndexThatLeadsOutOfTheWorktreeIsRefused(t *testing.T) {
	folder := t.TempDir()
	sh(t, folder, `git init -q; mkdir -p aaaaa/bbbbb; touch aaaaa/bbbbb/c y z; git add .
		git -c index.threads=3 update-index --force-write-index`)
	index, err := os.ReadFile(folder + "/.git/index")
	if err != nil {
		t.Fatal(err)
	}
	for path, allowed := range map[string]bool{
		".gitx/.github": true, "a..a/git/...c": true,
		".git/hooks/cc": false, "aaa/.GIT/bb/c": false, "../aa/bbbbb/c": false, "/aaaa/bbbbb/c": false,
		"GIT~1/bbbbb/c": false, ".git./bbbbb/c": false, "a\x00aaa/.git/cc": false,
	} {
		err := CheckIndex(bytes.Replace(index, []byte("aaaaa/bbbbb/c"), []byte(path), 1), 20)
		if (err == nil) != allowed {
			t.Errorf("%q: got %v", path, err)
		}
	}
	// Each of these offsets would make git's threads read entries that were not checked.
	for extension, offsetAt := range map[string]int{"IEOT": 12, "EOIE": 8} {
		moved := slices.Clone(index)
		at := bytes.Index(moved, []byte(extension)) + offsetAt
		binary.BigEndian.PutUint32(moved[at:], binary.BigEndian.Uint32(moved[at:])+8)
		if CheckIndex(moved, 20) == nil {
			t.Errorf("a wrong offset in %s is accepted", extension)
		}
	}
}

func FuzzIndex(f *testing.F) {
	f.Add([]byte("DIRC\x00\x00\x00\x04\x00\x00\x00\x01" + strings.Repeat("\x00",
		61) + "\x01\x00a\x00" + strings.Repeat("\x00", 20)))
	f.Fuzz(func(t *testing.T, index []byte) {
		checked := CheckIndex(index, 20) == nil
		_, _ = parseIndex(index, 20, func(raw rawEntry) error {
			e := raw.entry()
			if len(e.Path) > maxPathLength || checked && strings.Contains("/"+e.Path+"/", "/.git/") {
				t.Errorf("the path %q was accepted", e.Path)
			}
			return nil
		})
		readBitmap(index, 1000)
	})
}
