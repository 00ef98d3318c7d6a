package git

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"io"
	"os"
	"slices"
	"strings"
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

func visitEntries(index []byte, gitDir string, hashSize int, visit func(Entry)) (*indexFile, error) {
	// Entries without a path replace entries of the shared index, in order.
	var replacements []Entry
	file, err := parseIndex(index, hashSize, func(e rawEntry) error {
		if len(e.path) == 0 {
			replacements = append(replacements, e.entry())
		} else {
			visit(e.entry())
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	link := file.extensions["link"]
	if len(link) < hashSize || strings.Trim(string(link[:hashSize]), "\x00") == "" {
		return file, nil
	}
	shared, err := Open(gitDir + "/" + sharedIndexName(link[:hashSize]))
	if err != nil {
		return nil, err
	}
	defer shared.Close()
	return file, visitShared(readWhole(shared), link[hashSize:], replacements, hashSize, visit)
}

func sharedIndexName(hash []byte) string { return "sharedindex." + hex.EncodeToString(hash) }

// visitShared visits the entries of a shared index, as the bitmaps of a split index delete or replace them.
func visitShared(shared, bitmaps []byte, replacements []Entry, hashSize int, visit func(Entry)) error {
	const smallestEntry = 62
	deleted, rest := readBitmap(bitmaps, len(shared)/smallestEntry)
	replaced, _ := readBitmap(rest, len(shared)/smallestEntry)
	position := 0
	_, err := parseIndex(shared, hashSize, func(e rawEntry) error {
		entry := e.entry()
		if replaced[position] && len(replacements) > 0 {
			replacements[0].Path = entry.Path
			entry = replacements[0]
			replacements = replacements[1:]
		}
		if !deleted[position] {
			visit(entry)
		}
		position++
		return nil
	})
	if err == nil && len(replacements) > 0 {
		return errIndex
	}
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

// readBitmap decodes the first size bits of an EWAH bitmap, and returns what follows it. Each
// marker word holds a bit, how many words are full of that bit, and how many literal words follow.
func readBitmap(data []byte, size int) (bits []bool, rest []byte) {
	const headerSize, trailerSize = 8, 4
	bits = make([]bool, size)
	if len(data) < headerSize {
		return bits, nil
	}
	end := headerSize + 8*int(binary.BigEndian.Uint32(data[4:]))
	if end+trailerSize > len(data) {
		return bits, nil
	}
	position, literals := 0, uint64(0)
	for at := headerSize; at < end && position < size; at += 8 {
		word := binary.BigEndian.Uint64(data[at:])
		if literals > 0 {
			for bit := range min(64, size-position) {
				bits[position+bit] = word>>bit&1 == 1
			}
			position += 64
			literals--
			continue
		}
		runEnd := min(size, position+64*int(uint32(word>>1)))
		for ; position < runEnd; position++ {
			bits[position] = word&1 == 1
		}
		literals = word >> 33
	}
	return bits, data[end+trailerSize:]
}
