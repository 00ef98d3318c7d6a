package inspect

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/carrel-sandbox/carrel/filter/internal/gitpush"
)

// This file finds git's pushes among requests (gitprotocol-http(5)).

const receivePack = "git-receive-pack"

// PushStep is the part that a request plays in a push.
type PushStep int

const (
	// NoPush is a request that no git server would take for a push.
	NoPush PushStep = iota
	// ListRefs is the request for a repository's refs with which a push starts. It changes nothing.
	ListRefs
	// SendPack is the push itself, exactly as git spells it.
	SendPack
	// IrregularPush could move a ref in some other way: by another spelling of SendPack, or by WebDAV.
	IrregularPush
)

// PushStep also returns the repository's path, for ListRefs and SendPack.
func (r Request) PushStep() (step PushStep, repository string) {
	if !slices.ContainsFunc(r.methods, func(method string) bool { return !r.isRead(method) }) {
		repository, ok := strings.CutSuffix(r.readings[0].path, "/info/refs")
		if ok && r.query == "service="+receivePack {
			return ListRefs, repository
		}
		return NoPush, ""
	}
	repository, ok := strings.CutSuffix(r.readings[0].path, "/"+receivePack)
	switch {
	case ok && r.Method == http.MethodPost && r.query == "" && !r.IsAmbiguous():
		return SendPack, repository
	case r.mentionsReceivePack() || r.mayWriteRefFile() && !r.isFetch():
		return IrregularPush, ""
	}
	return NoPush, ""
}

// isFetch lets a repository be fetched even if a folder of its path is called "refs".
func (r Request) isFetch() bool {
	return r.Method == http.MethodPost && !r.IsAmbiguous() && strings.HasSuffix(r.Path, "/git-upload-pack")
}

func (r Request) mentionsReceivePack() bool {
	places := append([]string{decodeAll(decodeAll(r.query))}, r.header["Content-Type"]...)
	for _, as := range r.readings {
		places = append(places, as.path)
	}
	return slices.ContainsFunc(places, func(text string) bool {
		return strings.Contains(strings.ToLower(text), receivePack)
	})
}

// mayWriteRefFile covers git's "dumb" protocol, in which the client writes the repository's files itself.
func (r Request) mayWriteRefFile() bool {
	isWebDAV := func(method string) bool {
		return slices.Contains([]string{"PROPFIND", "MKCOL", "LOCK", "MOVE", "COPY"}, strings.ToUpper(method))
	}
	return slices.ContainsFunc(r.methods, isWebDAV) || slices.ContainsFunc(r.readings, func(as reading) bool {
		path := strings.ToLower(as.path) + "/"
		return strings.Contains(path, "/refs/") || strings.Contains(path, "/packed-refs/")
	})
}

// ReadPush parses the start of a SendPack. The server still gets the whole body, as it was sent.
func (r Request) ReadPush() (*gitpush.Push, error) {
	original := *r.body
	var consumed bytes.Buffer
	defer func() {
		*r.body = struct {
			io.Reader
			io.Closer
		}{io.MultiReader(&consumed, original), original}
	}()
	// The parser bounds the plain text. This bounds compressed input that gives none.
	body := io.TeeReader(io.LimitReader(original, 2*gitpush.MaxSize), &consumed)
	switch strings.Join(r.header["Content-Encoding"], ",") {
	case "", "identity":
		return gitpush.Parse(body)
	case "gzip", "x-gzip":
		plain, err := gzip.NewReader(body)
		if err != nil {
			return nil, errors.New("it is not valid gzip")
		}
		plain.Multistream(false) // git reads only the first member
		return gitpush.Parse(plain)
	}
	return nil, errors.New("it is compressed with something other than gzip")
}

// DiscardBody reads what is left of the body. git sends all of its pack before it reads the reply.
func (r Request) DiscardBody() { _, _ = io.Copy(io.Discard, *r.body) }
