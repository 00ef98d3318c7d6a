package git

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
	"strings"
)

// SetFlags returns an index of a git folder with the flags that edit gives to each entry. If
// that changes none, it returns nil. The result is never split, whatever the index was.
func SetFlags(index []byte, gitDir string, edit func(*Entry)) ([]byte, error) {
	hashSize := HashSizeOf(gitDir)
	var entries []Entry
	changed := false
	file, err := visitEntries(index, gitDir, hashSize, func(before Entry) {
		entries = append(entries, before)
		edit(&entries[len(entries)-1])
		changed = changed || entries[len(entries)-1] != before
	})
	if err != nil || !changed {
		return nil, err
	}
	slices.SortStableFunc(entries, func(a, b Entry) int {
		return cmp.Or(strings.Compare(a.Path, b.Path), cmp.Compare(a.flags&stageMask, b.flags&stageMask))
	})

	// Version 3 is the first with SkipWorktree. git goes back to 2 when it can.
	version := max(3, binary.BigEndian.Uint32(index[4:]))
	data := binary.BigEndian.AppendUint32([]byte("DIRC"), version)
	data = binary.BigEndian.AppendUint32(data, uint32(len(entries)))
	lastPath := ""
	for _, entry := range entries {
		data = entry.appendTo(data, version, lastPath)
		lastPath = entry.Path
	}
	for _, name := range slices.Sorted(maps.Keys(file.extensions)) {
		// These describe the old layout.
		if name == "link" || name == "EOIE" || name == "IEOT" {
			continue
		}
		data = binary.BigEndian.AppendUint32(append(data, name...), uint32(len(file.extensions[name])))
		data = append(data, file.extensions[name]...)
	}
	hash := newHash(hashSize)
	hash.Write(data)
	return hash.Sum(data), nil
}

func (e Entry) appendTo(data []byte, version uint32, lastPath string) []byte {
	start := len(data)
	flags := e.flags | lengthFlags(len(e.Path))
	if e.AssumeUnchanged {
		flags |= assumeUnchangedFlag
	}
	if e.SkipWorktree {
		flags |= skipWorktreeFlag
	}
	data = append(append(data, e.header[:]...), e.Object...)
	if uint16(flags) != 0 {
		data = binary.BigEndian.AppendUint32(data, flags|extendedFlag)
	} else {
		data = binary.BigEndian.AppendUint16(data, uint16(flags>>16))
	}
	if version == 4 {
		data = appendCut(data, len(lastPath), 0)
	}
	data = append(append(data, e.Path...), 0)
	if version < 4 {
		data = append(data, make([]byte, -(len(data)-start)&7)...)
	}
	return data
}

// appendCut writes the number that keptOfLastPath reads. more is the top bit of its last byte.
func appendCut(data []byte, cut int, more byte) []byte {
	if cut > 0x7f {
		data = appendCut(data, cut>>7-1, 0x80)
	}
	return append(data, byte(cut&0x7f)|more)
}
