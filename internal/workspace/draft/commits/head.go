package commits

import (
	"bufio"
	"io"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/workspace/draft/tree"
)

// Bounds on what is read of a git folder.
const (
	maxRefSize        = 4096
	maxPackedRefsSize = 256 << 20
)

// Head is where a working tree's HEAD points.
type Head struct {
	// Ref is the branch, such as refs/heads/main. It is empty if HEAD is detached.
	Ref string `json:"ref,omitempty"`
	// Commit is empty if the branch has none yet.
	Commit string `json:"commit,omitempty"`
}

// ReadHead reads the HEAD of the folder .git in top. An overlay's upper folder has only the files that
// changed, so inherited stands for those that are missing.
func ReadHead(top *tree.Dir, inherited Head) Head {
	head := inherited
	if text := readRef(top, "HEAD"); isObjectID(text) {
		return Head{Commit: text}
	} else if ref, ok := strings.CutPrefix(text, "ref: "); ok && ref != inherited.Ref {
		head = Head{Ref: ref}
	}
	if !strings.HasPrefix(head.Ref, "refs/") {
		return Head{Commit: head.Commit}
	}
	if commit := readRef(top, head.Ref); isObjectID(commit) {
		head.Commit = commit
	} else if commit := readPackedRef(top, head.Ref); isObjectID(commit) {
		head.Commit = commit
	}
	return head
}

func isObjectID(text string) bool {
	return (len(text) == 40 || len(text) == 64) && strings.Trim(text, "0123456789abcdef") == ""
}

// withFile opens a path in the folder .git in top.
func withFile(top *tree.Dir, path string, use func(io.Reader) error) error {
	file, _, err := top.FileAt(".git/" + path)
	if err != nil {
		return err
	}
	defer file.Close()
	return use(file)
}

// readRef returns "" for what cannot be read, as git would find no ref there either.
func readRef(top *tree.Dir, ref string) string {
	var text []byte
	_ = withFile(top, ref, func(file io.Reader) (err error) {
		text, err = io.ReadAll(io.LimitReader(file, maxRefSize))
		return err
	})
	return strings.TrimSpace(string(text))
}

func readPackedRef(top *tree.Dir, ref string) (commit string) {
	_ = withFile(top, "packed-refs", func(file io.Reader) error {
		for lines := bufio.NewScanner(io.LimitReader(file, maxPackedRefsSize)); lines.Scan() && commit == ""; {
			if id, name, _ := strings.Cut(lines.Text(), " "); name == ref {
				commit = id
			}
		}
		return nil
	})
	return commit
}
