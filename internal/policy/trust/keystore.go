package trust

import (
	"crypto/sha1"
	"encoding/binary"
	"slices"
	"strconv"
)

// keystore writes certificates in the JKS format, as Java reads no PEM.
func keystore(certificates [][]byte) []byte {
	const magic, version, trustedEntry = 0xfeedfeed, 2, 2
	var store []byte
	number := func(n int64) { store = binary.BigEndian.AppendUint32(store, uint32(n)) }
	text := func(s string) {
		store = binary.BigEndian.AppendUint16(store, uint16(len(s)))
		store = append(store, s...)
	}
	number(magic)
	number(version)
	number(int64(len(certificates)))
	for i, der := range certificates {
		number(trustedEntry)
		text("root" + strconv.Itoa(i))
		store = binary.BigEndian.AppendUint64(store, 0) // the time of creation
		text("X.509")
		number(int64(len(der)))
		store = append(store, der...)
	}
	// The checksum covers Java's customary password in UTF-16, a fixed phrase, and the store.
	sum := sha1.Sum(slices.Concat([]byte("\x00c\x00h\x00a\x00n\x00g\x00e\x00i\x00tMighty Aphrodite"), store))
	return append(store, sum[:]...)
}
