package sniff

// Clients copy the final dot of a URL's host into the SNI, and most servers accept it, but crypto/tls does not.
// This file finds that dot, so that crypto/tls can be shown the ClientHello without it.

// dottedName returns the SNI in some TLS records if it ends with a dot, and that dot's offset.
func dottedName(records []byte) (name string, dot int, found bool) {
	var hello []byte
	var offsets []int // hello[i] is records[offsets[i]]
	for rest := (cursor{data: records}); len(rest.data) > 0; {
		header := rest.take(3)
		payload := rest.counted(2)
		for i, b := range payload.data {
			if header.data[0] == recordHandshake {
				hello = append(hello, b)
				offsets = append(offsets, payload.offset+i)
			}
		}
	}
	sni := serverNameIn(cursor{data: hello})
	last := len(sni.data) - 1
	if last < 0 || sni.data[last] != '.' {
		return "", 0, false
	}
	return string(sni.data), offsets[sni.offset+last], true
}

// serverNameIn follows RFC 8446, 4.1.2 and RFC 6066, 3.
func serverNameIn(hello cursor) cursor {
	hello.take(4 + 2 + 32) // the message's type and length, the version and the random bytes
	hello.counted(1)       // the session
	hello.counted(2)       // the cipher suites
	hello.counted(1)       // the methods of compression
	for extensions := hello.counted(2); len(extensions.data) > 0; {
		kind := extensions.take(2)
		content := extensions.counted(2)
		if string(kind.data) == "\x00\x00" {
			content.take(2 + 1) // the length of the list, and the type of its first name
			return content.counted(2)
		}
	}
	return cursor{}
}

// cursor is a part of a message, and where in the message it starts.
type cursor struct {
	data   []byte
	offset int
}

// take consumes n bytes, or all if there are fewer.
func (c *cursor) take(n int) cursor {
	n = min(n, len(c.data))
	taken := cursor{c.data[:n], c.offset}
	*c = cursor{c.data[n:], c.offset + n}
	return taken
}

// counted consumes a length of size bytes, and that many more.
func (c *cursor) counted(size int) cursor {
	length := 0
	for _, b := range c.take(size).data {
		length = length<<8 | int(b)
	}
	return c.take(length)
}
