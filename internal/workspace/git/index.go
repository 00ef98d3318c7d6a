package git

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
)

// Entry is one path of the index.
type Entry struct {
	Path string
	// Object is the hash, as bytes.
	Object string
	// Gitlink is set for a nested repository, in which the host's git status runs git again.
	Gitlink bool
	// Collapsed is set for a folder of a sparse index. It stands for all that is in a tree, gitlinks too.
	Collapsed bool
	// AssumeUnchanged and SkipWorktree are flags of git update-index. With either, git does not look at the path.
	AssumeUnchanged, SkipWorktree bool

	// header holds the file's times, mode and size. flags holds the other flags, and the stage.
	header [objectAt]byte
	flags  uint32
}

// Entered reports whether git status runs git in the entry's path. A sparse checkout may clear SkipWorktree.
func (e Entry) Entered() bool { return e.Gitlink && !e.AssumeUnchanged }

// The layout of an entry. Its flags are two words of 16 bits, of which the second is there only if it is needed.
const (
	modeAt, objectAt    = 24, 40
	assumeUnchangedFlag = 0x8000 << 16
	extendedFlag        = 0x4000 << 16
	stageMask           = 0x3000 << 16
	lengthMask          = 0x0fff << 16
	skipWorktreeFlag    = 0x4000
)

// MaxIndexSize bounds an index file. That is enough for about five million paths.
const MaxIndexSize = 512 << 20

const maxPathLength = 4096

var errIndex = errors.New("it is not a git index")

