package git

import (
	"bytes"
	"io"
	"os"
	"slices"
)

// Tracked returns the paths in the index of a working tree, relative to its top, in no fixed order.
func Tracked(worktree string) ([]string, error) {
	gitDir := FolderOf(worktree)
	index, err := Open(gitDir + "/index")
	if err != nil {
		return nil, err
	}
	defer index.Close()
	var paths []string
	err = Entries(index, gitDir, func(e Entry) { paths = append(paths, e.Path) })
	return paths, err
}

// Submodules returns the paths in a working tree that git may take for submodules, in order: those
// of .gitmodules, and the gitlinks that git status enters, which need no entry there.
func Submodules(worktree string) []string {
	var paths []string
	for _, setting := range ReadConfig(Join(worktree, ModulesName)).Settings {
		if setting.Section == "submodule" && setting.Name == "path" {
			paths = append(paths, setting.Value)
		}
	}
	gitDir := FolderOf(worktree)
	if index, err := Open(gitDir + "/index"); err == nil {
		defer index.Close()
		if mayHaveGitlinks(index) {
			// What comes before any damage is all that git would read too.
			_ = Entries(index, gitDir, func(e Entry) {
				if e.Entered() {
					paths = append(paths, e.Path)
				}
			})
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// mayHaveGitlinks spares most starts the memory and the time to parse an index. It looks for the
// mode that git gives a gitlink, and for the extension of a split index.
func mayHaveGitlinks(index *os.File) bool {
	const gitlinkMode, splitExtension, overlap = "\x00\x00\xe0\x00", "link\x00", 4
	var buffer [16 << 10]byte
	for at := int64(0); at < MaxIndexSize; at += int64(len(buffer) - overlap) {
		size, err := index.ReadAt(buffer[:], at)
		if bytes.Contains(buffer[:size], []byte(gitlinkMode)) || bytes.Contains(buffer[:size], []byte(splitExtension)) {
			return true
		}
		if err != nil {
			break
		}
	}
	return false
}

// HashSizeOf returns the Config.HashSize of a git folder.
func HashSizeOf(gitDir string) int { return ReadConfig(CommonFolder(gitDir) + "/config").HashSize() }

// UsesSparseIndex reports whether a git folder's own settings let git collapse folders in its index.
func UsesSparseIndex(gitDir string) bool {
	key := Key{Section: "index", Name: "sparse"}
	values := ReadConfig(CommonFolder(gitDir) + "/config").Values(key)
	values = append(values, ReadConfig(gitDir+"/config.worktree").Values(key)...)
	return len(values) > 0 && IsTrue(values[len(values)-1])
}

// Entries calls visit for each entry of a git folder's index, of any format, in no fixed order.
func Entries(index *os.File, gitDir string, visit func(Entry)) error {
	return EntriesIn(readWhole(index), gitDir, visit)
}

// EntriesIn is Entries for the contents of an index file.
func EntriesIn(index []byte, gitDir string, visit func(Entry)) error {
	_, err := visitEntries(index, gitDir, HashSizeOf(gitDir), visit)
	return err
}

// readWhole returns nothing if the file is too large, and what it could read after an error.
func readWhole(file *os.File) []byte {
	info, err := file.Stat()
	if err != nil || info.Size() > MaxIndexSize {
		return nil
	}
	data := make([]byte, info.Size())
	n, _ := io.ReadFull(io.NewSectionReader(file, 0, info.Size()), data)
	return data[:n]
}
