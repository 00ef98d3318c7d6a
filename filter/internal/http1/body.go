package http1

import (
	"bytes"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/carrel-sandbox/carrel/filter/internal/stream"
)

// BodyLength is a count of bytes, stream.UntilEOF, or the mark of a chunked body.
type BodyLength int64

const chunked BodyLength = -2

// bodyLength returns otherwise for a head that gives no length.
func (h Head) bodyLength(otherwise BodyLength) (BodyLength, error) {
	codings := h.Values("Transfer-Encoding")
	lengths := slices.Compact(h.Values("Content-Length"))
	switch {
	case len(codings)+len(lengths) > 1:
		return 0, ErrMalformed
	case len(codings) == 1 && strings.EqualFold(codings[0], "chunked"):
		return chunked, nil
	case len(codings) == 1:
		return 0, ErrMalformed
	case len(lengths) == 0:
		return otherwise, nil
	}
	length, err := strconv.ParseUint(lengths[0], 10, 63)
	if err != nil {
		return 0, ErrMalformed
	}
	return BodyLength(length), nil
}

// Body returns the length of the response's body. One whose length is in doubt lasts until the connection ends.
func (r *Response) Body(asked *Request) BodyLength {
	if asked.Method == "HEAD" || r.Status < 200 || r.Status == 204 || r.Status == 304 {
		return 0
	}
	// In a response, chunked wins over any length (RFC 9112, 6.3).
	codings := strings.Join(r.Values("Transfer-Encoding"), ",")
	if strings.HasSuffix(strings.ToLower(codings), "chunked") {
		return chunked
	}
	length, err := r.bodyLength(stream.UntilEOF)
	if err != nil {
		return stream.UntilEOF
	}
	return length
}

// CopyBody passes on one body with its framing.
func CopyBody(to io.Writer, from *stream.Stream, length BodyLength) error {
	if length != chunked {
		return from.CopyTo(to, int64(length))
	}
	for {
		line, err := copyLine(to, from, isChunkSize)
		if err != nil {
			return err
		}
		size, _ := chunkSize(line)
		if size == 0 {
			return copyTrailer(to, from)
		}
		if err := from.CopyTo(to, size); err != nil {
			return err
		}
		if _, err := copyLine(to, from, func(line string) bool { return line == "" }); err != nil {
			return err
		}
	}
}

func copyTrailer(to io.Writer, from *stream.Stream) error {
	for {
		line, err := copyLine(to, from, func(string) bool { return true })
		if err != nil || line == "" {
			return err
		}
	}
}

// copyLine passes on one line of chunked framing, if it is valid. Only CRLF may
// end it: servers disagree about a bare LF, which is how requests get smuggled.
func copyLine(to io.Writer, from *stream.Stream, valid func(line string) bool) (string, error) {
	end, err := from.LineEnd(0)
	if err != nil {
		return "", err
	}
	raw, _ := from.Take(end) // it is buffered already
	line, ok := bytes.CutSuffix(raw, []byte("\r\n"))
	if !ok || bytes.ContainsRune(line, '\r') || !valid(string(line)) {
		return "", ErrMalformed
	}
	_, err = to.Write(raw)
	return string(line), err
}

func chunkSize(line string) (int64, error) {
	digits, _, _ := strings.Cut(line, ";")
	size, err := strconv.ParseUint(strings.TrimRight(digits, " \t"), 16, 63)
	return int64(size), err
}

func isChunkSize(line string) bool {
	_, err := chunkSize(line)
	return err == nil
}
