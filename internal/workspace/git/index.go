package git

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
)

// Entry is one path of the index.
type Entry struct {
	Path string
	// Object is the hash, as bytes.
	Object string
	// Gitlink is set for a nested repository, in which the host's git status runs git again.
	Gitlink bool
}

const (
	maxIndexSize  = 512 << 20
	maxPathLength = 4096
)

var errIndex = errors.New("not a git index")

// ReadIndex calls visit for each entry of an index of version 2, 3 or 4.
// hashSize is 20, or 32 in a SHA-256 repository.
func ReadIndex(index io.ReaderAt, hashSize int, visit func(Entry)) error {
	in := bufio.NewReaderSize(io.NewSectionReader(index, 0, maxIndexSize), maxPathLength)
	var header struct{ Magic, Version, Count uint32 }
	if binary.Read(in, binary.BigEndian, &header) != nil || header.Magic != 0x44495243 || header.Version < 2 || header.Version > 4 {
		return errIndex
	}
	const modeAt, hashAt, extendedFlag, gitlinkType = 24, 40, 0x40, 0o16
	fixed, path := make([]byte, hashAt+hashSize+2), ""
	for range header.Count {
		size, err := io.ReadFull(in, fixed)
		if err == nil && fixed[hashAt+hashSize]&extendedFlag != 0 {
			_, err = in.Discard(2)
			size += 2
		}
		kept := 0
		if err == nil && header.Version == 4 {
			kept, err = keptOfLastPath(in, len(path))
		}
		if err != nil {
			return errIndex
		}
		rest, err := in.ReadSlice(0)
		if err != nil || kept+len(rest) > maxPathLength {
			return errIndex
		}
		path = path[:kept] + string(rest[:len(rest)-1])
		if header.Version < 4 {
			_, _ = in.Discard(-(size + len(rest)) & 7) // if it is cut short, the next read says so
		}
		visit(Entry{path, string(fixed[hashAt : hashAt+hashSize]), binary.BigEndian.Uint32(fixed[modeAt:])>>12 == gitlinkType})
	}
	return nil
}

// keptOfLastPath reads how many bytes version 4 cuts from the end of the last path.
func keptOfLastPath(in *bufio.Reader, length int) (int, error) {
	for cut := -1; ; {
		next, err := in.ReadByte()
		if cut = (cut+1)<<7 | int(next&0x7f); err != nil || cut > length {
			return 0, errIndex
		} else if next&0x80 == 0 {
			return length - cut, nil
		}
	}
}
