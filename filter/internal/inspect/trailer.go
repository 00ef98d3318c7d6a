package inspect

import (
	"errors"
	"io"
	"net/http"

	"golang.org/x/net/http/httpguts"
)

// forwardTrailer gives out the trailer that in will have once its body has been read.
// in must be the server's own request, as a copy does not get the fields that were not announced.
func (r *relay) forwardTrailer(in, out *http.Request) {
	isChunked := len(in.TransferEncoding) > 0
	if out.Body == nil || len(in.Trailer) == 0 && !isChunked {
		return
	}
	// The transport reads this map before the body, for the names, and after it, for the values.
	names := out.Trailer
	trailer := http.Header{}
	r.copyTrailer(trailer, names)
	out.Trailer = trailer
	out.ContentLength = -1
	out.TransferEncoding = []string{"chunked"} // HTTP/1 has no other way to send one
	out.Body = bodyWithEnd{out.Body, func() { r.copyTrailer(trailer, in.Trailer) }}
}

// copyTrailer leaves out the fields that would have been judged or dropped in the header.
// They come too late to be judged, and some servers merge the two.
func (r *relay) copyTrailer(to, from http.Header) {
	for name, values := range from {
		isJudged := overridesMethod(name) || overridesRoute(name) || r.Exclusive && isCredentialHeader(name)
		if httpguts.ValidTrailerHeader(name) && !isJudged {
			to[name] = values
		}
	}
}

// bodyWithEnd calls atEnd when a body has been read in full.
type bodyWithEnd struct {
	io.ReadCloser
	atEnd func()
}

func (b bodyWithEnd) Read(into []byte) (int, error) {
	n, err := b.ReadCloser.Read(into)
	if errors.Is(err, io.EOF) {
		b.atEnd()
	}
	return n, err
}
