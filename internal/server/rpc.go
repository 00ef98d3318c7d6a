package server

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"syscall"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/carrel-sandbox/carrel/sandbox"
)

// This file has the messages of JSON-RPC 2.0.

type request struct {
	Version string `json:"jsonrpc"`
	// ID is nil for a notification, which gets no response.
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Params json.RawMessage `json:"params"`

	// data is the parameter of that name, if it was taken out of Params for its size.
	data []byte
}

type response struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id"`
	Result  any             `json:"result,omitempty"`
	Error   *rpcError       `json:"error,omitempty"`
}

type notification struct {
	Version string `json:"jsonrpc"`
	Method  string `json:"method"`
	Params  any    `json:"params"`
}

const rpcVersion = "2.0"

// The codes of errors. All but the last are JSON-RPC's own.
const (
	codeParse          = -32700
	codeInvalidRequest = -32600
	codeUnknownMethod  = -32601
	codeInvalidParams  = -32602
	codeFailed         = 1
)

type rpcError struct {
	Code    int        `json:"code"`
	Message string     `json:"message"`
	Data    *errorData `json:"data,omitempty"`
}

type errorData struct {
	Kind   string `json:"kind"`
	Remedy string `json:"remedy,omitempty"`
	Errno  string `json:"errno,omitempty"`
}

func (e *rpcError) Error() string { return e.Message }

func invalidParams(format string, args ...any) error {
	return &rpcError{Code: codeInvalidParams, Message: fmt.Sprintf(format, args...)}
}

// failure returns an error of one of the kinds in docs/serve.md.
func failure(kind, message string) *rpcError {
	// carrel's messages are "cause; remedy".
	_, remedy, _ := strings.Cut(message, "; ")
	return &rpcError{Code: codeFailed, Message: message, Data: &errorData{Kind: kind, Remedy: remedy}}
}

var errCancelled = failure("cancelled", "the request was cancelled")

func errorOf(err error) *rpcError {
	if known, ok := errors.AsType[*rpcError](err); ok {
		return known
	}
	switch {
	case errors.Is(err, sandbox.ErrNotRunning):
		return failure("ended", err.Error())
	case errors.Is(err, sandbox.ErrNotFound):
		return failure("not_found", err.Error())
	case errors.Is(err, sandbox.ErrNotExecutable):
		return failure("not_executable", err.Error())
	}
	return failure("refused", err.Error())
}

// fileError gives an error of a file call its kind.
func fileError(err error) error {
	if _, ok := errors.AsType[*fs.PathError](err); !ok || errors.Is(err, sandbox.ErrNotRunning) {
		return err
	}
	e := failure("file", err.Error())
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		e.Data.Errno = unix.ErrnoName(errno)
	}
	return e
}

// parseRequest returns as much of a bad request as it could read, for its id.
func parseRequest(message []byte) (request, error) {
	// The decoder would put U+FFFD in place of such bytes, in a path or a file's text.
	if !utf8.Valid(message) {
		return request{}, &rpcError{Code: codeParse, Message: "the line is not UTF-8; send other bytes as base64, in data"}
	}
	var r request
	if rest, data, found := cutData(message); found && json.Unmarshal(rest, &r) == nil && hasDataMarker(r.Params) {
		r.data = data
		return r, r.check()
	}
	r = request{}
	err := json.Unmarshal(message, &r)
	if _, isSyntax := errors.AsType[*json.SyntaxError](err); isSyntax {
		return request{}, &rpcError{Code: codeParse, Message: "the line is not JSON: " + err.Error()}
	}
	if err != nil {
		r.Method = "" // so that check refuses it
	}
	err = r.check()
	return r, err
}

func (r *request) check() error {
	if len(r.ID) > 0 && bytes.ContainsAny(r.ID[:1], "{[tf") {
		r.ID = nil
		return &rpcError{Code: codeInvalidRequest, Message: "an id must be a string or a number"}
	}
	if r.Version != rpcVersion || r.Method == "" {
		return &rpcError{Code: codeInvalidRequest, Message: `a request is an object with "jsonrpc": "2.0" and a "method"`}
	}
	return nil
}

// decode reads the parameters into a struct. A key that it lacks is an error.
func (r *request) decode(params any) error {
	if r.Params == nil {
		r.Params = json.RawMessage("{}")
	}
	decoder := json.NewDecoder(bytes.NewReader(r.Params))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(params)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field == "" {
		return invalidParams("%s takes its parameters as an object", r.Method)
	} else if ok {
		name := wrong.Field[strings.LastIndexByte(wrong.Field, '.')+1:]
		return invalidParams("%s: the parameter %q cannot be this %.40s", r.Method, name, wrong.Value)
	}
	if err != nil {
		return invalidParams("%s: %.200s", r.Method, strings.TrimPrefix(err.Error(), "json: "))
	}
	if withData, ok := params.(interface{ setData([]byte) }); ok && r.data != nil {
		withData.setData(r.data)
	}
	if checked, ok := params.(interface{ check() error }); ok {
		return checked.check()
	}
	return nil
}
