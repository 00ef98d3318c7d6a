package git

import (
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"hash"
	"io"
)

// IsObject reports whether a file's contents have the hash of an Entry.
func IsObject(path, object string) bool {
	file, err := Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, MaxConfigSize))
	hash := newHash(len(object))
	_, _ = fmt.Fprintf(hash, "blob %d\x00%s", len(data), data)
	return err == nil && string(hash.Sum(nil)) == object
}

func newHash(size int) hash.Hash {
	if size == sha256.Size {
		return sha256.New()
	}
	return sha1.New()
}
