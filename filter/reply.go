package filter

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/carrel-sandbox/carrel/filter/internal/stream"
	"github.com/carrel-sandbox/carrel/internal/textutil"
)

// This file tells an HTTP client of an error.

// errAnswered ends a session whose client has had its reply.
var errAnswered = errors.New("the exchange is over")

// serverError is a fault beyond the gateway, as opposed to the client's own.
type serverError struct{ error }

func (e serverError) Unwrap() error { return e.error }

// errorReply refuses as srt does, since programs look for its header and words.
func errorReply(err error) []byte {
	status := "400 Bad Request"
	header := ""
	refused, wasRefused := errors.AsType[refusal](err)
	switch {
	case wasRefused:
		status = "403 " + refused.statusPhrase()
		header = "X-Proxy-Error: blocked-by-allowlist\r\n"
	case errors.As(err, new(serverError)):
		status = "502 Bad Gateway"
	case errors.Is(err, errNoPassword):
		status = "407 Proxy Authentication Required"
		header = "Proxy-Authenticate: Basic realm=\"carrel\"\r\n"
	case errors.Is(err, stream.ErrTooLong):
		status = "431 Request Header Fields Too Large"
	case errors.Is(err, errAnswered), errors.Is(err, io.EOF):
		return nil
	}
	const format = "HTTP/1.1 %s\r\n%sContent-Type: text/plain; charset=utf-8\r\nContent-Length: %d\r\n" +
		"Connection: close\r\n\r\n%s"
	text := errorText(err)
	return fmt.Appendf(nil, format, status, header, len(text), text)
}

func errorText(err error) string {
	if isRefusal(err) {
		return "Connection blocked by network allowlist: " + textutil.Escape(err.Error()) + "\n"
	}
	return "carrel: " + textutil.Escape(err.Error()) + "\n"
}

// statusPhrase is all that many clients show of a refused CONNECT.
func (r refusal) statusPhrase() string {
	const longest = 400
	if r.reason == "" {
		return "Forbidden"
	}
	return strings.Map(func(c rune) rune {
		if c < ' ' || c > '~' {
			return '?'
		}
		return c
	}, r.reason[:min(len(r.reason), longest)])
}
