package git

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestTheIndexReadsAsGitListsIt(t *testing.T) {
	for _, format := range []struct {
		hash          string
		size, version int
	}{{"sha1", 20, 2}, {"sha1", 20, 3}, {"sha1", 20, 4}, {"sha256", 32, 4}} {
		folder, long := t.TempDir(), strings.Repeat("n", 200)
		cmd := exec.Command("sh", "-ec", fmt.Sprintf(`git init -q --object-format=%s; mkdir a; touch a/b a/bc a/%s z; git add a; git add -N z
			git update-index --add --cacheinfo 160000,%s,sub; git update-index --index-version %d; git ls-files -s`,
			format.hash, long, strings.Repeat("1", 2*format.size), format.version))
		cmd.Dir = folder
		want, err := cmd.Output()
		index, readErr := os.ReadFile(folder + "/.git/index")
		if err != nil || readErr != nil {
			t.Fatal(err, readErr)
		}
		got := ""
		err = ReadIndex(bytes.NewReader(index), format.size, func(e Entry) {
			got += fmt.Sprintf("%s %x 0\t%s\n", map[bool]string{true: "160000", false: "100644"}[e.Gitlink], e.Object, e.Path)
		})
		if err != nil || got != string(want) {
			t.Errorf("%v: got %v and\n%swant\n%s", format, err, got, want)
		}
	}
}

func FuzzIndex(f *testing.F) {
	f.Add([]byte("DIRC\x00\x00\x00\x04\x00\x00\x00\x02" + strings.Repeat("\x00", 63) + "a\x00"))
	f.Fuzz(func(t *testing.T, index []byte) {
		_ = ReadIndex(bytes.NewReader(index), 20, func(e Entry) {
			if len(e.Path) > maxPathLength {
				t.Error("a path is past the limit")
			}
		})
	})
}
