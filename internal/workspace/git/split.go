package git

import (
	"encoding/binary"
	"encoding/hex"
	"strings"
)

// visitEntries reads an index that may be split: most entries are then in a shared index, and the extension "link" says
// which of those are deleted or replaced.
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
