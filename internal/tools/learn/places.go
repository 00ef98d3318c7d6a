package learn

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/internal/fsutil"
)

// The names in these lists start at the home folder.
var (
	credentials = []string{
		".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".netrc", ".git-credentials", ".gitconfig",
		".npmrc", ".pypirc", ".pgpass", ".password-store", ".claude", ".claude.json", ".codex",
		".cargo/credentials", ".cargo/credentials.toml", ".m2/settings.xml", ".gradle/gradle.properties",
		".config/gh", ".config/gcloud", ".config/git", ".config/pip", ".config/carrel",
		".local/share/keyrings", ".local/share/carrel",
		".mozilla", ".config/google-chrome", ".config/chromium", "Library/Keychains",
	}
	// caches need no grant, since programs rebuild them in the sandbox's own home.
	caches = []string{
		".cache", ".npm", ".config/go/telemetry", ".local/state", "Library/Caches",
		".cargo/.global-cache", ".cargo/.package-cache",
	}
	// sharedFolders contain the folders of many unrelated programs.
	sharedFolders = []string{".config", ".local", ".local/share"}
)

var sharedSystemFolders = []string{
	"/etc", "/opt", "/var", "/var/lib", "/var/tmp", "/srv", "/mnt", "/run", "/sys", "/tmp", "/home",
	"/usr/etc", "/usr/local/etc",
}

// credentialFiles are names that suggest credentials in any folder.
var credentialFiles = []string{"npmrc", "pip.conf", "gitconfig", "settings.xml", "shadow", ".env"}

// places knows which folders are too much to grant.
type places struct{ home, workdir string }

func (p places) inAny(path string, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		return fsutil.Within(path, filepath.Join(p.home, name))
	})
}

// tooWide is true of a folder that holds far more than one program's files.
func (p places) tooWide(folder string) bool {
	if fsutil.Within(p.home, folder) || fsutil.Within(p.workdir, folder) {
		return true
	}
	contains := func(name string) bool { return fsutil.Within(filepath.Join(p.home, name), folder) }
	return slices.Contains(sharedSystemFolders, folder) ||
		slices.ContainsFunc(credentials, contains) || slices.ContainsFunc(sharedFolders, contains)
}

// concern says why a person should look at a grant, or "".
func (p places) concern(path string) string {
	siblings := filepath.Dir(p.workdir)
	switch {
	case p.inAny(path, credentials), slices.Contains(credentialFiles, filepath.Base(path)):
		return "may hold credentials"
	case fsutil.Within(p.home, path):
		return "is or holds your home folder"
	case p.tooWide(path):
		return "holds much else, maybe other agents' work"
	case siblings != "/" && fsutil.Within(path, siblings) && !strings.HasPrefix(path, p.home+"/."):
		return "is beside the workspace, and may be another agent's"
	}
	return ""
}

// fold turns files into their folders, and three folders of one parent into that parent.
func (p places) fold(paths []string) []string {
	mayWidenTo := func(folder string) bool { return !p.tooWide(folder) && !p.inAny(folder, credentials) }
	for i, path := range paths {
		if info, err := os.Stat(path); (err != nil || !info.IsDir()) && mayWidenTo(filepath.Dir(path)) {
			paths[i] = filepath.Dir(path)
		}
	}
	for {
		paths = outermost(paths)
		children := map[string]int{}
		count := len(paths)
		for _, path := range paths[:count] {
			parent := filepath.Dir(path)
			children[parent]++
			if children[parent] == 3 && mayWidenTo(parent) {
				paths = append(paths, parent)
			}
		}
		if len(paths) == count {
			return paths
		}
	}
}

func outermost(paths []string) (kept []string) {
	slices.SortFunc(paths, func(a, b string) int { return strings.Compare(a+"/", b+"/") })
	for _, path := range paths {
		if len(kept) == 0 || !fsutil.Within(path, kept[len(kept)-1]) {
			kept = append(kept, path)
		}
	}
	return kept
}

// abbreviate writes the home folder as ~.
func (p places) abbreviate(path string) string {
	if fsutil.Within(path, p.home) {
		return "~" + strings.TrimPrefix(path, p.home)
	}
	return path
}