// CheckIndex fails unless git, reading this index file, finds only paths within the working
// tree. git checks a path when it adds one, but trusts those that an index has already: it
// would check out an entry named .git/hooks/pre-commit or ../.bashrc.
// hashSize is that of Config.HashSize.
func CheckIndex(data []byte, hashSize int) error {
	file, err := parseIndex(data, hashSize, func(e rawEntry) error {
		if leavesWorktree(e.path) {
			return fmt.Errorf("it lists %q, which is outside the working tree", e.path)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return file.checkOffsets(data, hashSize)
}

// CheckSharedIndex is CheckIndex for the file that a split index builds on. It must have the name of its own
// hash, or it could be swapped for another once that index has been accepted.
func CheckSharedIndex(data []byte, name string, hashSize int) error {
	err := CheckIndex(data, hashSize)
	if err != nil {
		return err
	}
	hash := newHash(hashSize)
	hash.Write(data[:len(data)-hashSize])
	if name != sharedIndexName(hash.Sum(nil)) {
		return errors.New("its name is not its hash")
	}
	return nil
}

func leavesWorktree(path []byte) bool {
	if len(path) > 0 && path[0] == '/' {
		return true
	}
	for name := range bytes.SplitSeq(path, []byte("/")) {
		if len(name) == 0 || name[0] != '.' && name[0]|0x20 != 'g' {
			continue
		}
		// Some file systems ignore case, and dots or spaces at the end, or have short names.
		trimmed := bytes.TrimRight(name, ". ")
		if string(name) == ".." || bytes.EqualFold(trimmed, []byte(".git")) ||
			bytes.EqualFold(trimmed, []byte("git~1")) {
			return true
		}
	}
	return false
}

// rawEntry is valid only until the next entry is read.
type rawEntry struct {
	path, object, header []byte
	flags                uint32
}

func (e rawEntry) entry() Entry {
	const typeMask, gitlinkType, folderType = 0o170000, 0o160000, 0o040000
	kind := binary.BigEndian.Uint32(e.header[modeAt:]) & typeMask
	return Entry{
		Path: string(e.path), Object: string(e.object),
		Gitlink: kind == gitlinkType, Collapsed: kind == folderType,
		AssumeUnchanged: e.flags&assumeUnchangedFlag != 0, SkipWorktree: e.flags&skipWorktreeFlag != 0,
		header: [objectAt]byte(e.header),
		flags:  e.flags &^ (assumeUnchangedFlag | extendedFlag | lengthMask | skipWorktreeFlag),
	}
}

// indexFile is what follows from the layout of an index.
type indexFile struct {
	// offsets holds where each entry starts, or 0 if its path continues that of the entry before.
	offsets    []uint32
	entriesEnd int
	extensions map[string][]byte
}

func parseIndex(data []byte, hashSize int, visit func(rawEntry) error) (*indexFile, error) {
	const headerSize = 12
	if len(data) < headerSize+hashSize || string(data[:4]) != "DIRC" {
		return nil, errIndex
	}
	r := entryReader{data: data[:len(data)-hashSize], at: headerSize, hashSize: hashSize}
	r.version = binary.BigEndian.Uint32(data[4:])
	if r.version < 2 || r.version > 4 {
		return nil, errIndex
	}
	file := &indexFile{extensions: map[string][]byte{}}
	for range binary.BigEndian.Uint32(data[8:]) {
		offset := uint32(r.at)
		entry, standsAlone, err := r.next()
		if err == nil {
			err = visit(entry)
		}
		if err != nil {
			return nil, err
		}
		if !standsAlone {
			offset = 0
		}
		file.offsets = append(file.offsets, offset)
	}

	file.entriesEnd = r.at
	for rest := r.data[r.at:]; len(rest) > 0; {
		if len(rest) < 8 {
			return nil, errIndex
		}
		name, size := string(rest[:4]), int(binary.BigEndian.Uint32(rest[4:]))
		if size > len(rest)-8 || file.extensions[name] != nil {
			return nil, errIndex
		}
		file.extensions[name] = rest[8 : 8+size]
		rest = rest[8+size:]
	}
	return file, nil
}

type entryReader struct {
	data     []byte
	at       int
	hashSize int
	version  uint32
	path     []byte
}

// next reads an entry. standsAlone is false if its path starts with a part of the last one.
func (r *entryReader) next() (entry rawEntry, standsAlone bool, err error) {
	start, flagsAt := r.at, r.at+objectAt+r.hashSize
	if flagsAt+4 > len(r.data) {
		return entry, false, errIndex
	}
	flags := binary.BigEndian.Uint32(r.data[flagsAt:])
	r.at = flagsAt + 4
	if flags&extendedFlag == 0 {
		flags &^= 0xffff
		r.at -= 2
	}
	kept := 0
	if r.version == 4 {
		kept = r.keptOfLastPath()
	}
	if kept < 0 || r.at > len(r.data) {
		return entry, false, errIndex
	}
	length := bytes.IndexByte(r.data[r.at:], 0)
	// git goes by the length in the flags, so that must agree with the NUL.
	if length < 0 || kept+length > maxPathLength || lengthFlags(kept+length) != flags&lengthMask {
		return entry, false, errIndex
	}
	r.path = append(r.path[:kept], r.data[r.at:r.at+length]...)
	r.at += length + 1
	if r.version < 4 {
		r.at += -(r.at - start) & 7 // padding
	}
	if r.at > len(r.data) {
		return entry, false, errIndex
	}
	entry = rawEntry{path: r.path, object: r.data[start+objectAt : flagsAt], header: r.data[start:], flags: flags}
	return entry, kept == 0, nil
}

func lengthFlags(length int) uint32 { return min(uint32(length)<<16, lengthMask) }

// keptOfLastPath reads how many bytes version 4 cuts from the end of the last
// path, and returns how many are left. The result is negative for a damaged entry.
func (r *entryReader) keptOfLastPath() int {
	for cut := -1; r.at < len(r.data) && cut <= len(r.path); {
		next := r.data[r.at]
		r.at++
		cut = (cut+1)<<7 | int(next&0x7f)
		if next&0x80 == 0 {
			return len(r.path) - cut
		}
	}
	return -1
}

// checkOffsets makes sure that the extensions EOIE and IEOT, by which git's threads
// jump into the file, lead to the very entries that were read in order.
func (f *indexFile) checkOffsets(data []byte, hashSize int) error {
	// git looks for EOIE at a fixed distance from the end, whatever the extensions before it say.
	for _, size := range []int{20, hashSize} {
		at := len(data) - hashSize - size - 12
		if at >= 0 && string(data[at:at+4]) == "EOIE" && int(binary.BigEndian.Uint32(data[at+8:])) != f.entriesEnd {
			return errIndex
		}
	}
	table := f.extensions["IEOT"]
	if table == nil {
		return nil
	}
	const versionSize, blockSize = 4, 8
	first := 0
	for at := versionSize; at+blockSize <= len(table); at += blockSize {
		offset := binary.BigEndian.Uint32(table[at:])
		if first >= len(f.offsets) || offset == 0 || f.offsets[first] != offset {
			return errIndex
		}
		first += int(binary.BigEndian.Uint32(table[at+4:]))
	}
	if first != len(f.offsets) {
		return errIndex
	}
	return nil
}
