package tree

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// blockSize is part of the format of a hash, and so of a draft.
const blockSize = 64 << 10

// Hash returns the hash of the first size bytes of source. If copyTo is not nil, exactly the bytes that
// were hashed are written to it, whatever happens to source meanwhile.
//
// Blocks of zeros are neither hashed nor written, and holes are not even read. So a sparse file of a
// terabyte costs only its data.
func Hash(source *os.File, size int64, copyTo *os.File) (string, error) {
	hash := sha256.New()
	buffer := make([]byte, min(size, blockSize))
	for offset := int64(0); offset < size; {
		block := buffer[:min(size-offset, blockSize)]
		read, err := source.ReadAt(block, offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return "", err
		}
		clear(block[read:])
		if bytes.Count(block, []byte{0}) == len(block) {
			offset = nextData(source, offset+blockSize, size)
			continue
		}
		hash.Write(binary.BigEndian.AppendUint64(nil, uint64(offset)))
		hash.Write(block)
		if copyTo != nil {
			if _, err := copyTo.WriteAt(block, offset); err != nil {
				return "", err
			}
		}
		offset += blockSize
	}
	hash.Write(binary.BigEndian.AppendUint64(nil, uint64(size)))
	if copyTo != nil {
		if err := copyTo.Truncate(size); err != nil {
			return "", err
		}
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}

// nextData returns the first block from offset on that may hold data.
func nextData(file *os.File, offset, size int64) int64 {
	data, err := file.Seek(offset, unix.SEEK_DATA)
	if errors.Is(err, unix.ENXIO) {
		return size
	} else if err != nil {
		return offset
	}
	return max(offset, data-data%blockSize)
}
