package inspect

import (
	"bytes"
	"encoding/binary"
	"errors"
)

// maxHeldFrames bounds what can wait behind the start of a secret.
const maxHeldFrames = 1 << 20

// frames follows the framing of what a WebSocket server sends (RFC 6455, 5.2).
type frames struct {
	header []byte
	// left counts what is to come of the frame's payload.
	left             uint64
	control, isFinal bool
	// inMessage is true from a message's first frame to the end of its last.
	inMessage bool
}

// next takes one byte, and reports whether it is of a message's text.
func (f *frames) next(b byte) (isText bool) {
	if f.left > 0 {
		f.left--
		isText = !f.control
	} else {
		f.header = append(f.header, b)
		if !f.readHeader() {
			return false
		}
	}
	if !f.control {
		f.inMessage = f.left > 0 || !f.isFinal
	}
	return isText
}

// readHeader reports whether the header is whole. A server's has no masking key.
func (f *frames) readHeader() bool {
	const finalBit, controlBit, in16Bits, in64Bits = 0x80, 0x08, 126, 127
	h := f.header
	switch {
	case len(h) == 2 && h[1]&0x7f < in16Bits:
		f.left = uint64(h[1] & 0x7f)
	case len(h) == 4 && h[1]&0x7f == in16Bits:
		f.left = uint64(binary.BigEndian.Uint16(h[2:]))
	case len(h) == 10 && h[1]&0x7f == in64Bits:
		f.left = binary.BigEndian.Uint64(h[2:])
	default:
		return false
	}
	f.control = h[0]&controlBit != 0
	f.isFinal = h[0]&finalBit != 0
	f.header = h[:0]
	return true
}

// frameMasker overwrites secrets where they lie, even across a message's
// fragments, so that every frame stays as long as its header says.
func (m masks) frameMasker() masker {
	var (
		stream frames
		// raw is not yet shown. text is the messages' part of it, and text[i] is raw[at[i]].
		raw, text []byte
		at        []int
	)
	return func(piece []byte, last bool) ([]byte, error) {
		for i, b := range piece {
			if stream.next(b) {
				text = append(text, b)
				at = append(at, len(raw)+i)
			}
		}
		raw = append(raw, piece...)
		m.overwrite(text)
		m.overwriteWrapped(text)
		for i, b := range text {
			raw[at[i]] = b
		}
		m.overwrite(raw) // for pings, and the reason for closing
		held := 0
		end := len(raw)
		if stream.control && stream.left > 0 {
			end -= m.unfinished(raw)
		}
		if stream.inMessage && !last {
			// With a wrapped line's start, as nothing else is kept of what was shown.
			held = max(m.unfinished(text), min(len(text), m.unfinishedWrapped(text)+wrapContext))
		}
		if held > 0 {
			end = min(end, at[len(at)-held])
		}
		shown := raw[:end]
		raw = bytes.Clone(raw[end:])
		text = append(text[:0], text[len(text)-held:]...)
		at = append(at[:0], at[len(at)-held:]...)
		for i := range at {
			at[i] -= end
		}
		if len(raw) > maxHeldFrames {
			return shown, errors.New("a WebSocket message never went on")
		}
		return shown, nil
	}
}

// overwrite cuts or repeats each placeholder to fit.
func (m masks) overwrite(data []byte) {
	for _, each := range m {
		for rest := data; ; rest = rest[len(each.hidden):] {
			i := bytes.Index(rest, each.hidden)
			if i < 0 {
				break
			}
			rest = rest[i:]
			for j := range each.hidden {
				rest[j] = each.shown[j%len(each.shown)]
			}
		}
	}
}
