// Package sniff tells what protocol a client speaks from its first bytes, and
// finds the host names in a TLS ClientHello and in plain HTTP/2.
package sniff

import (
	"bytes"
	"errors"
	"io"

	"golang.org/x/net/http/httpguts"

	"github.com/carrel-sandbox/carrel/filter/internal/stream"
)

// Protocol is what a client speaks.
type Protocol int

// The protocols that can name a host, and all the rest.
const (
	undecided Protocol = iota
	TLS
	HTTP1
	HTTP2
	Other
)

// Detect reads until it knows what the client speaks, and leaves it all buffered.
// Bytes that may yet become a request line are sent to the server at once, in case the
// client awaits an answer to them: no server acts on half a line. sent counts them.
func Detect(client *stream.Stream, server io.Writer) (protocol Protocol, sent int, err error) {
	for {
		protocol = classify(client.Buffered)
		if protocol != undecided {
			return protocol, sent, nil
		}
		if len(client.Buffered) > sent && !mayBeTLS(client.Buffered) {
			if _, err := server.Write(client.Buffered[sent:]); err != nil {
				return undecided, sent, err
			}
			sent = len(client.Buffered)
		}
		err := client.ReadMore()
		switch {
		case errors.Is(err, stream.ErrTooLong) && startsLikeRequest(client.Buffered):
			return HTTP1, sent, nil
		case errors.Is(err, stream.ErrTooLong), errors.Is(err, io.EOF):
			return Other, sent, nil
		case err != nil:
			return undecided, sent, err
		}
	}
}

func classify(start []byte) Protocol {
	if mayBeTLS(start) {
		return classifyRecord(start)
	}
	return classifyText(bytes.TrimLeft(start, "\r\n"))
}

// classifyText is as lenient as any server is. The parser is strict afterwards.
func classifyText(start []byte) Protocol {
	line, _, whole := bytes.Cut(start, []byte("\n"))
	words := bytes.Fields(line)
	switch {
	case len(words) > 0 && !httpguts.ValidHeaderFieldName(string(words[0])):
		return Other
	case !whole:
		return undecided
	case bytes.HasPrefix([]byte(HTTP2Preface), line) && len(words) == 3:
		return HTTP2
	case len(words) >= 3 && bytes.HasPrefix(bytes.ToUpper(words[len(words)-1]), []byte("HTTP/")):
		return HTTP1
	}
	return Other
}

// startsLikeRequest judges a first line that is too long to read to its end.
func startsLikeRequest(start []byte) bool {
	words := bytes.Fields(start)
	return len(words) == 0 || len(words) > 1 && (words[1][0] == '/' || bytes.Contains(words[1], []byte("://")))
}
