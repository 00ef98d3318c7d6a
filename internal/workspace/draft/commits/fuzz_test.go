package commits

import (
	"bufio"
	"bytes"
	"compress/zlib"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/carrel-sandbox/carrel/internal/workspace/draft/tree"
)

// The commit becomes an argument of the host's git, so it must be a hash.
func FuzzHead(f *testing.F) {
	id := strings.Repeat("a", 40)
	f.Add("ref: refs/heads/main\n", "# pack-refs\n"+id+" refs/heads/main\n")
	f.Add("ref: refs/../../x", "--all refs/../../x")
	f.Add(id, "")
	folder := f.TempDir()
	top, err := tree.OpenOwn(folder)
	if err != nil || os.Mkdir(folder+"/.git", 0o700) != nil {
		f.Fatal("cannot make a git folder:", err)
	}
	defer top.Close()
	f.Fuzz(func(t *testing.T, head, packedRefs string) {
		for name, text := range map[string]string{"HEAD": head, "packed-refs": packedRefs} {
			if err := os.WriteFile(folder+"/.git/"+name, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if commit := ReadHead(top, Head{}).Commit; commit != "" && !isObjectID(commit) {
			t.Errorf("the commit is %q", commit)
		}
	})
}

func FuzzLooseObject(f *testing.F) {
	f.Add("blob 2\x00hi")
	f.Add("tree 99999999999\x00")
	const allowed = 64
	deflater, compressor := zlib.NewWriter(nil), zlib.NewWriter(nil)
	f.Fuzz(func(t *testing.T, object string) {
		var loose bytes.Buffer
		compressor.Reset(&loose)
		_, _ = io.WriteString(compressor, object)
		_ = compressor.Close()
		w := packWriter{out: bufio.NewWriter(io.Discard), deflater: deflater, allowed: allowed}
		err := w.add(&loose)
		if taken := allowed - w.allowed; taken < 0 || taken > allowed || err == nil && taken > int64(len(object)) {
			t.Errorf("%q counts as %d bytes", object, taken)
		}
	})
}
