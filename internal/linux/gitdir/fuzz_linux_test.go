package gitdir

import (
	"path"
	"strings"
	"testing"

	"github.com/carrel-sandbox/carrel/internal/workspace/git"
)

// No spelling of a name that git obeys is one that the command may write on the host.
func FuzzClassify(f *testing.F) {
	for _, name := range []string{"config", "Hooks/x", "refs/heads/config", "objects/info/alternates", "t123456"} {
		f.Add(name, uint8(repositoryFolder))
	}
	f.Fuzz(func(t *testing.T, name string, kind uint8) {
		if path.Clean("/"+name) != "/"+name {
			return
		}
		class := classify(folderKind(kind%3), name)
		folded := git.Fold(name)
		first, _, _ := strings.Cut(folded, "/")
		isObeyed := git.IsObeyed(first) || isOperationState(first) || first == "index" ||
			folded == "objects/info/alternates" || folded == "info/attributes"
		if isObeyed && (class == data || class == marked) {
			t.Errorf("%q can be written", name)
		}
	})
}
