// Package git reads and edits a repository's own files without running git, which
// would execute what an agent has planted in them. Whatever it returns may be of
// the agent's choosing: use it to deny or to report, never to grant.
package git

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// MaxConfigSize bounds a config file, and any other small file that is read whole.
const MaxConfigSize = 4 << 20

// Open refuses all but a regular file, such as a FIFO that would block.
func Open(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		file.Close()
		return nil, os.ErrInvalid
	}
	return file, nil
}

// Text returns the start of a small file without the white space around it, or "" if there is none.
func Text(path string) string {
	file, err := Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	data, _ := io.ReadAll(io.LimitReader(file, MaxConfigSize))
	return strings.TrimSpace(string(data))
}

// IsValidHead reports whether git accepts text as the HEAD of a repository. If it does
// not, git passes over the folder, and may take the working tree for a bare repository.
func IsValidHead(text string) bool {
	const readByGit, shortestHash = 255, 40
	text = text[:min(len(text), readByGit)]
	if target, isSymbolic := strings.CutPrefix(text, "ref:"); isSymbolic {
		return strings.HasPrefix(strings.TrimLeft(target, whiteSpace), "refs/")
	}
	return len(text) >= shortestHash && strings.Trim(text[:shortestHash], "0123456789abcdefABCDEF") == ""
}

// IsHead reports whether git accepts the file or symlink at a path as the HEAD of a repository.
func IsHead(path string) bool {
	if target, err := os.Readlink(path); err == nil {
		return IsValidHeadLink(target)
	}
	return IsValidHead(Text(path))
}

// IsValidHeadLink is IsValidHead for the target of a symlink, which HEAD once was.
func IsValidHeadLink(target string) bool { return strings.HasPrefix(target, "refs/") }

// FolderOf returns the git folder of a working tree: its .git, or what that file points to.
func FolderOf(worktree string) string {
	dotGit := Join(worktree, PointerName)
	if target, isPointer := strings.CutPrefix(Text(dotGit), "gitdir: "); isPointer {
		return Join(worktree, target)
	}
	return dotGit
}

// CommonFolder returns the folder that has a git folder's config. For a linked worktree, that is another.
func CommonFolder(gitDir string) string {
	if common := Text(gitDir + "/commondir"); common != "" {
		return Join(gitDir, common)
	}
	return gitDir
}

// Join resolves a path in one of git's files against a folder. It keeps "..", which may follow a symlink.
func Join(folder, path string) string {
	if strings.HasPrefix(path, "/") {
		return path
	}
	return strings.TrimSuffix(folder, "/") + "/" + path
}

// OutsideFolder returns the common git folder of a linked worktree or a submodule, or "" for any
// other folder. An agent can rewrite the .git file, so the git folder must name the worktree too.
func OutsideFolder(worktree string) string {
	gitDir, dotGit := FolderOf(worktree), Join(worktree, PointerName)
	if gitDir == dotGit {
		return ""
	}
	backlink := Text(gitDir + "/gitdir")
	for _, path := range ReadConfig(gitDir + "/config").Values(Key{Section: "core", Name: "worktree"}) {
		backlink = Join(path, PointerName)
	}
	named, namedErr := os.Stat(Join(gitDir, backlink))
	pointer, pointerErr := os.Lstat(dotGit)
	if namedErr != nil || pointerErr != nil || !os.SameFile(named, pointer) {
		return ""
	}
	// The agent could also make a git folder of its own, whose commondir names any other.
	gitDir, _ = filepath.EvalSymlinks(gitDir)
	common, _ := filepath.EvalSymlinks(CommonFolder(gitDir))
	if gitDir == "" || gitDir != common && filepath.Dir(gitDir) != common+"/worktrees" {
		return ""
	}
	return common
}
