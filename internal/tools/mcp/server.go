// Package mcp serves one sandbox over the Model Context Protocol, on stdin and stdout.
//
// It offers tools and nothing else, which takes four methods. The official library
// is left out because its initialisers would run at every start of carrel.
package mcp

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/carrel-sandbox/carrel/sandbox"
)

const (
	maxLine = 16 << 20
	// maxCalls bounds the tool calls that are not yet answered.
	maxCalls = 64
)

// The codes of JSON-RPC's errors.
const (
	codeParse          = -32700
	codeInvalidRequest = -32600
	codeUnknownMethod  = -32601
	codeInvalidParams  = -32602
)

// object is a JSON object to send.
type object = map[string]any

type message struct {
	// ID is nil for a notification.
	ID     json.RawMessage
	Method string
	Params struct {
		ProtocolVersion string
		Name            string
		Arguments       json.RawMessage
		RequestID       json.RawMessage
	}
}

type server struct {
	session *session
	version string

	sending sync.Mutex
	out     *json.Encoder

	mutex sync.Mutex
	// calls has the tool calls that are running, by their id.
	calls   map[string]context.CancelFunc
	running sync.WaitGroup
}

// Serve answers a client until its input ends, and then kills the commands that still run.
// version is carrel's.
func Serve(ctx context.Context, box *sandbox.Sandbox, version string, in io.Reader, out io.Writer) error {
	s := &server{
		session: newSession(box), version: version, out: json.NewEncoder(out), calls: map[string]context.CancelFunc{},
	}
	defer s.running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	lines := bufio.NewScanner(in)
	lines.Buffer(nil, maxLine)
	for lines.Scan() {
		if line := bytes.TrimSpace(lines.Bytes()); len(line) > 0 {
			s.handle(ctx, line)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return errors.New("the client sent a message of more than 16 MiB")
	}
	return lines.Err()
}

func (s *server) handle(ctx context.Context, line []byte) {
	var m message
	err := json.Unmarshal(line, &m)
	switch {
	case err != nil && !json.Valid(line):
		s.fail(nil, codeParse, "the line is not JSON")
	case err != nil || m.Method == "":
		s.fail(m.ID, codeInvalidRequest, "the message is not a request")
	case m.Method == "notifications/cancelled":
		s.forget(m.Params.RequestID)
	case m.ID == nil:
		// No other notification calls for anything.
	case m.Method == "initialize":
		s.answer(m.ID, s.initialize(m.Params.ProtocolVersion))
	case m.Method == "ping":
		s.answer(m.ID, object{})
	case m.Method == "tools/list":
		s.answer(m.ID, object{"tools": descriptions()})
	case m.Method == "tools/call":
		s.startCall(ctx, m)
	default:
		s.fail(m.ID, codeUnknownMethod, fmt.Sprintf("there is no method %.80q", m.Method))
	}
}

// initialize agrees to the client's version of the protocol, or else offers the newest.
func (s *server) initialize(version string) object {
	known := []string{"2025-11-25", "2025-06-18", "2024-11-05"}
	if !slices.Contains(known, version) {
		version = known[0]
	}
	return object{
		"protocolVersion": version,
		"capabilities":    object{"tools": object{}},
		"serverInfo":      object{"name": "carrel", "version": s.version},
		"instructions":    s.session.instructions(),
	}
}

func (s *server) startCall(ctx context.Context, m message) {
	called, found := findTool(m.Params.Name)
	if !found {
		s.fail(m.ID, codeInvalidParams, fmt.Sprintf("there is no tool %.80q", m.Params.Name))
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	if err := s.remember(m.ID, cancel); err != nil {
		cancel()
		s.fail(m.ID, codeInvalidRequest, err.Error())
		return
	}
	s.running.Go(func() {
		text, err := called.call(ctx, s.session, m.Params.Arguments)
		wasCancelled := ctx.Err() != nil
		s.forget(m.ID)
		// A tool's error is a result, so that the model gets to read it.
		if err != nil {
			text = err.Error()
		}
		if !wasCancelled {
			s.answer(m.ID, object{"content": []object{{"type": "text", "text": text}}, "isError": err != nil})
		}
	})
}

func (s *server) remember(id json.RawMessage, cancel context.CancelFunc) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.calls[string(id)] != nil {
		return errors.New("a call with that id is running")
	}
	if len(s.calls) == maxCalls {
		return fmt.Errorf("%d calls are running; wait for one", maxCalls)
	}
	s.calls[string(id)] = cancel
	return nil
}

// forget cancels a call, if it is running.
func (s *server) forget(id json.RawMessage) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if cancel := s.calls[string(id)]; cancel != nil {
		cancel()
		delete(s.calls, string(id))
	}
}

func (s *server) answer(id json.RawMessage, result object) {
	s.send(object{"jsonrpc": "2.0", "id": id, "result": result})
}

func (s *server) fail(id json.RawMessage, code int, text string) {
	s.send(object{"jsonrpc": "2.0", "id": id, "error": object{"code": code, "message": text}})
}

func (s *server) send(response object) {
	s.sending.Lock()
	defer s.sending.Unlock()
	_ = s.out.Encode(response) // A client that has gone has closed the input too.
}
