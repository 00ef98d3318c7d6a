package patch

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"encoding/binary"
	"fmt"
	"slices"
)

// binary writes a file's new contents as `git diff --binary` does.
func (p printer) binary(f File, c contents) {
	const bytesPerLine = 52
	const lengths = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	p.line(plain, "index %s..%s", objectID(f.Old, c.before), objectID(f.New, c.after))
	p.line(plain, "GIT binary patch\nliteral %d", len(c.after))
	var deflated bytes.Buffer
	deflater := zlib.NewWriter(&deflated)
	_, _ = deflater.Write(c.after) // a buffer takes everything
	deflater.Close()
	for chunk := range slices.Chunk(deflated.Bytes(), bytesPerLine) {
		p.line(plain, "%c%s", lengths[len(chunk)-1], base85(chunk))
	}
	p.line(plain, "")
}

func objectID(side Side, data []byte) string {
	if side.Mode == 0 {
		return fmt.Sprintf("%040x", 0)
	}
	hash := sha1.New()
	_, _ = fmt.Fprintf(hash, "blob %d\x00", len(data))
	hash.Write(data)
	return fmt.Sprintf("%x", hash.Sum(nil))
}

// base85 has git's alphabet and padding, which are not those of encoding/ascii85.
func base85(data []byte) []byte {
	const alphabet = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"
	var text []byte
	for chunk := range slices.Chunk(data, 4) {
		var word [4]byte
		copy(word[:], chunk)
		var digits [5]byte
		value := binary.BigEndian.Uint32(word[:])
		for i := 4; i >= 0; i-- {
			digits[i] = alphabet[value%85]
			value /= 85
		}
		text = append(text, digits[:]...)
	}
	return text
}
