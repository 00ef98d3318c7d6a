package inspect

import (
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"net/http"
	"strings"
)

// askForPlainReply keeps a reply in a form in which a secret can be found.
func askForPlainReply(header http.Header) {
	header.Set("Accept-Encoding", "identity")
	header.Del("Sec-Websocket-Extensions")
	header.Del("Grpc-Accept-Encoding")
	header.Del("Connect-Accept-Encoding")
}

var errUnreadable = errors.New("its reply is compressed in a way that could hide a secret")

// hideIn masks all of a reply: its header, its body or frames, and its trailer.
func (m masks) hideIn(reply *http.Response) error {
	reply.Status = ""
	m.hideInHeader(reply.Header)
	m.hideInHeader(reply.Trailer)
	if socket, ok := reply.Body.(io.ReadWriteCloser); ok && reply.StatusCode == http.StatusSwitchingProtocols {
		if len(reply.Header["Sec-Websocket-Extensions"]) > 0 {
			return errUnreadable
		}
		reply.Body = maskedSocket{&maskedReader{from: socket, masker: m.frameMasker()}, socket}
		return nil
	}
	if reply.ContentLength == 0 || reply.Request.Method == http.MethodHead {
		// In HTTP/2 a trailer may still follow, and comes once the body has been read.
		reply.Body = maskedBody{&maskedReader{from: reply.Body, masker: m.bodyMasker()}, reply.Body, reply, m}
		return nil
	}
	plain, err := decompress(reply)
	if err != nil {
		return err
	}
	if plain != reply.Body || !m.keepLength() {
		reply.ContentLength = -1
		reply.Header.Del("Content-Length")
	}
	bodyMasker := m.bodyMasker()
	kind := reply.Header.Get("Content-Type")
	if strings.HasPrefix(kind, "application/grpc") || strings.HasPrefix(kind, "application/connect+") {
		bodyMasker = m.messageMasker()
	}
	reply.Body = maskedBody{&maskedReader{from: plain, masker: bodyMasker}, reply.Body, reply, m}
	return nil
}

// decompress serves a server that compresses unasked.
func decompress(reply *http.Response) (plain io.Reader, err error) {
	for _, ofMessages := range []string{"Grpc-Encoding", "Connect-Content-Encoding"} {
		if coding := reply.Header.Get(ofMessages); coding != "" && coding != "identity" {
			return nil, errUnreadable
		}
	}
	switch strings.ToLower(strings.Join(reply.Header["Content-Encoding"], ",")) {
	case "", "identity":
		return reply.Body, nil
	case "gzip", "x-gzip":
		plain, err = gzip.NewReader(reply.Body)
	case "deflate":
		plain, err = zlib.NewReader(reply.Body)
	default:
		return nil, errUnreadable
	}
	reply.Header.Del("Content-Encoding")
	if errors.Is(err, io.EOF) {
		return http.NoBody, nil
	}
	if err != nil {
		return nil, errUnreadable
	}
	return plain, nil
}

type maskedBody struct {
	io.Reader
	body  io.Closer
	reply *http.Response
	masks masks
}

// Close is when the trailer is known, and has yet to be passed on.
func (b maskedBody) Close() error {
	err := b.body.Close()
	b.masks.hideInHeader(b.reply.Trailer)
	return err
}

type maskedSocket struct {
	io.Reader
	io.WriteCloser
}

// CloseWrite passes on that the client has closed its half.
func (s maskedSocket) CloseWrite() error {
	if half, ok := s.WriteCloser.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}
